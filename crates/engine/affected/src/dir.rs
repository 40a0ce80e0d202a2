//! What one directory of configuration refers to.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tfleet_hcl::{
    Body, Document, PathMention, TERRAFORM_SUFFIXES, TOFU_SUFFIXES, local_source, text,
};
use tfleet_terragrunt::STACK_FILE;

use crate::stack;
use crate::terragrunt::{Unit, is_unit_file};
use crate::tree::{Tree, name};

/// Directories in which Terraform and Terragrunt put downloaded or generated files.
pub(crate) const CACHES: [&str; 3] = [".terraform", ".terragrunt-cache", ".terragrunt-stack"];

pub(crate) type Settings = BTreeMap<String, Value>;
/// A backend's type and settings, which together locate a state.
pub(crate) type Backend = (String, Settings);

fn is_engine_config(file: &str) -> bool {
    let mut suffixes = TERRAFORM_SUFFIXES.iter().chain(&TOFU_SUFFIXES);
    !name(file).starts_with('.') && suffixes.any(|suffix| file.ends_with(suffix))
}

pub(crate) fn is_config(file: &str) -> bool {
    let is_cached = file.split('/').any(|part| CACHES.contains(&part));
    (is_engine_config(file) || is_unit_file(file) || name(file) == STACK_FILE) && !is_cached
}

pub(crate) fn is_var_file(file: &str) -> bool {
    file.ends_with(".tfvars") || file.ends_with(".tfvars.json")
}

/// Whether the engine loads `file` automatically when it is in a root.
pub(crate) fn is_automatic_var_file(file: &str) -> bool {
    let name = name(file).trim_end_matches(".json");
    name == "terraform.tfvars" || name.ends_with(".auto.tfvars")
}

/// Parses a var file or a backend file. Returns `None` if it is missing or does not parse.
pub(crate) fn values_in(tree: &Tree, file: &str) -> Option<Document> {
    Document::values(name(file), &tree.read(file)?).ok()
}

/// A `terraform_remote_state` data source.
pub(crate) struct RemoteState {
    pub(crate) backend: Backend,
    /// The `workspace` argument as written, which may be an expression.
    pub(crate) workspace: Option<String>,
}

/// One directory's configuration.
#[derive(Default)]
pub(crate) struct Dir {
    /// The directories of the local modules that this directory calls.
    pub(crate) modules: BTreeSet<String>,
    /// The symlinks that the paths to those modules pass through.
    pub(crate) links: Vec<String>,
    pub(crate) mentions: Vec<PathMention>,
    pub(crate) variables: BTreeSet<String>,
    pub(crate) backend: Option<Backend>,
    pub(crate) remote_states: Vec<RemoteState>,
    pub(crate) unit: Option<Unit>,
    /// For a Terragrunt stack, the source directories of its units.
    pub(crate) templates: Option<BTreeSet<String>>,
    /// Set if a file does not parse or a module's source is computed. Any change may then matter.
    pub(crate) is_unclear: bool,
    pub(crate) configures_a_provider: bool,
}

impl Dir {
    pub(crate) fn read(tree: &Tree, dir: &str, files: &[&str]) -> Self {
        let mut this = Self::default();
        for file in files {
            if is_unit_file(file) {
                this.unit = Some(Unit::read(tree, dir));
                continue;
            }
            match tree.read(file).and_then(|text| Document::config(file, &text).ok()) {
                Some(document) if name(file) == STACK_FILE => {
                    this.take_in_stack(tree, dir, document)
                }
                Some(document) => this.take_in(tree, dir, document),
                None => this.is_unclear = true,
            }
        }
        if files.iter().any(|file| name(file) == STACK_FILE) {
            this.templates.get_or_insert_default();
        }
        this
    }

    pub(crate) fn is_terragrunt(&self) -> bool {
        self.unit.is_some() || self.templates.is_some()
    }

    /// Whether the directory seems to have a state, rather than being a module that nothing calls.
    pub(crate) fn looks_applied(&self) -> bool {
        self.is_terragrunt() || self.backend.is_some() || self.configures_a_provider
    }

    fn take_in_stack(&mut self, tree: &Tree, dir: &str, Document { body, mentions }: Document) {
        let templates = stack::templates(tree, dir, &body, &mut self.links);
        self.is_unclear |= templates.is_none();
        self.templates = templates;
        self.mentions.extend(mentions);
    }

    fn take_in(&mut self, tree: &Tree, dir: &str, Document { body, mut mentions }: Document) {
        for source in body.blocks("module").filter_map(|call| call.body.attributes.get("source")) {
            let written = text(&source.value).unwrap_or_default();
            // An expression's value is its own source text. A string literal's value lacks the
            // quotes.
            self.is_unclear |= written == source.source || written.contains("${");
            if let Some(way) = local_source(&written) {
                // Do not treat the source as a path that is read: the call depends on the module's
                // own files, not on every directory below it.
                for own in PathMention::in_text(&written) {
                    if let Some(place) = mentions.iter().position(|mention| *mention == own) {
                        mentions.swap_remove(place);
                    }
                }
                self.modules.extend(tree.resolve(dir, &way, &mut self.links));
            }
        }
        self.mentions.extend(mentions);
        self.variables
            .extend(body.blocks("variable").flat_map(|block| block.labels.first().cloned()));
        self.configures_a_provider |= body.blocks("provider").next().is_some();
        self.take_in_states(&body);
    }

    fn take_in_states(&mut self, body: &Body) {
        for block in body.blocks("terraform").flat_map(|settings| &settings.body.blocks) {
            if matches!(block.kind.as_str(), "backend" | "cloud" | "state_store") {
                let settings =
                    block.body.attributes.iter().map(|(k, a)| (k.clone(), a.value.clone()));
                let kind = block.labels.first().unwrap_or(&block.kind).clone();
                self.backend = Some((kind, settings.collect()));
            }
        }
        for data in body
            .blocks("data")
            .filter(|it| it.labels.first().is_some_and(|kind| kind == "terraform_remote_state"))
        {
            let settings = data.body.value("config").and_then(Value::as_object).cloned();
            let kind = data.body.text("backend").unwrap_or_default();
            let backend = (kind, settings.into_iter().flatten().collect());
            self.remote_states
                .push(RemoteState { backend, workspace: data.body.text("workspace") });
        }
    }
}
