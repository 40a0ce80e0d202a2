//! Finds the data sources that read other states, and which outputs the configuration takes from them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex_lite::Regex;
use serde::Deserialize;
use serde_json::Value;
use tfleet_files::{read_json, read_lossy};
use tfleet_hcl::backend::{STATE_FILE, WORKSPACE_DIR};
use tfleet_hcl::{config_files, module_list};
use tfleet_types::{
    HCP_HOST, OutputHashes, OutputNames, Result, StateAddress, canonical_host, limits,
    without_indexes,
};

use super::remote_state::normal;
use crate::Root;

pub(crate) const REMOTE_STATE: &str = "terraform_remote_state";
pub(crate) const TFE_OUTPUTS: &str = "tfe_outputs";

/// A reference to such a data source, with the output that it goes on to name, if it plainly does.
#[allow(clippy::unwrap_used, reason = "the pattern is constant")]
pub(crate) static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let source = r"\bdata\s*\.\s*(terraform_remote_state|tfe_outputs)\s*\.\s*([^\s.\[\](){}\x22,=!<>?:&|*/+%\\]+)";
    let output =
        r#"(?:\[[\w."-]*\])?\.(?:outputs|values|nonsensitive_values)(?:\.([\w-]+)|\["([\w-]+)"\])"#;
    Regex::new(&format!("{source}((?:{output})?)")).unwrap()
});

/// One instance of a data source that has read another state.
pub struct RemoteState {
    /// The module's key in the list of installed modules.
    pub(crate) module: String,
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) index: Value,
    pub(crate) values: Value,
}

/// Where a data source reads.
pub enum Place {
    File(PathBuf),
    Cloud { host: Option<String>, address: StateAddress },
    Backend(StateAddress),
}

