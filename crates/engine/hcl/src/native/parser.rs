//! The grammar of bodies and expressions.

use std::collections::HashSet;

use serde_json::Value;

use super::ast::{Block, Body, Expression, Kind, Loop, Step, Target, Yield};
use super::evaluate::number;
use super::scanner::{Parsed, Parser, name_at_start};
use crate::syntax::SyntaxError;

const OPERATORS: [&str; 13] =
    ["||", "&&", "==", "!=", "<=", ">=", "<", ">", "+", "-", "*", "/", "%"];

impl Parser<'_> {
    pub(super) fn file(&mut self) -> Parsed<Body> {
        let body = self.body()?;
        if self.peek().is_empty() { Ok(body) } else { Err(self.expected("an argument or a block")) }
    }

    /// Reads attributes and blocks until the next token is not a name.
    fn body(&mut self) -> Parsed<Body> {
        let (mut body, mut names) = (Body::default(), HashSet::new());
        loop {
            while self.take("\n") {}
            let offset = self.next_offset();
            let Some(name) = self.take_name() else { return Ok(body) };
            if !self.take("=") {
                body.blocks.push(self.block(name, offset)?);
            } else if names.insert(name) {
                body.attributes.push((name.to_owned(), self.expression()?));
            } else {
                return Err(SyntaxError::new(offset, format!("`{name}` is already set")));
            }
            if !self.take("\n") && !self.peek().is_empty() {
                return Err(self.expected("a new line"));
            }
        }
    }

    fn block(&mut self, kind: &str, offset: usize) -> Parsed<Block> {
        let mut labels = Vec::new();
        while !self.take("{") {
            let fault = self.expected("`=`, a label or `{`");
            let label = match self.take_name() {
                Some(name) => Some(name.to_owned()),
                None if self.peek().starts_with('"') => self.term()?.as_str().map(str::to_owned),
                None => None,
            };
            labels.push(label.ok_or(fault)?);
        }
        let body = self.nested(true, |this| {
            let Some(name) = this.take_name() else { return this.body() };
            // A block on one line holds one argument.
            this.expect("=")?;
            Ok(Body { attributes: vec![(name.to_owned(), this.expression()?)], blocks: Vec::new() })
        })?;
        if self.peek().is_empty() {
            return Err(SyntaxError::new(offset, "this block has no closing brace"));
        }
        self.expect("}")?;
        Ok(Block { kind: kind.to_owned(), labels, body, offset })
    }

    fn ending_here(&self, start: usize, kind: Kind) -> Expression {
        Expression { kind, span: start..self.at }
    }

    pub(super) fn expression(&mut self) -> Parsed<Expression> {
        let (mut last, mut cases) = (self.operation()?, Vec::new());
        let start = last.span.start;
        while self.take("?") {
            cases.push((last, self.nested(self.heeds_newlines, Self::expression)?));
            self.expect(":")?;
            last = self.operation()?;
        }
        if cases.is_empty() {
            return Ok(last);
        }
        Ok(self.ending_here(start, Kind::Conditional(cases, last.into())))
    }

    fn operation(&mut self) -> Parsed<Expression> {
        let (first, mut rest) = (self.operand()?, Vec::new());
        while let Some(operator) = self.take_one_of(&OPERATORS) {
            rest.push((operator, self.operand()?));
        }
        if rest.is_empty() {
            return Ok(first);
        }
        Ok(self.ending_here(first.span.start, Kind::Binary(first.into(), rest)))
    }

    fn operand(&mut self) -> Parsed<Expression> {
        let (term, mut steps) = (self.term()?, Vec::new());
        while let Some(step) = self.step()? {
            steps.push(step);
        }
        if steps.is_empty() {
            return Ok(term);
        }
        Ok(self.ending_here(term.span.start, Kind::Traversal(term.into(), steps)))
    }

    fn step(&mut self) -> Parsed<Option<Step>> {
        let step = if self.take("[") {
            self.nested(false, |this| {
                let step =
                    if this.take("*") { Step::Splat } else { Step::Index(this.expression()?) };
                this.expect("]").map(|()| step)
            })?
        } else if self.peek().starts_with("...") || !self.take(".") {
            return Ok(None);
        } else if self.take("*") {
            Step::Splat
        } else if self.peek().starts_with(|c: char| c.is_ascii_digit()) {
            Step::Index(self.term()?)
        } else {
            Step::Attribute(self.name()?)
        };
        Ok(Some(step))
    }

    fn term(&mut self) -> Parsed<Expression> {
        let start = self.next_offset();
        let kind = match self.take_one_of(&["(", "[", "{", "\"", "<<", "-", "!"]) {
            Some("(") => self.nested(false, |this| {
                let inner = this.expression()?;
                this.expect(")").map(|()| inner.kind)
            }),
            Some("[") => self.nested(false, Self::tuple),
            Some("{") => self.nested(false, Self::object),
            Some("\"") => self.quoted(),
            Some("<<") => self.heredoc(),
            Some(operator) => self
                .nested(self.heeds_newlines, Self::operand)
                .map(|operand| Kind::Unary(operator, operand.into())),
            None => match self.take_name() {
                Some(name) => self.named(name),
                None => self.number(),
            },
        }?;
        Ok(self.ending_here(start, kind))
    }

    fn number(&mut self) -> Parsed<Kind> {
        let (rest, mut end, mut at) = (self.peek(), 0, 0);
        // A number starts and ends with a digit, so the dots of `1...` are not part of it.
        loop {
            match rest.as_bytes()[at..] {
                [b'0'..=b'9', ..] => (at, end) = (at + 1, at + 1),
                _ if at == 0 => break,
                [b'.', ..] | [b'e' | b'E', b'0'..=b'9', ..] => at += 1,
                [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => at += 2,
                _ => break,
            }
        }
        let written = &rest[..end];
        let float: f64 = written.parse().map_err(|_| self.expected("an expression"))?;
        self.take(written);
        // A number too large for `f64` is kept as a string, which HCL converts to that number.
        let value = written.parse::<u64>().map(Value::from).ok().or_else(|| number(float));
        Ok(Kind::Literal(value.unwrap_or_else(|| written.into())))
    }

    fn named(&mut self, first: &str) -> Parsed<Kind> {
        let mut name = first.to_owned();
        while self.take("::") {
            name = name + "::" + &self.name()?;
        }
        if name == first && !self.peek().starts_with('(') {
            return Ok(match first {
                "null" => Kind::Literal(Value::Null),
                "true" | "false" => Kind::Literal((first == "true").into()),
                _ => Kind::Variable(name),
            });
        }
        self.expect("(")?;
        Ok(Kind::Call(name, self.nested(false, |this| this.list(")"))?))
    }

    fn list(&mut self, close: &str) -> Parsed<Vec<Expression>> {
        let mut items = Vec::new();
        while !self.take(close) {
            items.push(self.expression()?);
            if close == ")" && self.take("...") || !self.take(",") {
                self.expect(close)?;
                break;
            }
        }
        Ok(items)
    }

    fn tuple(&mut self) -> Parsed<Kind> {
        if self.take_keyword("for") {
            self.for_expression("]")
        } else {
            self.list("]").map(Kind::Tuple)
        }
    }

    fn object(&mut self) -> Parsed<Kind> {
        if self.take_keyword("for") {
            return self.for_expression("}");
        }
        self.heeds_newlines = true;
        let mut members = Vec::new();
        loop {
            while self.take("\n") {}
            if self.take("}") {
                return Ok(Kind::Object(members));
            }
            let mut key = self.expression()?;
            let written = &self.text[key.span.clone()];
            if name_at_start(written) == Some(written) {
                key.kind = Kind::Literal(written.into());
            }
            self.take_one_of(&["=", ":"]).ok_or_else(|| self.expected("`=` or `:`"))?;
            members.push((key, self.expression()?));
            if self.take_one_of(&[",", "\n"]).is_none() && !self.peek().starts_with('}') {
                return Err(self.expected("`,`, a new line or `}`"));
            }
        }
    }

    /// Parses `KEY, VALUE in COLLECTION`, after the keyword `for`.
    pub(super) fn loop_head(&mut self) -> Parsed<Box<Loop>> {
        let first = self.name()?;
        let (key, value) = if self.take(",") { (Some(first), self.name()?) } else { (None, first) };
        if !self.take_keyword("in") {
            return Err(self.expected("`in`"));
        }
        Ok(Box::new(Loop { key, value, collection: self.expression()? }))
    }

    fn for_expression(&mut self, close: &str) -> Parsed<Kind> {
        let head = self.loop_head()?;
        self.expect(":")?;
        let (mut into, mut value) = (Target::Tuple, self.expression()?);
        if close == "}" {
            self.expect("=>")?;
            let key = std::mem::replace(&mut value, self.expression()?);
            into = Target::Object { key, grouped: self.take("...") };
        }
        let condition = self.take_keyword("if").then(|| self.expression()).transpose()?;
        self.expect(close)?;
        Ok(Kind::For(head, Box::new(Yield { into, value, condition })))
    }
}
