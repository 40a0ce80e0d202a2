//! Identifies the state that the root's own backend holds.

use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use tfleet_files::{Context, read_json};
use tfleet_hcl::text;
use tfleet_types::{BackendState, Digest, Result, shorten};

use crate::Root;

/// The settings that say where a state is, in any of the engines' backends.
pub(crate) const PLACES: [&str; 11] = [
    "address",
    "storage_account_name",
    "container_name",
    "bucket",
    "namespace",
    "prefix",
    "key",
    "path",
    "secret_suffix",
    "schema_name",
    "name",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    lineage: String,
    resources: Option<Vec<Block>>,
}

/// A resource's instances, hashed while parsing so that a large state is never held in memory.
#[derive(Deserialize)]
#[serde(from = "Value")]
struct Block {
    instances: usize,
    content: Digest,
}

impl From<Value> for Block {
    fn from(mut block: Value) -> Self {
        block.sort_all_objects();
        let instances = block["instances"].as_array().into_iter().flatten();
        let attributes: Vec<_> = instances.map(|instance| &instance["attributes"]).collect();
        let content =
            serde_json::json!([block["module"], block["type"], block["name"], attributes]);
        Self { instances: attributes.len(), content: Digest::of(content.to_string()) }
    }
}

impl Root {
    /// Describes the state in the root's own backend. Returns `None` for managed state.
    pub async fn read_backend(&self) -> Result<Option<BackendState>> {
        let Some(kind) = self.backend.remote() else { return Ok(None) };
        let file = self.pull_state_file().await?;
        // A backend with no state returns only a line break, or a state without a lineage.
        let is_blank = file.metadata().doing("read", &file)?.len() <= 1;
        let State { lineage, resources } =
            if is_blank { State::default() } else { read_json(&file)? };
        let blocks = resources.unwrap_or_default();
        let mut contents: Vec<_> = blocks.iter().map(|block| block.content.as_str()).collect();
        contents.sort_unstable();
        Ok(Some(BackendState {
            kind: shorten(kind, 100),
            address: self.backend_address(kind)?,
            lineage: (!lineage.is_empty()).then(|| shorten(&lineage, 200)),
            resources: blocks.iter().map(|block| block.instances).sum(),
            content: Digest::of(contents.concat()),
        }))
    }

    fn backend_address(&self, kind: &str) -> Result<String> {
        let mut settings = self.backend.settings(&self.module)?;
        if let Some(url) = self.shell.var("TF_HTTP_ADDRESS").filter(|_| kind == "http") {
            settings.entry("address".into()).or_insert(url.to_string_lossy().into());
        }
        let workspace = self.backend.cli_workspace();
        Ok(self.address_in(&settings, (!workspace.is_default()).then_some(workspace.as_str())))
    }

    /// The settings that say where a state is. `workspace` is `None` for the default CLI workspace.
    pub(crate) fn address_in(
        &self,
        settings: &BTreeMap<String, Value>,
        workspace: Option<&str>,
    ) -> String {
        let place = |name: &&str| {
            let value = text(settings.get(*name)?)?;
            // A URL's user and query may be credentials.
            let value = match reqwest::Url::parse(&value).ok().filter(|url| url.has_host()) {
                Some(url) => url.origin().ascii_serialization() + url.path(),
                None => value,
            };
            Some(format!("{name}={}", self.log.clean(&value)))
        };
        let mut places: Vec<_> = PLACES.iter().filter_map(place).collect();
        if let Some(workspace) = workspace.filter(|_| !places.is_empty()) {
            places.push(format!("workspace={workspace}"));
        }
        shorten(&places.join(" "), 1000)
    }
}
