//! The syntax tree.

use std::ops::Range;

use serde_json::Value;

#[derive(Debug, Default)]
pub struct Body {
    pub attributes: Vec<(String, Expression)>,
    pub blocks: Vec<Block>,
}

#[derive(Debug)]
pub struct Block {
    pub kind: String,
    pub labels: Vec<String>,
    pub body: Body,
    pub offset: usize,
}

#[derive(Debug)]
pub struct Expression {
    pub kind: Kind,
    /// The expression's byte range in the source, including any parentheses around it.
    pub span: Range<usize>,
}

/// Chains such as `a + b + c` are flat lists, so the tree is only as deep as the source's nesting.
#[derive(Debug)]
pub enum Kind {
    Literal(Value),
    Variable(String),
    /// A string's pieces: text, interpolations, and directives as conditionals and loops.
    Template(Vec<Expression>),
    /// Literal text among the pieces of a template.
    Text(String),
    Tuple(Vec<Expression>),
    Object(Vec<(Expression, Expression)>),
    Call(String, Vec<Expression>),
    Traversal(Box<Expression>, Vec<Step>),
    Unary(&'static str, Box<Expression>),
    /// Operands and operators as they are written, with no regard to precedence.
    Binary(Box<Expression>, Vec<(&'static str, Expression)>),
    /// Each condition with its result, and the result if none holds.
    Conditional(Vec<(Expression, Expression)>, Box<Expression>),
    For(Box<Loop>, Box<Yield>),
}

#[derive(Debug)]
pub enum Step {
    Attribute(String),
    Index(Expression),
    Splat,
}

/// `for KEY, VALUE in COLLECTION`
#[derive(Debug)]
pub struct Loop {
    pub key: Option<String>,
    pub value: String,
    pub(crate) collection: Expression,
}

/// What a loop makes of each element.
#[derive(Debug)]
pub struct Yield {
    pub(crate) into: Target,
    pub value: Expression,
    pub condition: Option<Expression>,
}

#[derive(Debug)]
pub(crate) enum Target {
    Tuple,
    Object { key: Expression, grouped: bool },
    Text,
}

impl Body {
    pub fn attribute(&self, name: &str) -> Option<&Expression> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    pub fn blocks<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Block> {
        self.blocks.iter().filter(move |block| block.kind == kind)
    }
}

impl From<Kind> for Expression {
    /// Makes an expression that has no source text.
    fn from(kind: Kind) -> Self {
        Self { kind, span: 0..0 }
    }
}

impl Expression {
    /// Returns the string if the expression is a literal with no interpolation.
    pub fn as_str(&self) -> Option<&str> {
        let Kind::Literal(value) = &self.kind else { return None };
        value.as_str()
    }

    pub fn as_tuple(&self) -> Option<&[Self]> {
        let Kind::Tuple(items) = &self.kind else { return None };
        Some(items)
    }

    pub fn as_call(&self) -> Option<(&str, &[Self])> {
        let Kind::Call(name, arguments) = &self.kind else { return None };
        Some((name, arguments))
    }

    pub fn as_variable(&self) -> Option<&str> {
        let Kind::Variable(name) = &self.kind else { return None };
        Some(name)
    }

    /// The start and the names of `START.NAME.NAME`.
    pub fn as_attributes(&self) -> Option<(&Self, Vec<&str>)> {
        let Kind::Traversal(start, steps) = &self.kind else { return None };
        let names = steps.iter().map(|step| match step {
            Step::Attribute(name) => Some(name.as_str()),
            _ => None,
        });
        Some((start, names.collect::<Option<_>>()?))
    }

    /// The expressions directly within this one.
    pub fn children(&self) -> Vec<&Self> {
        fn both(pairs: &[(Expression, Expression)]) -> impl Iterator<Item = &Expression> {
            pairs.iter().flat_map(|(left, right)| [left, right])
        }
        match &self.kind {
            Kind::Literal(_) | Kind::Variable(_) | Kind::Text(_) => Vec::new(),
            Kind::Template(items) | Kind::Tuple(items) | Kind::Call(_, items) => {
                items.iter().filter(|item| !matches!(item.kind, Kind::Text(_))).collect()
            }
            Kind::Object(members) => both(members).collect(),
            Kind::Traversal(start, steps) => {
                let indexes = steps.iter().filter_map(|step| match step {
                    Step::Index(index) => Some(index),
                    _ => None,
                });
                indexes.chain([&**start]).collect()
            }
            Kind::Unary(_, operand) => vec![operand],
            Kind::Binary(first, rest) => rest.iter().map(|it| &it.1).chain([&**first]).collect(),
            Kind::Conditional(cases, otherwise) => both(cases).chain([&**otherwise]).collect(),
            Kind::For(head, made) => {
                let key = match &made.into {
                    Target::Object { key, .. } => Some(key),
                    _ => None,
                };
                let optional = key.into_iter().chain(&made.condition);
                optional.chain([&head.collection, &made.value]).collect()
            }
        }
    }
}
