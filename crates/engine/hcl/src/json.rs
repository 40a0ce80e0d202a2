//! Parses HCL's JSON syntax, in which only a schema distinguishes blocks from attributes.

use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::mentions;
use crate::mentions::PathMention;
use crate::syntax::{Attribute, Block, Body, Document, LineIndex, SyntaxError};

const TOP_LEVEL: &str = "";
const UNIT: &str = "a file of Terragrunt's";
const VALUES: &str = "a file of values";

/// The number of labels of a `kind` block within `parent`, or `None` if we read no such block.
fn label_count(parent: &str, kind: &str) -> Option<usize> {
    match (parent, kind) {
        (TOP_LEVEL, "resource" | "data") => Some(2),
        (TOP_LEVEL, "variable" | "output" | "module" | "provider") => Some(1),
        ("terraform", "backend" | "state_store") => Some(1),
        (TOP_LEVEL, "terraform") | ("terraform", "required_providers" | "cloud") => Some(0),
        ("variable", "validation") => Some(0),
        (UNIT, "dependency") => Some(1),
        (UNIT, "dependencies" | "include" | "locals" | "terraform") => Some(0),
        _ => None,
    }
}

pub(crate) fn config(text: &str) -> Result<Document, SyntaxError> {
    parse(text, TOP_LEVEL)
}

pub(crate) fn unit(text: &str) -> Result<Document, SyntaxError> {
    parse(text, UNIT)
}

pub(crate) fn values(text: &str) -> Result<Document, SyntaxError> {
    parse(text, VALUES)
}

fn parse(text: &str, schema: &str) -> Result<Document, SyntaxError> {
    let syntax_error = |error: serde_json::Error| {
        let lines_before = text.split_inclusive('\n').take(error.line().saturating_sub(1));
        let offset = lines_before.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        let message = error.to_string();
        SyntaxError {
            offset,
            message: message.split(" at line ").next().unwrap_or_default().into(),
        }
    };
    let reader = Reader { text, lines: LineIndex::new(text) };
    let body = reader.body(serde_json::from_str(text).map_err(syntax_error)?, schema)?;
    Ok(Document { mentions: mentions_in(&body), body })
}

fn mentions_in(body: &Body) -> Vec<PathMention> {
    let own = body.attributes.values().flat_map(|attribute| mentions::in_json(&attribute.value));
    own.chain(body.blocks.iter().flat_map(|block| mentions_in(&block.body))).collect()
}

/// An object's members in order. A name may repeat, and each occurrence declares its own blocks.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

struct Reader<'a> {
    text: &'a str,
    lines: LineIndex,
}

impl<'a> Reader<'a> {
    fn offset(&self, part: &RawValue) -> usize {
        part.get().as_ptr().addr().saturating_sub(self.text.as_ptr().addr())
    }

    /// Returns the elements of `json` if it is an array, and otherwise `json` itself.
    fn objects(&self, json: &'a RawValue) -> Vec<&'a RawValue> {
        match json.get() {
            "null" => Vec::new(),
            text => serde_json::from_str(text).unwrap_or_else(|_| vec![json]),
        }
    }

    fn members(&self, json: &'a RawValue) -> Result<Vec<(String, &'a RawValue)>, SyntaxError> {
        let mut members = Vec::new();
        for object in self.objects(json) {
            let wrong = |_| SyntaxError {
                offset: self.offset(object),
                message: "expected an object".into(),
            };
            members.extend(serde_json::from_str::<Members<'a>>(object.get()).map_err(wrong)?.0);
        }
        members.retain(|(name, _)| name != "//");
        Ok(members)
    }

    fn body(&self, json: &'a RawValue, schema: &str) -> Result<Body, SyntaxError> {
        let mut body = Body::default();
        for (name, json) in self.members(json)? {
            if let Some(labels) = label_count(schema, &name) {
                self.blocks(&name, &[], labels, json, &mut body.blocks)?;
            } else {
                // The engines accept larger numbers and deeper nesting than `Value`. Keep those as
                // text.
                let value = serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().into());
                body.attributes.insert(name, Attribute { value, source: json.get().to_owned() });
            }
        }
        Ok(body)
    }

    fn blocks(
        &self,
        kind: &str,
        labels: &[String],
        wanted: usize,
        json: &'a RawValue,
        blocks: &mut Vec<Block>,
    ) -> Result<(), SyntaxError> {
        if labels.len() < wanted {
            for (label, json) in self.members(json)? {
                self.blocks(kind, &[labels, &[label]].concat(), wanted, json, blocks)?;
            }
            return Ok(());
        }
        for object in self.objects(json) {
            let (body, line) = (self.body(object, kind)?, self.lines.line(self.offset(object)));
            blocks.push(Block { kind: kind.to_owned(), labels: labels.to_vec(), body, line });
        }
        Ok(())
    }
}
