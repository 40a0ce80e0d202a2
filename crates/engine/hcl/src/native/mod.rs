//! Parses HCL's native syntax, following the grammar of the engines' own parser.
//!
//! The parsers on crates.io reject some input that the engines accept, such as a repeated key or a
//! multi-line conditional in a `for`. tfleet cannot run a file that it cannot parse, since the file
//! may name the backend or mark a variable as sensitive.

pub mod ast;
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

/// Parses a string from the JSON syntax, which may hold interpolations.
pub(super) fn parse_template(text: &str) -> Option<Expression> {
    Parser::new(text).bare_template().ok().map(Expression::from)
}

/// Whether `text` is one expression and nothing more.
pub fn is_expression(text: &str) -> bool {
    let mut parser = Parser::new(text);
    parser.heeds_newlines = false;
    parser.expression().is_ok() && parser.peek().is_empty()
}

/// Puts parentheses around each part of a `for`. The library that evaluates a template's tags would
/// otherwise take a newline there for the end of the expression.
pub(super) fn parenthesize_loops(source: &str) -> String {
    let Ok(whole) = Parser::new(source).expression() else { return source.to_owned() };
    let (mut pending, mut marks) = (vec![&whole], Vec::new());
    while let Some(expression) = pending.pop() {
        let children = expression.children();
        if matches!(expression.kind, Kind::For(..)) {
            let spans = children.iter().map(|child| &child.span).filter(|span| !span.is_empty());
            marks.extend(spans.flat_map(|span| [(span.start, "("), (span.end, "\n)")]));
        }
        pending.extend(children);
    }
    marks.sort_unstable();
    let (mut text, mut copied) = (String::new(), 0);
    for (offset, mark) in marks {
        text.extend([&source[copied..offset], mark]);
        copied = offset;
    }
    text + &source[copied..]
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loop_over_several_lines_is_put_so_that_the_library_reads_the_same() {
        let source = "{ for k in [for j in [\"a\", \"b\"] : j] : k =>\n k == \"a\"\n ? 1\n : 2 }";
        let rewritten = parenthesize_loops(source);
        hcl_edit::parser::parse_expr(&rewritten).unwrap();
        let body = parse(&format!("x = {rewritten}")).ok().unwrap().body;
        assert_eq!(body.value("x"), Some(&serde_json::json!({"a": 1, "b": 2})));
    }
}
