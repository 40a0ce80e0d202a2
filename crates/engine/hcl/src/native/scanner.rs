//! Tracks the parser's position in the text, and reads tokens.

use crate::syntax::SyntaxError;

/// Prevents a stack overflow: the parser and the code that walks its tree are recursive.
const MAX_DEPTH: usize = 128;

pub(super) type Parsed<T> = Result<T, SyntaxError>;

pub(super) struct Parser<'a> {
    pub(super) text: &'a str,
    /// The end of the last token that was read.
    pub(super) at: usize,
    pub(super) depth: usize,
    /// In a body or an object a newline ends an item. Elsewhere it is white space.
    pub(super) heeds_newlines: bool,
}

pub(super) fn name_at_start(text: &str) -> Option<&str> {
    let end = text.find(|c| c != '-' && !unicode_ident::is_xid_continue(c)).unwrap_or(text.len());
    text.starts_with(|c: char| c == '_' || c.is_alphabetic()).then(|| &text[..end])
}

impl<'a> Parser<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0, heeds_newlines: true }
    }

    pub(super) fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// The text from the next token on.
    pub(super) fn peek(&self) -> &'a str {
        let mut rest = self.rest();
        loop {
            rest = rest.trim_start_matches([' ', '\t', '\r']);
            rest = if rest.starts_with('#') || rest.starts_with("//") {
                &rest[rest.find('\n').unwrap_or(rest.len())..]
            } else if let Some((_, after)) =
                rest.strip_prefix("/*").and_then(|it| it.split_once("*/"))
            {
                after
            } else if let Some(after) = rest.strip_prefix('\n').filter(|_| !self.heeds_newlines) {
                after
            } else {
                return rest;
            };
        }
    }

    /// The offset of the next token.
    pub(super) fn next_offset(&self) -> usize {
        self.text.len() - self.peek().len()
    }

    pub(super) fn take(&mut self, token: &str) -> bool {
        let after = self.peek().strip_prefix(token);
        after.inspect(|after| self.at = self.text.len() - after.len()).is_some()
    }

    pub(super) fn take_one_of(&mut self, tokens: &[&'static str]) -> Option<&'static str> {
        let next = self.peek();
        let token = tokens.iter().find(|token| next.starts_with(**token))?;
        self.take(token).then_some(*token)
    }

    pub(super) fn take_name(&mut self) -> Option<&'a str> {
        name_at_start(self.peek()).filter(|name| self.take(name))
    }

    pub(super) fn take_keyword(&mut self, word: &str) -> bool {
        name_at_start(self.peek()) == Some(word) && self.take(word)
    }

    pub(super) fn name(&mut self) -> Parsed<String> {
        self.take_name().map(str::to_owned).ok_or_else(|| self.expected("a name"))
    }

    pub(super) fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.take(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    pub(super) fn expected(&self, what: &str) -> SyntaxError {
        SyntaxError::new(self.next_offset(), format!("expected {what}"))
    }

    pub(super) fn descend(&mut self) -> Parsed<()> {
        self.depth += 1;
        if self.depth <= MAX_DEPTH {
            return Ok(());
        }
        let message = format!("the nesting is over the limit of {} levels", MAX_DEPTH);
        Err(SyntaxError::new(self.at, message))
    }

    /// Runs `parse` one nesting level deeper.
    pub(super) fn nested<T>(
        &mut self,
        heeds_newlines: bool,
        parse: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<T> {
        self.descend()?;
        let outside = std::mem::replace(&mut self.heeds_newlines, heeds_newlines);
        let parsed = parse(self)?;
        (self.heeds_newlines, self.depth) = (outside, self.depth - 1);
        Ok(parsed)
    }
}
