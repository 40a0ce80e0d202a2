//! Resolves variables from inline values, Secrets, ConfigMaps and other Workspaces' outputs.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::Value;
use tfleet_types::{BackendInput, Problem, VariableInput, decode_text, limits};

use crate::Result;
use crate::connection::Connection;
use crate::context::Namespace;
use crate::kinds::{KeyRef, OutputRef, ValueFrom, Variable, Workspace};
use crate::managed::{Reference, WAITING};
use crate::status::Reason;

/// Limited, because each variable that uses `valueFrom` costs an API call in every pass.
const MOST_VARIABLES: usize = 500;

pub(crate) struct Resolved {
    pub(crate) name: String,
    /// JSON, or text that the engine parses according to the variable's type.
    pub(crate) text: String,
    is_json: bool,
    pub(crate) is_secret: bool,
}

impl Resolved {
    pub(crate) fn variable(&self) -> VariableInput {
        let (name, value) = (self.name.clone(), self.text.as_str().into());
        if self.is_json {
            VariableInput::Json { name, value }
        } else {
            VariableInput::Text { name, value }
        }
    }

    pub(crate) fn backend_setting(&self) -> BackendInput {
        BackendInput::Text { name: self.name.clone(), value: self.text.as_str().into() }
    }
}

/// The names of the variables that came from Secrets, for the server to mask.
pub(crate) fn sensitive<'a>(values: impl IntoIterator<Item = &'a Resolved>) -> BTreeSet<String> {
    values.into_iter().filter(|it| it.is_secret).map(|it| it.name.clone()).collect()
}

/// The values that came from Secrets. A root need not have marked their variables sensitive.
pub(crate) enum Secrets {
    Known(Vec<String>),
    /// The Secrets can no longer be read, so any text may contain a secret value.
    Unknown,
}

fn texts_in(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(texts_in).collect(),
        Value::Object(fields) => fields.values().flat_map(texts_in).collect(),
        _ => Vec::new(),
    }
}

impl Secrets {
    pub(crate) fn among<'a>(values: impl IntoIterator<Item = &'a Resolved>) -> Self {
        let with_its_parts = |it: &Resolved| {
            let parts = texts_in(&it.text.parse().unwrap_or_default());
            [it.text.trim().to_owned()].into_iter().chain(parts)
        };
        let secrets = values.into_iter().filter(|it| it.is_secret).flat_map(with_its_parts);
        Self::Known(secrets.filter(|secret| secret.len() >= limits::MASKED_BYTES).collect())
    }

    pub(crate) fn mask(&self, text: &str) -> String {
        let Self::Known(secrets) = self else { return "see the job's log".into() };
        // Replacing one secret after another would expose the rest of one that overlaps it.
        let (mut masked, mut secret_end) = (String::new(), 0);
        for (at, character) in text.char_indices() {
            match secrets.iter().filter(|it| text[at..].starts_with(*it)).map(String::len).max() {
                Some(length) => {
                    masked += if at < secret_end { "" } else { "(sensitive)" };
                    secret_end = secret_end.max(at + length);
                }
                None => masked.extend((at >= secret_end).then_some(character)),
            }
        }
        masked
    }

    pub(crate) fn are_in(&self, value: &Value) -> bool {
        let Self::Known(secrets) = self else { return true };
        let has_any = |text: &str| secrets.iter().any(|secret| text.contains(secret));
        match value {
            Value::String(text) => has_any(text),
            Value::Array(items) => {
                items.iter().any(|item| self.are_in(item)) || has_any(&value.to_string())
            }
            Value::Object(fields) => {
                fields.values().any(|field| self.are_in(field)) || has_any(&value.to_string())
            }
            other => has_any(&other.to_string()),
        }
    }
}

pub(crate) fn references(variables: &[Variable]) -> impl Iterator<Item = Reference<'_>> {
    variables.iter().flat_map(|variable| &variable.value_from).flat_map(ValueFrom::references)
}

impl ValueFrom {
    pub(crate) fn references(&self) -> impl Iterator<Item = Reference<'_>> {
        let secret = self.secret_key_ref.iter().map(|it| Reference::Secret(&it.name));
        let map = self.config_map_key_ref.iter().map(|it| Reference::ConfigMap(&it.name));
        secret
            .chain(map)
            .chain(self.output_ref.iter().map(|it| Reference::Workspace(&it.workspace)))
    }
}

