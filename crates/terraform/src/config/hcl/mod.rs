//! The native syntax, by the grammar of the engines' own parser.
//!
//! The parsers on crates.io refuse some of what the engines accept, such as a repeated key or a
//! conditional over several lines of a `for`. A file that we could not read could not be run, since
//! it may name the backend or mark a variable as sensitive.

pub(crate) mod ast;
mod evaluate;
mod parser;
mod scanner;
mod template;

use serde_json::Value;

use self::ast::{Expression, Kind};
use self::evaluate::Evaluator;
pub(super) use self::evaluate::as_flag;
use self::scanner::Parser;
use super::mentions;
use super::syntax::{Attribute, Block, Body, Document, LineIndex, SyntaxError, text};

pub(super) fn parse(source: &str) -> Result<Document, SyntaxError> {
    let tree = parse_tree(source)?;
    let mut reader = Reader { source, lines: LineIndex::new(source), evaluator: Evaluator::new() };
    Ok(Document { mentions: mentions::in_body(&tree), body: reader.body(&tree) })
}

pub(super) fn parse_tree(source: &str) -> Result<ast::Body, SyntaxError> {
    Parser::new(source).file()
}

/// A string of the JSON syntax, which may hold interpolations.
pub(super) fn parse_template(text: &str) -> Option<Expression> {
    Parser::new(text).bare_template().ok().map(Expression::from)
}

/// Whether `text` is one expression and nothing more.
pub(crate) fn is_expression(text: &str) -> bool {
    let mut parser = Parser::new(text);
    parser.heeds_newlines = false;
    parser.expression().is_ok() && parser.peek().is_empty()
}

struct Reader<'a> {
    source: &'a str,
    lines: LineIndex,
    evaluator: Evaluator<'a>,
}

impl<'a> Reader<'a> {
    fn body(&mut self, tree: &'a ast::Body) -> Body {
        let mut body = Body::default();
        for (name, expression) in &tree.attributes {
            let source = self.source[expression.span.clone()].to_owned();
            body.attributes
                .insert(name.clone(), Attribute { value: self.value(expression), source });
        }
        for ast::Block { kind, labels, body: inner, offset } in &tree.blocks {
            let (kind, labels, line) = (kind.clone(), labels.clone(), self.lines.line(*offset));
            body.blocks.push(Block { kind, labels, body: self.body(inner), line });
        }
        body
    }

    fn value(&mut self, expression: &'a Expression) -> Value {
        match &expression.kind {
            Kind::Tuple(items) => items.iter().map(|item| self.value(item)).collect(),
            Kind::Object(members) => {
                members.iter().map(|(key, value)| (self.key(key), self.value(value))).collect()
            }
            _ => {
                self.evaluator.value(expression).unwrap_or_else(|| self.written(expression).into())
            }
        }
    }

    fn key(&mut self, key: &'a Expression) -> String {
        text(&self.value(key)).unwrap_or_else(|| self.written(key))
    }

    fn written(&self, expression: &Expression) -> String {
        self.source[expression.span.clone()].replace("\r\n", "\n")
    }
}
