//! A job's variables, which reach the engine in files and never on its command line.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tfleet_files::Context;
use tfleet_hcl::{Document, Module, Variable, automatic_var_files, is_expression, text};
use tfleet_log::mask::PublicText;
use tfleet_types::{Problem, Result, Secret, VariableInput};

/// A job's variable values. From lowest to highest precedence, the engine reads `environment`, the
/// root's own var files, and `files`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Variables {
    pub(crate) environment: BTreeMap<String, Secret>,
    files: Vec<VarFile>,
    /// Variables to mask even if the root does not mark them sensitive. A saved plan
    /// keeps the list.
    #[serde(default)]
    pub(crate) sensitive: BTreeSet<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct VarFile {
    origin: Origin,
    json: bool,
    content: Secret,
}

/// Where a var file came from, as error messages name it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    File(String),
    Variable(String),
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(name) => f.write_str(name),
            Self::Variable(name) => write!(f, "the value of variable `{name}`"),
        }
    }
}

/// A var file on disk.
pub(crate) struct WrittenVarFile {
    pub(crate) path: PathBuf,
    pub(crate) origin: Origin,
}

impl VarFile {
    fn new(input: &VariableInput, module: &Module) -> Result<Self> {
        let declared =
            |name: &String| module.variables.get(name).ok_or_else(|| undeclared(name, module));
        let json = |name: &str, json: &str| Self {
            origin: Origin::Variable(name.to_owned()),
            json: true,
            content: format!("{{{}: {json}}}\n", Value::from(name)).into(),
        };
        let file = match input {
            VariableInput::File { name, content } => Self {
                origin: Origin::File(name.clone()),
                json: name.ends_with(".json"),
                content: content.clone(),
            },
            VariableInput::Json { name, value } => {
                declared(name)?;
                if serde_json::from_str::<Value>(value.expose()).is_err() {
                    return Err(Problem::invalid(format!(
                        "the value of variable `{name}` is not JSON"
                    )));
                }
                json(name, value.expose())
            }
            VariableInput::Text { name, value } => {
                let variable = declared(name)?;
                if variable.takes_plain_text() {
                    json(name, &Value::from(value.expose()).to_string())
                } else if is_expression(value.expose()) {
                    Self {
                        origin: Origin::Variable(name.clone()),
                        json: false,
                        content: format!("{name} = (\n{}\n)\n", value.expose()).into(),
                    }
                } else {
                    let kind = variable.kind.as_deref().unwrap_or_default();
                    return Err(Problem::invalid(format!(
                        "the value of variable `{name}` is not a valid {kind}"
                    ))
                    .hint(r#"write it in HCL, such as '["a", "b"]' or '{ key = "value" }'"#));
                }
            }
        };
        file.parse()?;
        Ok(file)
    }

    fn parse(&self) -> Result<Document> {
        Document::values_as(self.json, &self.origin.to_string(), self.content.expose())
    }

    /// This file with only the variables that `keep` accepts, or `None` if no variable is left.
    fn only(&self, keep: impl Fn(&str) -> bool) -> Result<Option<Self>> {
        let attributes = self.parse()?.body.attributes;
        let kept = attributes.iter().filter(|(name, _)| keep(name));
        let lines: Vec<_> = match self.json {
            true => kept
                .map(|(name, a)| format!("{}: {}", Value::from(name.as_str()), a.source))
                .collect(),
            false => kept.map(|(name, a)| format!("{name} = {}\n", a.source)).collect(),
        };
        let content = match lines.len() {
            0 => return Ok(None),
            all if all == attributes.len() => self.content.clone(),
            _ if self.json => format!("{{{}}}", lines.join(",")).into(),
            _ => lines.concat().into(),
        };
        Ok(Some(Self { content, ..self.clone() }))
    }
}

fn undeclared(name: &str, module: &Module) -> Problem {
    let known: Vec<_> = module.variables.keys().map(String::as_str).collect();
    Problem::invalid(format!("the root declares no variable `{name}`")).hint(
        match known.is_empty() {
            true => "it has no variables".to_owned(),
            false => format!("it has {}", known.join(", ")),
        },
    )
}

impl Variables {
    pub fn new(
        inputs: &[VariableInput],
        mut environment: BTreeMap<String, Secret>,
        module: &Module,
    ) -> Result<Self> {
        environment.retain(|name, _| module.variables.contains_key(name));
        let files =
            inputs.iter().map(|input| VarFile::new(input, module)).collect::<Result<_>>()?;
        Ok(Self { environment, files, sensitive: BTreeSet::new() })
    }

    /// Every assignment, lowest precedence first. With `root`, includes the root's own var files.
    fn assignments(&self, root: Option<&Path>, module: &Module) -> Result<Vec<(String, Value)>> {
        let mut values = Vec::new();
        for (name, value) in &self.environment {
            let as_hcl = module.variables.get(name).is_some_and(|v| !v.takes_plain_text());
            let parsed =
                as_hcl.then(|| Document::values("", &format!("x = (\n{}\n)\n", value.expose())));
            let parsed = parsed.and_then(|parsed| parsed.ok()?.body.value("x").cloned());
            values.push((name.clone(), parsed.unwrap_or_else(|| value.expose().into())));
        }
        let automatic = root.map(automatic_var_files).transpose()?.unwrap_or_default();
        let automatic = automatic.iter().map(|path| Document::read_values(path));
        for document in automatic.chain(self.files.iter().map(VarFile::parse)) {
            values.extend(document?.body.attributes.into_iter().map(|(name, a)| (name, a.value)));
        }
        Ok(values)
    }

    /// Every value that a sensitive or ephemeral variable could have here.
    pub(crate) fn secrets(&self, root: &Path, module: &Module) -> Result<Vec<Value>> {
        let is_secret = |name: &String| module.variables.get(name).is_some_and(Variable::is_secret);
        let given =
            self.assignments(Some(root), module)?.into_iter().filter(|(name, _)| is_secret(name));
        let defaults =
            module.variables.values().filter(|v| v.is_secret()).map(|v| v.default.clone());
        Ok(given.map(|(_, value)| value).chain(defaults).collect())
    }

    /// The text that the root's files and its non-secret variables show in clear.
    pub(crate) fn public_text(&self, root: &Path, module: &Module) -> Result<PublicText> {
        let mut values = self.assignments(Some(root), module)?;
        values.retain(|(name, _)| module.variables.get(name).is_some_and(|it| !it.is_secret()));
        Ok(PublicText::of(root, module, &values))
    }

    /// The ephemeral variables that have a value here.
    pub(crate) fn ephemeral_names(&self, module: &Module) -> Result<BTreeSet<String>> {
        let names = self.assignments(None, module)?.into_iter().map(|(name, _)| name);
        Ok(names.filter(|name| is_ephemeral(name, module)).collect())
    }

    /// Keeps only the ephemeral variables if `wanted` is true, and only the others if it is false.
    pub(crate) fn where_ephemeral(&self, wanted: bool, module: &Module) -> Result<Self> {
        let keep = |name: &str| is_ephemeral(name, module) == wanted;
        let mut environment = self.environment.clone();
        environment.retain(|name, _| keep(name));
        let files = self.files.iter().filter_map(|file| file.only(keep).transpose());
        Ok(Self {
            environment,
            files: files.collect::<Result<_>>()?,
            sensitive: self.sensitive.clone(),
        })
    }

    /// Adds the ephemeral values in `given` to a saved plan's values. Any other value in `given`
    /// must equal the plan's.
    pub(crate) fn with_ephemeral(
        mut self,
        given: &Self,
        root: &Path,
        module: &Module,
    ) -> Result<Self> {
        let planned: BTreeMap<_, _> = self.assignments(Some(root), module)?.into_iter().collect();
        let flags = Self { files: given.files.clone(), ..Self::default() };
        let repeated: BTreeMap<_, _> = flags.assignments(None, module)?.into_iter().collect();
        for (name, value) in repeated {
            let Some(variable) = module.variables.get(&name).filter(|v| !v.ephemeral) else {
                continue;
            };
            let fixed = planned.get(&name).unwrap_or(&variable.default);
            if *fixed != value && text(fixed).is_none_or(|fixed| Some(fixed) != text(&value)) {
                return Err(Problem::invalid(format!("the plan was made with another value for `{name}`"))
                    .hint("only ephemeral variables can be given to a saved plan; plan again to change it"));
            }
        }
        let ephemeral = given.where_ephemeral(true, module)?;
        self.environment.extend(ephemeral.environment);
        self.files.extend(ephemeral.files);
        self.sensitive.extend(ephemeral.sensitive);
        Ok(self)
    }

    /// Writes the files into `dir`, under names that start with `prefix`.
    pub(crate) fn write(&self, dir: &Path, prefix: &str) -> Result<Vec<WrittenVarFile>> {
        let write = |(number, file): (usize, &VarFile)| {
            let path = dir
                .join(format!("{prefix}-{number}.tfvars{}", if file.json { ".json" } else { "" }));
            fs::write(&path, file.content.expose()).doing("write", &path)?;
            Ok(WrittenVarFile { path, origin: file.origin.clone() })
        };
        self.files.iter().enumerate().map(write).collect()
    }
}

fn is_ephemeral(name: &str, module: &Module) -> bool {
    module.variables.get(name).is_some_and(|variable| variable.ephemeral)
}