/// The part of `show -json` that has the values of a state.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ShownState {
    values: ShownValues,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ShownValues {
    root_module: ShownModule,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ShownModule {
    resources: Vec<Shown>,
    child_modules: Vec<ShownModule>,
}

/// `None` for any other resource, so that a large state is never held in memory.
#[derive(Deserialize)]
#[serde(from = "Value")]
struct Shown(Option<RemoteState>);

impl From<Value> for Shown {
    fn from(resource: Value) -> Self {
        let text = |name: &str| resource[name].as_str().unwrap_or_default().to_owned();
        let kind = text("type");
        Self([REMOTE_STATE, TFE_OUTPUTS].contains(&&*kind).then(|| {
            let address = without_indexes(&text("address"));
            let parts: Vec<_> = address.split('.').collect();
            let calls: Vec<_> =
                parts.chunks_exact(2).take_while(|it| it[0] == "module").map(|it| it[1]).collect();
            RemoteState {
                module: calls.join("."),
                kind,
                name: text("name"),
                index: resource["index"].clone(),
                values: resource["values"].clone(),
            }
        }))
    }
}

impl ShownState {
    pub(crate) fn remote_states(self) -> Vec<RemoteState> {
        let (mut found, mut modules) = (Vec::new(), vec![self.values.root_module]);
        while let Some(ShownModule { resources, child_modules }) = modules.pop() {
            modules.extend(child_modules);
            found.extend(resources.into_iter().filter_map(|it| it.0));
        }
        found
    }
}

impl RemoteState {
    pub fn outputs(&self) -> OutputHashes {
        let outputs = &self.values[if self.kind == TFE_OUTPUTS { "values" } else { "outputs" }];
        OutputHashes::of(outputs.as_object().into_iter().flatten())
    }

    pub fn place(&self, root: &Root) -> Option<Place> {
        let (values, config) = (&self.values, &self.values["config"]);
        let workspace = values["workspace"].as_str().filter(|it| *it != "default");
        if self.kind == TFE_OUTPUTS {
            return Some(Place::Cloud {
                host: None,
                address: StateAddress::of_name(
                    values["organization"].as_str()?,
                    values["workspace"].as_str()?,
                ),
            });
        }
        let setting = |name: &str| config[name].as_str();
        Some(match values["backend"].as_str()? {
            "local" => Place::File(normal(&root.dir.join(match workspace {
                Some(name) => format!(
                    "{}/{name}/{STATE_FILE}",
                    setting("workspace_dir").unwrap_or(WORKSPACE_DIR)
                ),
                None => setting("path").unwrap_or(STATE_FILE).to_owned(),
            }))),
            "remote" | "cloud" => {
                let selector = config["workspaces"].get(0).unwrap_or(&config["workspaces"]);
                let by_prefix = || Some(format!("{}{}", selector["prefix"].as_str()?, workspace?));
                let name = selector["name"].as_str().map(str::to_owned).or_else(by_prefix)?;
                let host = Some(canonical_host(setting("hostname").unwrap_or(HCP_HOST)));
                Place::Cloud {
                    host,
                    address: StateAddress::of_name(setting("organization")?, &name),
                }
            }
            kind => {
                let settings = config.as_object()?.clone().into_iter().collect();
                Place::Backend(StateAddress::of_backend(
                    kind,
                    &root.address_in(&settings, workspace),
                )?)
            }
        })
    }
}

/// The outputs that `text` takes from each data source, by the data source's name.
fn add_references(text: &str, found: &mut BTreeMap<String, BTreeSet<String>>) {
    for reference in REFERENCE.captures_iter(text) {
        let end = reference.get(0).map_or(0, |it| it.end());
        // The pattern knows only ASCII names.
        let output = reference
            .get(4)
            .or(reference.get(5))
            .filter(|_| !text[end..].starts_with(char::is_alphanumeric));
        let names = found.entry(reference[2].to_owned()).or_default();
        names.extend(
            output
                .map_or_else(OutputNames::all, |it| [it.as_str().to_owned()].into_iter().collect())
                .iter()
                .cloned(),
        );
    }
}

impl Root {
    /// The directory of each installed module, by its key. The root's key is empty.
    pub(crate) fn module_dirs(&self) -> Result<BTreeMap<String, String>> {
        let installed = module_list::all(&self.dir)?.into_iter().map(|it| (it.key, it.dir));
        Ok(installed.chain([(String::new(), ".".into())]).collect())
    }

    pub(crate) fn config_texts(&self, dir: &str) -> Result<Vec<(PathBuf, String)>> {
        let files = config_files(&self.dir.join(dir), self.engine.version.kind)?;
        files
            .into_iter()
            .map(|file| Ok((file.clone(), read_lossy(&file, limits::CONFIG_FILE_BYTES)?)))
            .collect()
    }

    /// The data sources that the plan has read, each with the outputs that its module refers to.
    pub fn remote_states_read_by(
        &self,
        plan_json: &Path,
    ) -> Result<Vec<(RemoteState, OutputNames)>> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Plan {
            prior_state: ShownState,
        }
        let (dirs, mut references) = (self.module_dirs()?, BTreeMap::<_, BTreeMap<_, _>>::new());
        for dir in BTreeSet::from_iter(dirs.values()) {
            for (_, text) in self
                .config_texts(dir)?
                .iter()
                .filter(|(_, it)| it.contains(REMOTE_STATE) || it.contains(TFE_OUTPUTS))
            {
                add_references(text, references.entry(dir).or_default());
            }
        }
        if references.is_empty() {
            return Ok(Vec::new());
        }
        let with_outputs = |state: RemoteState| {
            let names = references.get(dirs.get(&state.module)?)?.get(&state.name)?;
            Some((state, names.iter().cloned().collect()))
        };
        Ok(read_json::<Plan>(plan_json)?
            .prior_state
            .remote_states()
            .into_iter()
            .filter_map(with_outputs)
            .collect())
    }

    /// The outputs that a Terragrunt unit has read of each dependency, by its path from the unit.
    pub fn dependency_outputs(&self) -> BTreeMap<PathBuf, OutputHashes> {
        self.unit
            .as_ref()
            .map(|unit| unit.record.lock().dependencies.outputs.clone())
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reference_that_names_no_plain_output_may_read_all() {
        for (text, names) in [
            ("a = data.terraform_remote_state.net.outputs.vpc-id[0]", "vpc-id"),
            (
                r#""${data.terraform_remote_state.net["eu"].outputs["a"]}${data.tfe_outputs.net.values.b}""#,
                "a b",
            ),
            ("data.terraform_remote_state.net[each.key].outputs.a", "a"),
            ("lookup(data.terraform_remote_state.net.outputs, var.name)", "*"),
            ("data.terraform_remote_state.net.outputs[var.name]", "*"),
            ("[for it in data.terraform_remote_state.net : it.outputs.a]", "*"),
            ("(data\n.terraform_remote_state.net\n.outputs.a)", "*"),
            ("data.terraform_remote_state.net.outputs.größe", "*"),
        ] {
            let mut found = BTreeMap::new();
            add_references(text, &mut found);
            assert_eq!(Vec::from_iter(found["net"].clone()).join(" "), names, "{text}");
        }
    }
}