pub(crate) async fn resolve(
    namespace: &Namespace,
    variables: &[Variable],
) -> Result<Vec<Resolved>> {
    limits::check_count("variables", variables.len(), MOST_VARIABLES)?;
    let mut resolved = Vec::new();
    for variable in variables {
        let (value, is_secret) = find(namespace, variable).await.map_err(|problem| Problem {
            message: format!("variable `{}`: {}", variable.name, problem.message),
            ..problem
        })?;
        let (name, is_json) = (variable.name.clone(), !value.is_string());
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        resolved.push(Resolved { name, text, is_json, is_secret });
    }
    Ok(resolved)
}

/// Returns the variable's value, and whether it is secret.
async fn find(namespace: &Namespace, variable: &Variable) -> Result<(Value, bool)> {
    let from = variable.value_from.as_ref().map(
        |ValueFrom { secret_key_ref, config_map_key_ref, output_ref }| {
            (secret_key_ref, config_map_key_ref, output_ref)
        },
    );
    match (&variable.value, from) {
        (Some(value), None) => Ok((value.clone(), false)),
        (None, Some((Some(secret), None, None))) => {
            Ok((secret_text(namespace, secret).await?.into(), true))
        }
        (None, Some((None, Some(KeyRef { name, key }), None))) => {
            let text =
                namespace.get::<ConfigMap>(name).await?.data.and_then(|mut data| data.remove(key));
            Ok((text.ok_or_else(|| no_key("ConfigMap", name, key))?.into(), false))
        }
        (None, Some((None, None, Some(output)))) => output_of(namespace, output).await,
        _ => Err(Problem::invalid("it needs a `value`, or else exactly one source in `valueFrom`")),
    }
}

fn no_key(kind: &str, name: &str, key: &str) -> Problem {
    Problem::not_found(format!("{kind} `{name}` has no key `{key}`"))
}

pub(crate) async fn secret_text(
    namespace: &Namespace,
    KeyRef { name, key }: &KeyRef,
) -> Result<String> {
    let bytes = namespace.get::<Secret>(name).await?.data.and_then(|mut data| data.remove(key));
    decode_text(&bytes.ok_or_else(|| no_key("Secret", name, key))?.0)
        .ok_or_else(|| Problem::invalid(format!("key `{key}` of Secret `{name}` is not text")))
}

async fn output_of(
    namespace: &Namespace,
    OutputRef { workspace: name, output }: &OutputRef,
) -> Result<(Value, bool)> {
    let workspace = namespace.get::<Workspace>(name).await?;
    let status = workspace
        .status
        .as_ref()
        .filter(|it| it.has(Reason::Available, workspace.metadata.generation));
    let seen = status.and_then(|status| status.at_provider.as_ref()).ok_or_else(|| {
        Problem::new(WAITING, format!("waiting for Workspace `{name}` to be ready"))
    })?;
    if let Some(value) = seen.outputs.get(output) {
        return Ok((value.clone(), false));
    }
    if !seen.hidden_outputs.contains(output) {
        return Err(Problem::not_found(format!("Workspace `{name}` has no output `{output}`")));
    }
    let secret = workspace.spec.write_connection_secret_to_ref.as_ref().ok_or_else(|| {
        Problem::invalid(format!("output `{output}` of Workspace `{name}` is sensitive or large"))
            .hint("give that workspace a `writeConnectionSecretToRef`")
    })?;
    let connection = Connection::open(namespace, &workspace, &secret.name).await?;
    let text = connection.text(output).ok_or_else(|| no_key("Secret", &secret.name, output))?;
    let is_json = connection.note::<Vec<String>>().is_some_and(|keys| keys.contains(output));
    Ok((serde_json::from_str(text).ok().filter(|_| is_json).unwrap_or_else(|| text.into()), true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn part_of_a_secret_in_json_is_a_secret() {
        let text = r#"{"logins": [{"password": "hunter22"}]}"#.into();
        let secrets = Secrets::among([&Resolved {
            name: "db".into(),
            text,
            is_json: false,
            is_secret: true,
        }]);
        assert_eq!(secrets.mask("bad hunter22"), "bad (sensitive)");
        assert!(secrets.are_in(&"x:hunter22".into()) && !secrets.are_in(&"password".into()));
    }

    #[test]
    fn secrets_that_overlap_are_masked_whole() {
        let secrets = ["hunter22", "hunter22-prod", "-prod-é-key"].map(String::from);
        let masked = Secrets::Known(secrets.into()).mask("é hunter22-prod-é-key, hunter22");
        assert_eq!(masked, "é (sensitive), (sensitive)");
    }
}
