//! What one module declares.

use crate::cloud_block::settings_in;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use tfleet_files::{Context, relative};
use tfleet_types::{Diagnostic, EngineKind, Place, Problem, ProblemCode, Result};

use crate::native::parenthesize_loops;
use crate::syntax::{Block, Body, Document, text};
use crate::{config_files, file_name, likely_engine};

/// A module's declarations, as `tfleet inspect --json` prints them.
#[derive(Debug, Default, Serialize)]
pub struct Module {
    pub required_version: Vec<String>,
    pub required_providers: BTreeMap<String, ProviderRequirement>,
    pub variables: BTreeMap<String, Variable>,
    pub outputs: BTreeMap<String, Output>,
    pub modules: BTreeMap<String, ModuleCall>,
    /// Managed resources only.
    pub resources: Vec<String>,
    pub data_sources: Vec<String>,
    /// The backend's type, or `cloud` for a `cloud` block.
    pub backend: Option<String>,
    /// The tags from `coder_workspace_tags`. A computed value is given as its source text.
    pub tags: BTreeMap<String, Value>,
    /// The source text of each `coder_workspace_tags` block's `tags`.
    #[serde(skip)]
    pub tag_sources: Vec<String>,
    /// The constant defaults of `coder_parameter` blocks, by block name.
    #[serde(skip)]
    pub parameter_defaults: BTreeMap<String, String>,
    /// The local name in each `provider` block.
    #[serde(skip)]
    pub provider_blocks: Vec<String>,
    /// A data source reads another workspace by the `cloud` protocol.
    #[serde(skip)]
    pub reads_cloud_outputs: bool,
    /// Never serialized, since these settings may hold credentials.
    #[serde(skip)]
    pub(crate) backend_settings: BTreeMap<String, Value>,
}

