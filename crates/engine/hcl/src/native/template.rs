//! The grammar of strings, heredocs, and the templates within both.

use std::vec;

use super::ast::{Expression, Kind, Loop, Target, Yield};
use super::scanner::{Parsed, Parser, name_at_start};
use crate::syntax::SyntaxError;

/// What ends a template.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Until<'a> {
    Quote,
    /// A line with only this heredoc's marker.
    Marker(&'a str),
    EndOfText,
}

/// One item of a flat template. White space is stripped from the flat list before directives are
/// nested.
enum Part {
    /// At most one line of the source.
    Text(String),
    Interpolation(Expression),
    If(Expression),
    Else,
    For(Box<Loop>),
    End,
}

impl Parser<'_> {
    /// Parses a quoted string, after its opening quote.
    pub(super) fn quoted(&mut self) -> Parsed<Kind> {
        self.parts(Until::Quote).map(assemble)
    }

    /// Parses a heredoc, after its `<<`.
    pub(super) fn heredoc(&mut self) -> Parsed<Kind> {
        let (line, _) = self.rest().split_once('\n').unwrap_or_default();
        let marker = line.strip_prefix('-').unwrap_or(line).trim_end_matches('\r');
        if name_at_start(marker) != Some(marker) {
            return Err(self.expected("a heredoc's marker, and then a new line"));
        }
        self.at += line.len() + 1;
        let mut parts = self.parts(Until::Marker(marker))?;
        if line.starts_with('-') {
            unindent(&mut parts);
        }
        Ok(assemble(parts))
    }

    pub(super) fn bare_template(&mut self) -> Parsed<Kind> {
        self.parts(Until::EndOfText).map(assemble)
    }

    fn parts(&mut self, until: Until<'_>) -> Parsed<Vec<Part>> {
        let (opening, mut parts, mut open) = (self.at.saturating_sub(1), Vec::new(), Vec::new());
        let mut strips_next = false;
        while !self.take_end(until, opening)? {
            let Some(mark) = ["${", "%{"].into_iter().find(|it| self.rest().starts_with(it)) else {
                let text = self.literal_text(until == Until::Quote)?;
                let kept = if strips_next { text.trim_start() } else { &text };
                parts.push(Part::Text(kept.to_owned()));
                strips_next = false;
                continue;
            };
            let strips_last = self.rest()[mark.len()..].starts_with('~');
            self.at += mark.len() + usize::from(strips_last);
            if strips_last && let Some(Part::Text(text)) = parts.last_mut() {
                text.truncate(text.trim_end().len());
            }
            parts.push(self.nested(false, |this| {
                let part = match mark {
                    "${" => Part::Interpolation(this.expression()?),
                    _ => this.directive(&mut open)?,
                };
                strips_next = this.take("~}");
                if strips_next { Ok(part) } else { this.expect("}").map(|()| part) }
            })?);
        }
        open.pop().map_or(Ok(parts), |_| Err(SyntaxError::new(opening, "a directive has no end")))
    }

    fn take_end(&mut self, until: Until<'_>, opening: usize) -> Parsed<bool> {
        let rest = self.rest();
        let unclosed = |message| Err(SyntaxError::new(opening, message));
        let end = match until {
            Until::Quote if rest.is_empty() || rest.starts_with(['\r', '\n']) => {
                return unclosed("this string has no closing quote on its line");
            }
            Until::Quote => rest.starts_with('"').then_some(1),
            Until::Marker(_) if rest.is_empty() => return unclosed("this heredoc has no end"),
            Until::Marker(marker) if self.text[..self.at].ends_with('\n') => {
                rest.lines().next().filter(|line| line.trim() == marker).map(str::len)
            }
            Until::Marker(_) => None,
            Until::EndOfText => rest.is_empty().then_some(0),
        };
        self.at += end.unwrap_or(0);
        Ok(end.is_some())
    }

    /// `open` holds the latest keyword of each directive that is not yet closed.
    fn directive(&mut self, open: &mut Vec<&'static str>) -> Parsed<Part> {
        let fault = self.expected("`if`, `for`, or the next part of an open directive");
        Ok(match (self.take_name(), open.last().copied()) {
            (Some("if"), _) => {
                open.push("if");
                self.descend()?;
                Part::If(self.expression()?)
            }
            (Some("for"), _) => {
                open.push("for");
                self.descend()?;
                Part::For(self.loop_head()?)
            }
            (Some("else"), Some("if")) => {
                open.pop();
                open.push("else");
                Part::Else
            }
            (Some("endif"), Some("if" | "else")) | (Some("endfor"), Some("for")) => {
                open.pop();
                self.depth -= 1;
                Part::End
            }
            _ => return Err(fault),
        })
    }

    /// Reads up to an interpolation, a directive, the closing quote or the end of the line.
    fn literal_text(&mut self, is_quoted: bool) -> Parsed<String> {
        let mut text = String::new();
        while let Some(next) = self.rest().chars().next() {
            match self.rest().as_bytes() {
                [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => {
                    text.extend([next, '{']);
                    self.at += 3;
                }
                [b'$' | b'%', b'{', ..] => break,
                [b'"' | b'\r' | b'\n', ..] if is_quoted => break,
                [b'\\', ..] if is_quoted => text.push(self.escape()?),
                _ => {
                    text.push(next);
                    self.at += next.len_utf8();
                    if next == '\n' {
                        break;
                    }
                }
            }
        }
        Ok(text)
    }

    fn escape(&mut self) -> Parsed<char> {
        let rest = self.rest();
        let code = |end| {
            let digits = rest.get(2..end).filter(|it: &&str| !it.starts_with('+'))?;
            Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, end))
        };
        let escaped = match rest.chars().nth(1) {
            Some('n') => Some(('\n', 2)),
            Some('r') => Some(('\r', 2)),
            Some('t') => Some(('\t', 2)),
            Some(itself @ ('"' | '\\')) => Some((itself, 2)),
            Some('u') => code(6),
            Some('U') => code(10),
            _ => None,
        };
        let (meant, length) =
            escaped.ok_or_else(|| SyntaxError::new(self.at, "invalid escape sequence"))?;
        self.at += length;
        Ok(meant)
    }
}

