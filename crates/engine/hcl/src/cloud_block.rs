//! Reads the `cloud` block and the `remote` backend.

use std::collections::BTreeMap;

use serde_json::Value;
use tfleet_types::{BackendInput, CloudBlock, Inputs, Result, Tags};

use crate::backend::recorded_settings;
use crate::{Body, Document, Module, text};

/// The attributes of a backend's block or file, and its `workspaces` block as one more.
pub(crate) fn settings_in(body: &Body) -> BTreeMap<String, Value> {
    let attributes = |body: &Body| {
        body.attributes.iter().map(|(key, it)| (key.clone(), it.value.clone())).collect::<Vec<_>>()
    };
    let blocks = body
        .blocks("workspaces")
        .map(|block| (block.kind.clone(), Value::from_iter(attributes(&block.body))));
    attributes(body).into_iter().chain(blocks).collect()
}

impl Module {
    pub fn has_cloud_block(&self) -> bool {
        matches!(self.backend.as_deref(), Some("cloud" | "remote"))
    }

    /// The root's block, completed by the backend settings among `inputs`.
    pub fn cloud_block(&self, inputs: &Inputs) -> Result<Option<CloudBlock>> {
        if !self.has_cloud_block() {
            return Ok(None);
        }
        // Only the `remote` backend can be completed by `init`, whose record may be outdated.
        let recorded = inputs
            .initialized_backend
            .as_ref()
            .filter(|_| self.backend.as_deref() == Some("remote"));
        let mut settings = recorded.map(recorded_settings).unwrap_or_default();
        settings.extend(self.backend_settings.clone());
        for input in &inputs.backend_config {
            match input {
                BackendInput::Text { name, value } => {
                    drop(settings.insert(name.clone(), value.expose().into()))
                }
                BackendInput::File { name, content } => {
                    settings.extend(settings_in(&Document::values(name, content.expose())?.body))
                }
            }
        }
        let workspaces = settings.get("workspaces").unwrap_or(&Value::Null);
        let workspaces = workspaces.get(0).unwrap_or(workspaces);
        let given = |value: Option<&Value>| value.and_then(text).filter(|it| !it.is_empty());
        Ok(Some(CloudBlock {
            hostname: given(settings.get("hostname")),
            organization: given(settings.get("organization")),
            name: given(workspaces.get("name")),
            prefix: given(workspaces.get("prefix")),
            tags: tags_in(&workspaces["tags"]),
        }))
    }
}

fn tags_in(tags: &Value) -> Tags {
    match tags {
        Value::Array(names) => {
            names.iter().filter_map(text).map(|name| (name, String::new())).collect()
        }
        Value::Object(pairs) => {
            pairs.iter().filter_map(|(key, it)| Some((key.clone(), text(it)?))).collect()
        }
        _ => Tags::new(),
    }
}

/// The block that one configuration file has, if it can be read.
pub fn cloud_block_in(name: &str, content: &str) -> Option<CloudBlock> {
    let mut module = Module::default();
    module.read_settings(&Document::config(name, content).ok()?.body, false);
    module.cloud_block(&Inputs::default()).ok()?
}