#[derive(Debug, Default, Serialize)]
pub struct ProviderRequirement {
    pub source: Option<String>,
    pub versions: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Variable {
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub description: Option<String>,
    pub default: Value,
    pub required: bool,
    pub sensitive: bool,
    pub ephemeral: bool,
    pub validations: Vec<Validation>,
}

impl Variable {
    /// `value` as the engine would convert it, if the type is a primitive one.
    pub fn converted(&self, value: Value) -> Value {
        match (self.kind.as_deref(), text(&value)) {
            (Some("string"), Some(text)) => text.into(),
            (Some("number" | "bool"), Some(text)) => text.trim().parse().unwrap_or(value),
            _ => value,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Validation {
    pub condition: Option<String>,
    pub error_message: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Output {
    pub description: Option<String>,
    pub sensitive: bool,
}

#[derive(Debug, Serialize)]
pub struct ModuleCall {
    pub source: Option<String>,
    pub version: Option<String>,
}

impl Module {
    /// Reads a root as `engine` would. A directory with no configuration is refused.
    pub fn load_root(dir: &Path, engine: EngineKind) -> Result<Self> {
        if !dir.is_dir() {
            return Err(Problem::invalid(format!("{} is not a directory", dir.display())));
        }
        if config_files(dir, engine)?.is_empty() {
            let hint = match likely_engine(dir) {
                EngineKind::Tofu => "its .tofu files need --engine tofu",
                EngineKind::Terraform => "name the directory that holds the root's .tf files",
            };
            let message = format!("the directory holds no {engine} configuration files");
            return Err(Problem::invalid(message).hint(hint));
        }
        Self::load(dir, Path::new(""), engine)
    }

    /// The version constraints of this root and of every local module that it reaches.
    pub fn constraints(&self, root: &Path, engine: EngineKind) -> Result<Vec<String>> {
        let reached =
            self.reached(root, engine)?.into_iter().flat_map(|(_, it)| it.required_version);
        Ok(self.required_version.iter().cloned().chain(reached).collect())
    }

    /// Every local module that this root reaches, with its canonical directory.
    pub fn reached(&self, root: &Path, engine: EngineKind) -> Result<Vec<(PathBuf, Self)>> {
        let root = root.canonicalize().doing("read", root)?;
        let mut reached = Vec::new();
        let (mut pending, mut seen) = (self.local_modules(&root), BTreeSet::from([root.clone()]));
        while let Some(dir) = pending.pop() {
            // A module that is missing is left to the engine to report.
            if let Ok(dir) = dir.canonicalize()
                && dir.is_dir()
                && seen.insert(dir.clone())
            {
                let module = Self::load(&dir, &relative(&root, &dir), engine)?;
                pending.extend(module.local_modules(&dir));
                reached.push((dir, module));
            }
        }
        Ok(reached)
    }

    /// The `HOST/NAMESPACE/TYPE` of each provider that has a `provider` block or is in
    /// `required_providers`. Resources and called modules may need more.
    pub fn named_providers(&self, engine: EngineKind) -> impl Iterator<Item = String> {
        let registry = match engine {
            EngineKind::Terraform => "registry.terraform.io",
            EngineKind::Tofu => "registry.opentofu.org",
        };
        self.required_providers.keys().chain(&self.provider_blocks).map(move |name| {
            let source = self.required_providers.get(name).and_then(|it| it.source.as_ref());
            let source = source.unwrap_or(name).to_lowercase();
            match source.matches('/').count() {
                0 => format!("{registry}/hashicorp/{source}"),
                1 => format!("{registry}/{source}"),
                _ => source,
            }
        })
    }

    pub fn uses_coder(&self) -> bool {
        self.required_providers
            .values()
            .any(|it| it.source.as_deref().is_some_and(|it| it.ends_with("coder/coder")))
            || self.resources.iter().any(|address| address.starts_with("coder_"))
            || self.data_sources.iter().any(|address| address.starts_with("data.coder_"))
    }

    fn local_modules(&self, dir: &Path) -> Vec<PathBuf> {
        let sources = self.modules.values().filter_map(|call| call.source.as_deref());
        sources.filter_map(local_source).map(|source| dir.join(source)).collect()
    }

    fn load(dir: &Path, shown_as: &Path, engine: EngineKind) -> Result<Self> {
        let mut files = config_files(dir, engine)?;
        files.sort_by_key(|path| is_override(path));
        let (mut module, mut named) = (Self::default(), BTreeMap::new());
        for path in &files {
            let name = shown_as.join(file_name(path)).display().to_string();
            let body = Document::read_config(path, &name)?.body;
            module.read_settings(&body, is_override(path));
            let providers = body.blocks("provider").filter_map(|it| it.labels.first().cloned());
            module.provider_blocks.extend(providers);
            for block in body.blocks {
                declare(&mut named, block, &name, is_override(path))?;
            }
        }
        for ((kind, labels), body) in &named {
            module.read_named(kind, labels, body);
        }
        Ok(module)
    }

    pub(crate) fn read_settings(&mut self, file: &Body, overrides: bool) {
        let settings: Vec<_> = file.blocks("terraform").map(|block| &block.body).collect();
        let versions: Vec<_> = settings.iter().filter_map(|s| s.text("required_version")).collect();
        if overrides && !versions.is_empty() {
            self.required_version.clear();
        }
        self.required_version.extend(versions);

        for block in settings.iter().flat_map(|settings| &settings.blocks) {
            match (block.kind.as_str(), block.labels.first()) {
                ("backend" | "state_store" | "cloud", label) => {
                    self.backend = Some(label.unwrap_or(&block.kind).clone());
                    self.backend_settings = settings_in(&block.body);
                }
                ("required_providers", _) => {
                    for (name, attribute) in &block.body.attributes {
                        // The legacy form is only a version string.
                        let version = attribute.value.get("version").unwrap_or(&attribute.value);
                        let source = attribute.value.get("source").and_then(text);
                        let versions = text(version).into_iter().collect();
                        self.required_providers
                            .insert(name.clone(), ProviderRequirement { source, versions });
                    }
                }
                _ => {}
            }
        }
    }

    fn read_named(&mut self, kind: &str, labels: &[String], body: &Body) {
        let name = labels.join(".");
        match kind {
            "variable" => drop(self.variables.insert(name, variable(body))),
            "output" => {
                let (description, sensitive) = (body.text("description"), body.flag("sensitive"));
                self.outputs.insert(name, Output { description, sensitive });
            }
            "module" => {
                let (source, version) = (body.text("source"), body.text("version"));
                self.modules.insert(name, ModuleCall { source, version });
            }
            "resource" => self.resources.push(name),
            _ => {
                if labels[0] == "coder_workspace_tags"
                    && let Some(Value::Object(tags)) = body.value("tags")
                {
                    self.tags.extend(tags.clone());
                }
                match (
                    labels[0].as_str(),
                    body.attributes.get("tags"),
                    body.attributes.get("default"),
                ) {
                    ("coder_workspace_tags", Some(tags), _) => {
                        self.tag_sources.push(parenthesize_loops(&tags.source))
                    }
                    ("coder_parameter", _, Some(default)) if default.value != default.source => {
                        self.parameter_defaults
                            .extend(text(&default.value).map(|it| (labels[1].clone(), it)));
                    }
                    _ => {}
                }
                self.reads_cloud_outputs |= labels[0] == "tfe_outputs"
                    || labels[0] == "terraform_remote_state"
                        && body.text("backend").is_some_and(|it| it == "remote");
                self.data_sources.push(format!("data.{name}"));
            }
        }
    }
}

/// A module source as a path, if it is a local one.
pub fn local_source(source: &str) -> Option<String> {
    let path = source.replace('\\', "/");
    (path.starts_with("./") || path.starts_with("../")).then_some(path)
}

fn is_override(path: &Path) -> bool {
    let name = file_name(path);
    let name = name.strip_suffix(".json").unwrap_or(&name);
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    stem == "override" || stem.ends_with("_override")
}

/// Adds a named block, or merges an override into its original.
fn declare(
    named: &mut BTreeMap<(String, Vec<String>), Body>,
    Block { kind, labels, body, line }: Block,
    file: &str,
    overrides: bool,
) -> Result<()> {
    let wanted = match kind.as_str() {
        "variable" | "output" | "module" => 1,
        "resource" | "data" => 2,
        _ => return Ok(()),
    };
    let fault = |summary: String, detail: String| {
        let place = Place { file: file.to_owned(), line, column: 1, width: 1, snippet: None };
        let diagnostic = Diagnostic { summary, detail, place: Some(place) };
        Err(Problem::diagnosed(ProblemCode::Invalid, vec![diagnostic])
            .hint(format!("correct {file}")))
    };
    if labels.len() != wanted {
        let detail = if wanted == 1 { "it needs a name" } else { "it needs a type and a name" };
        return fault(format!("Wrong labels on a {kind} block"), detail.into());
    }
    let name = labels.join(".");
    match (named.entry((kind.clone(), labels)), overrides) {
        (Entry::Vacant(place), false) => drop(place.insert(body)),
        (Entry::Occupied(mut original), true) => {
            original.get_mut().attributes.extend(body.attributes)
        }
        (Entry::Occupied(_), false) => {
            return fault(format!("Duplicate {kind}"), format!("`{name}` is already declared"));
        }
        (Entry::Vacant(_), true) => {
            return fault(
                format!("Missing {kind} to override"),
                format!("`{name}` is not declared"),
            );
        }
    }
    Ok(())
}

fn variable(body: &Body) -> Variable {
    let validation = |block: &Block| Validation {
        condition: block.body.text("condition"),
        error_message: block.body.text("error_message"),
    };
    Variable {
        kind: body.text("type"),
        description: body.text("description"),
        default: body.value("default").cloned().unwrap_or_default(),
        required: body.value("default").is_none(),
        sensitive: body.flag("sensitive"),
        ephemeral: body.flag("ephemeral"),
        validations: body.blocks("validation").map(validation).collect(),
    }
}

impl Variable {
    pub fn is_secret(&self) -> bool {
        self.sensitive || self.ephemeral
    }

    /// Whether text from a flag or the environment is taken literally, rather than parsed as HCL.
    pub fn takes_plain_text(&self) -> bool {
        self.kind.as_deref().is_none_or(|kind| matches!(kind, "string" | "number" | "bool"))
    }
}

/// Enough addresses that some still match if the root is edited when it is moved.
const KEPT_ADDRESSES: usize = 8;
const ADDRESS_BYTES: usize = 100;

impl Module {
    pub fn addresses(&self) -> impl Iterator<Item = String> {
        let calls = self.modules.keys().map(|name| format!("module.{name}"));
        calls.chain(self.resources.clone()).filter(|address| address.len() <= ADDRESS_BYTES)
    }

    /// The addresses that a workspace stores, to recognise its root in another directory.
    pub fn first_addresses(&self) -> Vec<String> {
        self.addresses().take(KEPT_ADDRESSES).collect()
    }
}
