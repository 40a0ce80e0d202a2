//! What we keep of a file, whether it is written in HCL or in JSON.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;
use tfleet_model::{Diagnostic, Place, Problem, ProblemCode, decode_lossy, limits};

use super::{Mention, file_name, hcl, json};
use crate::files::read_lossy;
use crate::{Result, read_text};

const INVALID_SYNTAX: &str = "Invalid syntax";

#[derive(Debug, Default)]
pub(crate) struct Document {
    pub(crate) body: Body,
    /// Every string in it that could be a path.
    pub(crate) mentions: Vec<Mention>,
}

#[derive(Debug, Default, Clone)]
pub(crate) struct Body {
    pub(crate) attributes: BTreeMap<String, Attribute>,
    pub(crate) blocks: Vec<Block>,
}

#[derive(Debug, Clone)]
pub(crate) struct Block {
    pub(crate) kind: String,
    pub(crate) labels: Vec<String>,
    pub(crate) body: Body,
    pub(crate) line: usize,
}

#[derive(Debug, Clone)]
pub(crate) struct Attribute {
    /// A part that is not a constant stands as its source text.
    pub(crate) value: Value,
    pub(crate) source: String,
}

impl Body {
    pub(crate) fn value(&self, name: &str) -> Option<&Value> {
        self.attributes.get(name).map(|attribute| &attribute.value)
    }

    pub(crate) fn text(&self, name: &str) -> Option<String> {
        text(self.value(name)?)
    }

    /// One whose value we cannot tell counts as set, which is the safe side of `sensitive`.
    pub(crate) fn flag(&self, name: &str) -> bool {
        self.value(name).is_some_and(|it| !it.is_null() && hcl::as_flag(it) != Some(false))
    }

    pub(crate) fn blocks<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Block> {
        self.blocks.iter().filter(move |block| block.kind == kind)
    }
}

/// A primitive as the engines convert it to a string.
pub(crate) fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A fault at a byte of the text that was parsed.
pub(super) struct SyntaxError {
    pub(super) offset: usize,
    pub(super) message: String,
}

impl SyntaxError {
    pub(super) fn new(offset: usize, message: impl Into<String>) -> Self {
        Self { offset, message: message.into() }
    }
}

impl Document {
    /// Reads a configuration file. Errors call it `name`.
    pub(crate) fn read_config(path: &Path, name: &str) -> Result<Self> {
        Self::config(name, &read_lossy(path, limits::CONFIG_FILE_BYTES)?)
    }

    pub(crate) fn config(name: &str, text: &str) -> Result<Self> {
        let parsed = if name.ends_with(".json") { json::config(text) } else { hcl::parse(text) };
        parsed.map_err(|error| syntax_problem(name, text, error, true))
    }

    pub(crate) fn read_values(path: &Path) -> Result<Self> {
        Self::values(&file_name(path), &read_lossy(path, limits::CONFIG_FILE_BYTES)?)
    }

    /// Parses a var file or a backend file. An error quotes none of it, as it may hold secrets.
    pub(crate) fn values(name: &str, text: &str) -> Result<Self> {
        Self::values_as(name.ends_with(".json"), name, text)
    }

    pub(crate) fn values_as(json: bool, name: &str, text: &str) -> Result<Self> {
        // An API client may have sent a file's text with its byte order mark.
        let text = &decode_lossy(text.as_bytes());
        let parsed = if json { json::values(text) } else { hcl::parse(text) };
        parsed.map_err(|error| syntax_problem(name, text, error, false))
    }
}

/// Each variable that a var file sets, with its value.
pub fn values_in(name: &str, text: &str) -> Result<BTreeMap<String, Value>> {
    let attributes = Document::values(name, text)?.body.attributes;
    Ok(attributes.into_iter().map(|(name, attribute)| (name, attribute.value)).collect())
}

/// The text of a var file or a backend file. Only its comments may be in another encoding.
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

/// Finds the line of each offset in one pass over the text.
pub(super) struct LineIndex(Vec<usize>);

impl LineIndex {
    pub(super) fn new(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    pub(super) fn line(&self, offset: usize) -> usize {
        self.0.partition_point(|&newline| newline < offset) + 1
    }
}

/// The file, if `problem` is that one did not parse.
pub(super) fn unparsed_file(problem: &Problem) -> Option<&str> {
    let diagnostic = problem.diagnostics.first().filter(|it| it.summary == INVALID_SYNTAX)?;
    diagnostic.place.as_ref().map(|place| place.file.as_str())
}

fn syntax_problem(file: &str, text: &str, error: SyntaxError, quote: bool) -> Problem {
    let place = Place::at(file, text, error.offset..error.offset + 1, quote);
    let diagnostic =
        Diagnostic { summary: INVALID_SYNTAX.into(), detail: error.message, place: Some(place) };
    Problem::diagnosed(ProblemCode::Invalid, vec![diagnostic]).hint(format!("correct {file}"))
}
