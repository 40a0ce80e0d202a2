//! Strings that could name a file.
//!
//! Any string may end up in `file()` or in a shell command, so all strings are examined. A wrong
//! guess is harmless, because it matches no file.

use serde_json::Value;

use crate::native::ast::{Body, Expression, Kind};
use crate::native::parse_template;

// Placeholders for the values that a template interpolates.
const MODULE_DIR: char = '\u{1}';
const ROOT_DIR: char = '\u{2}';
const ANYTHING: char = '*';

/// The directory that a mentioned path is relative to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Anchor {
    Module,
    Root,
    /// Something computed, such as a local that holds the top of the repository.
    Unknown,
}

/// A string in the configuration that may be a path.
#[derive(Debug, Clone, PartialEq)]
pub struct PathMention {
    pub anchor: Anchor,
    /// A relative path, with `*` for each part that is computed.
    pub pattern: String,
    /// Whether the path is the whole string, rather than one word in a command.
    pub alone: bool,
    /// Whether a function such as `file()` reads it, so that it is certainly a path.
    pub is_read: bool,
}

/// Whether a function's first argument is a path.
pub fn reads_a_file(function: &str) -> bool {
    function.starts_with("file") || function == "templatefile"
}

impl PathMention {
    pub fn in_text(text: &str) -> Vec<Self> {
        let mut mentions = Self::read(text, true);
        let is_break = |c: char| c.is_whitespace() || "\"'`;|&=()<>,:@".contains(c);
        if text.contains(is_break) {
            let quoted = text.split(['"', '\'']).filter(|part| part.contains(' '));
            mentions.extend(
                text.split(is_break).chain(quoted).flat_map(|word| Self::read(word, false)),
            );
        }
        mentions
    }

    /// The mentions in a file function's path argument. A plain relative path starts at the root.
    fn of_a_read(text: &str) -> Vec<Self> {
        let mut mentions = Self::read(text, true);
        if mentions.is_empty() && !text.starts_with(['/', '~']) {
            mentions = Self::read(&format!("{ROOT_DIR}/{text}"), true);
        }
        mentions.into_iter().map(|mention| Self { is_read: true, ..mention }).collect()
    }

    fn read(text: &str, alone: bool) -> Vec<Self> {
        const EITHER: &[Anchor] = &[Anchor::Root, Anchor::Module];
        let (anchors, path): (&[Anchor], _) = if let Some(path) = text.strip_prefix(MODULE_DIR) {
            (&[Anchor::Module], path)
        } else if let Some(path) = text.strip_prefix(ROOT_DIR) {
            (&[Anchor::Root], path)
        } else if text.starts_with("%s/../") || text.starts_with("*/../") {
            // The computed prefix is most likely `path.module`.
            (EITHER, text.split_once('/').map_or(text, |(_, path)| path))
        } else if let Some(path) = text.strip_prefix("*/").or(text.strip_prefix("%s/")) {
            (if path.starts_with(ANYTHING) { &[] } else { &[Anchor::Unknown] }, path)
        } else if !text.starts_with('/') && text.split('/').any(|part| part == "..") {
            (EITHER, text)
        } else {
            (&[], text)
        };
        let mention = |&anchor| Self {
            anchor,
            pattern: path.trim_start_matches('/').replace("%s", "*"),
            alone,
            is_read: false,
        };
        anchors.iter().filter(|_| path.len() <= 4096).map(mention).collect()
    }
}

pub(crate) fn in_body(body: &Body) -> Vec<PathMention> {
    let own = body.attributes.iter().flat_map(|(_, value)| in_expression(value));
    own.chain(body.blocks.iter().flat_map(|block| in_body(&block.body))).collect()
}

pub(crate) fn in_json(value: &Value) -> Vec<PathMention> {
    match value {
        Value::String(text) => {
            parse_template(text).map_or_else(|| PathMention::in_text(text), |it| in_expression(&it))
        }
        Value::Array(items) => items.iter().flat_map(in_json).collect(),
        Value::Object(members) => members.values().flat_map(in_json).collect(),
        _ => Vec::new(),
    }
}

fn in_expression(expression: &Expression) -> Vec<PathMention> {
    let (mut mentions, mut within) = (Vec::new(), expression.children());
    if !matches!(expression.kind, Kind::Traversal(..)) {
        mentions = PathMention::in_text(&render(expression));
    }
    match expression.as_call() {
        // The pieces of a joined path, such as "..", name nothing by themselves.
        Some(("join", [_, Expression { kind: Kind::Tuple(pieces), .. }, ..])) => {
            within = pieces.iter().filter(|piece| piece.as_str() != Some("..")).collect();
        }
        Some(("fileset", _)) => mentions.extend(PathMention::of_a_read(&render(expression))),
        Some((name, [path, ..])) if reads_a_file(name) => {
            mentions.extend(PathMention::of_a_read(&render(path)));
        }
        _ => {}
    }
    mentions.extend(within.into_iter().flat_map(in_expression));
    mentions
}

/// The string that `expression` evaluates to, with placeholders for the computed parts.
fn render(expression: &Expression) -> String {
    let known = || match &expression.kind {
        Kind::Literal(Value::String(text)) | Kind::Text(text) => Some(text.clone()),
        Kind::Template(pieces) => Some(pieces.iter().map(render).collect()),
        Kind::Traversal(..) => {
            let (start, names) = expression.as_attributes()?;
            match (start.as_variable()?, &names[..]) {
                ("path", ["module"]) => Some(MODULE_DIR.into()),
                ("path", [_]) => Some(ROOT_DIR.into()),
                _ => None,
            }
        }
        Kind::Call(name, arguments) => match (name.as_str(), &arguments[..]) {
            ("abspath", [path]) => Some(render(path)),
            ("fileset", [dir, pattern]) => Some(format!("{}/{}", render(dir), render(pattern))),
            ("dirname", [path]) => Some(render(path) + "/.."),
            ("join", [separator, pieces, ..]) => {
                let pieces: Vec<_> = pieces.as_tuple()?.iter().map(render).collect();
                Some(pieces.join(separator.as_str()?))
            }
            _ => None,
        },
        _ => None,
    };
    known().unwrap_or_else(|| ANYTHING.into())
}
