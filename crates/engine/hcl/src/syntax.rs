//! The parsed form of a file, which is the same for HCL and JSON.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;
use tfleet_files::{read_lossy, read_text};
use tfleet_types::{Diagnostic, Place, Problem, ProblemCode, Result, decode_lossy, limits};

use crate::{PathMention, file_name, json, native};

const INVALID_SYNTAX: &str = "Invalid syntax";

#[derive(Debug, Default)]
pub struct Document {
    pub body: Body,
    /// Every string in the file that could be a path.
    pub mentions: Vec<PathMention>,
}

#[derive(Debug, Default, Clone)]
pub struct Body {
    pub attributes: BTreeMap<String, Attribute>,
    pub blocks: Vec<Block>,
}

#[derive(Debug, Clone)]
pub struct Block {
    pub kind: String,
    pub labels: Vec<String>,
    pub body: Body,
    pub line: usize,
}

#[derive(Debug, Clone)]
pub struct Attribute {
    /// Any part that is not a constant is given as its source text.
    pub value: Value,
    pub source: String,
}

impl Body {
    pub fn value(&self, name: &str) -> Option<&Value> {
        self.attributes.get(name).map(|attribute| &attribute.value)
    }

    pub fn text(&self, name: &str) -> Option<String> {
        text(self.value(name)?)
    }

    /// Reads a boolean. An unknown value counts as true, which is the safe choice for `sensitive`.
    pub fn flag(&self, name: &str) -> bool {
        self.value(name).is_some_and(|it| !it.is_null() && native::as_flag(it) != Some(false))
    }

    pub fn blocks<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Block> {
        self.blocks.iter().filter(move |block| block.kind == kind)
    }
}

/// Converts a primitive value to a string, as the engines do.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A syntax error at a byte offset of the parsed text.
pub(crate) struct SyntaxError {
    pub offset: usize,
    pub message: String,
}

impl SyntaxError {
    pub(crate) fn new(offset: usize, message: impl Into<String>) -> Self {
        Self { offset, message: message.into() }
    }
}

impl Document {
    /// Reads a configuration file. Errors refer to the file as `name`.
    pub fn read_config(path: &Path, name: &str) -> Result<Self> {
        Self::config(name, &read_lossy(path, limits::CONFIG_FILE_BYTES)?)
    }

    pub fn config(name: &str, text: &str) -> Result<Self> {
        let parsed = if name.ends_with(".json") { json::config(text) } else { native::parse(text) };
        parsed.map_err(|error| syntax_problem(name, text, error, true))
    }

    pub fn read_values(path: &Path) -> Result<Self> {
        Self::values(&file_name(path), &read_lossy(path, limits::CONFIG_FILE_BYTES)?)
    }

    /// Parses a var file or a backend file. An error quotes none of it, as it may hold secrets.
    pub fn values(name: &str, text: &str) -> Result<Self> {
        Self::values_as(name.ends_with(".json"), name, text)
    }

    pub fn values_as(json: bool, name: &str, text: &str) -> Result<Self> {
        // An API client may have sent a file's text with its byte order mark.
        let text = &decode_lossy(text.as_bytes());
        let parsed = if json { json::values(text) } else { native::parse(text) };
        parsed.map_err(|error| syntax_problem(name, text, error, false))
    }
}

/// Each variable that a var file sets, with its value.
pub fn values_in(name: &str, text: &str) -> Result<BTreeMap<String, Value>> {
    let attributes = Document::values(name, text)?.body.attributes;
    Ok(attributes.into_iter().map(|(name, attribute)| (name, attribute.value)).collect())
}

/// Reads a var file or a backend file. Invalid UTF-8 is allowed only in its comments.
pub fn read_values_file(path: &Path) -> Result<String> {
    read_text(path, limits::INPUTS_BYTES).or_else(|problem| {
        let text = read_lossy(path, limits::INPUTS_BYTES)?;
        let values =
            Document::values(&file_name(path), &text).map(|document| document.body.attributes);
        let is_whole = |attribute: &Attribute| !attribute.value.to_string().contains('\u{fffd}');
        if values.is_ok_and(|values| values.values().all(is_whole)) {
            Ok(text)
        } else {
            Err(problem)
        }
    })
}

/// Maps byte offsets to line numbers, scanning the text only once.
pub(crate) struct LineIndex(Vec<usize>);

impl LineIndex {
    pub(crate) fn new(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    pub(crate) fn line(&self, offset: usize) -> usize {
        self.0.partition_point(|&newline| newline < offset) + 1
    }
}

/// Returns the file's name if `problem` is a syntax error.
pub(crate) fn unparsed_file(problem: &Problem) -> Option<&str> {
    let diagnostic = problem.diagnostics.first().filter(|it| it.summary == INVALID_SYNTAX)?;
    diagnostic.place.as_ref().map(|place| place.file.as_str())
}

fn syntax_problem(file: &str, text: &str, error: SyntaxError, quote: bool) -> Problem {
    let place = Place::at(file, text, error.offset..error.offset + 1, quote);
    let diagnostic =
        Diagnostic { summary: INVALID_SYNTAX.into(), detail: error.message, place: Some(place) };
    Problem::diagnosed(ProblemCode::Invalid, vec![diagnostic]).hint(format!("correct {file}"))
}

/// Refuses a variable that is marked as HCL and is none, since each job that got it would fail.
pub fn check_expression(variable: &tfleet_types::Variable) -> Result<()> {
    // A heredoc ends with a newline.
    if !variable.hcl || crate::is_expression(&format!("{}\n", variable.value.expose())) {
        return Ok(());
    }
    let message = format!("the value of `{}` is not an HCL expression", variable.id.name);
    Err(Problem::invalid(message).hint(r#"write it as in a .tfvars file, such as ["a", "b"]"#))
}