/// Removes the indentation that all non-blank lines share.
fn unindent(parts: &mut [Part]) {
    let (mut lines, mut starts_a_line) = (Vec::new(), true);
    for part in parts {
        let Part::Text(text) = part else {
            if starts_a_line {
                return;
            }
            continue;
        };
        let ends_a_line = text.ends_with('\n');
        if starts_a_line && !(ends_a_line && text.trim().is_empty()) {
            lines.push(text);
        }
        starts_a_line = ends_a_line;
    }
    let indents = lines.iter().map(|line| line.chars().take_while(|c| c.is_whitespace()).count());
    let shared = indents.min().unwrap_or(0);
    lines.into_iter().for_each(|line| *line = line.chars().skip(shared).collect());
}

fn assemble(parts: Vec<Part>) -> Kind {
    let texts = parts.iter().map(|part| match part {
        Part::Text(text) => Some(text.as_str()),
        _ => None,
    });
    match (texts.collect::<Option<String>>(), &parts[..]) {
        (Some(whole), _) => Kind::Literal(whole.into()),
        (None, [Part::Interpolation(_)]) => nest(&mut parts.into_iter(), Vec::new()).0.kind,
        (None, _) => nest_text(&mut parts.into_iter()).0.kind,
    }
}

/// Like `nest`, but always yields a string: it prepends empty text, because an interpolation on its
/// own would keep its type.
fn nest_text(parts: &mut vec::IntoIter<Part>) -> (Expression, bool) {
    nest(parts, vec![Kind::Text(String::new()).into()])
}

/// The template up to the end of the open directive, and whether an `else` ended it.
fn nest(parts: &mut vec::IntoIter<Part>, mut pieces: Vec<Expression>) -> (Expression, bool) {
    loop {
        let piece = match parts.next() {
            Some(Part::Text(text)) => Kind::Text(text).into(),
            Some(Part::Interpolation(expression)) => expression,
            Some(Part::If(condition)) => {
                let (then, has_else) = nest_text(parts);
                let otherwise =
                    if has_else { nest_text(parts).0 } else { Kind::Literal("".into()).into() };
                Kind::Conditional(vec![(condition, then)], otherwise.into()).into()
            }
            Some(Part::For(head)) => {
                let made = Yield { into: Target::Text, value: nest_text(parts).0, condition: None };
                Kind::For(head, made.into()).into()
            }
            end => return (Kind::Template(pieces).into(), matches!(end, Some(Part::Else))),
        };
        pieces.push(piece);
    }
}
