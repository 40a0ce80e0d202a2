//! Makes a plan read the outputs that other plans would give.
//!
//! No backend can hold a value that is unknown. So each reference to a data source that reads such a
//! state is rewritten to a local value, which is that data source with the planned outputs merged in.

use std::collections::BTreeMap;
use std::fs;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex_lite::Captures;
use serde_json::Value;
use tfleet_files::{Context, read_json, remove_tree};
use tfleet_releases::Capability;
use tfleet_types::{PlannedOutput, PlannedOutputs, Result, StateAddress};

use super::reads::{REFERENCE, RemoteState, ShownState, TFE_OUTPUTS};
use crate::Root;
use crate::init::backend_state::PLACES;

/// The time is not known until the apply, and so nor is this value or its type.
const UNKNOWN: &str = "jsondecode(timestamp())";
const LOCALS_FILE: &str = "zz_tfleet_preview.tf";

type Outputs = BTreeMap<String, PlannedOutput>;

/// The instances of one data block that read planned outputs.
type Instances<'a> = Vec<(RemoteState, &'a Outputs)>;

/// Planned outputs come from someone else's change, so none of their text is written as HCL.
fn string(text: &str) -> String {
    format!("base64decode(\"{}\")", STANDARD.encode(text))
}

fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

fn object<'a>(members: impl Iterator<Item = (&'a String, String)>) -> String {
    let members: Vec<_> =
        members.map(|(key, value)| format!("({}) = {value}", string(key))).collect();
    format!("{{{}}}", members.join(", "))
}

/// An expression for `value`. A list, set or map keeps its type, which JSON alone would lose.
fn expression(value: &Value, unknown: &Value, kind: &Value) -> String {
    let collection = kind[0].as_str().filter(|it| ["list", "set", "map"].contains(it));
    let literal = match value {
        _ if *unknown == true => return UNKNOWN.into(),
        Value::String(text) => return string(text),
        Value::Array(items) => list(items.iter().enumerate().map(|(at, item)| {
            expression(
                item,
                &unknown[at],
                if collection.is_some() { &kind[1] } else { &kind[1][at] },
            )
        })),
        Value::Object(members) => {
            // An unknown member is only among the marks.
            let keys: std::collections::BTreeSet<_> = members
                .keys()
                .chain(unknown.as_object().into_iter().flat_map(|it| it.keys()))
                .collect();
            object(keys.into_iter().map(|key| {
                (
                    key,
                    expression(
                        &value[key],
                        &unknown[key],
                        if collection.is_some() { &kind[1] } else { &kind[1][key] },
                    ),
                )
            }))
        }
        other => return other.to_string(),
    };
    collection.map_or(literal.clone(), |name| format!("to{name}({literal})"))
}

/// The arguments that tell which state an instance reads, as paths from the instance.
fn place_arguments() -> impl Iterator<Item = Vec<&'static str>> {
    let settings = PLACES.into_iter().chain(["organization", "workspaces", "workspace_dir"]);
    ["backend", "organization", "workspace"]
        .into_iter()
        .map(|it| vec![it])
        .chain(settings.map(|it| vec!["config", it]))
}

/// An expression for the instance `it`, with the planned outputs if it reads one of those states. A
/// module may be called many times, so the arguments tell instances apart, and not their addresses.
fn merged(instances: &Instances<'_>, is_tfe: bool) -> String {
    let place = format!(
        "jsonencode({})",
        list(place_arguments().map(|path| format!("try(it.{}, null)", path.join("."))))
    );
    let attribute = |(name, has_secrets): &(&str, bool)| {
        let case = |(state, outputs): &(RemoteState, &Outputs)| {
            let known = Value::from_iter(
                place_arguments()
                    .map(|path| path.iter().fold(&state.values, |it, key| &it[key]).clone()),
            );
            let kept = outputs
                .iter()
                .filter(|(_, it)| !it.is_removed() && (*has_secrets || !it.sensitive));
            let new =
                object(kept.map(|(name, it)| (name, expression(&it.value, &it.unknown, &it.kind))));
            let changed = list(outputs.keys().map(|name| string(name)));
            format!(
                "{{(jsonencode(jsondecode({}))) = {{changed = {changed}, new = {new}}}}}",
                string(&known.to_string())
            )
        };
        // `try` and `lookup` would make the whole value unknown if a part of it is.
        let cases = Vec::from_iter(instances.iter().map(case)).join(", ");
        let plan = format!("merge({{({place}) = {{changed = [], new = {{}}}}}}, {cases})[{place}]");
        format!(
            "{name} = [for plan in [{plan}] : merge({{for name, value in it.{name} : name => value if !contains(plan.changed, name)}}, plan.new)][0]"
        )
    };
    let attributes: &[_] = if is_tfe {
        &[("values", true), ("nonsensitive_values", false)]
    } else {
        &[("outputs", true)]
    };
    format!("merge(it, {{{}}})", Vec::from_iter(attributes.iter().map(attribute)).join(", "))
}

fn local_name(kind: &str, name: &str) -> String {
    format!("tfleet_preview_{kind}_{name}")
}

fn local((kind, name): &(String, String), instances: &Instances<'_>) -> String {
    let (block, merged) = (format!("data.{kind}.{name}"), merged(instances, kind == TFE_OUTPUTS));
    let value = match instances.first().map(|(state, _)| &state.index) {
        Some(Value::String(_)) => format!("{{for key, it in {block} : key => {merged}}}"),
        Some(Value::Number(_)) => format!("[for it in {block} : {merged}]"),
        _ => format!("[for it in [{block}] : {merged}][0]"),
    };
    format!("locals {{\n  {} = {value}\n}}\n", local_name(kind, name))
}

impl Root {
    /// `address_of` says which state a data source reads.
    pub async fn read_planned_outputs(
        &self,
        upstream: &[PlannedOutputs],
        address_of: impl Fn(&RemoteState) -> Option<StateAddress>,
    ) -> Result<()> {
        let shown = self
            .capture_by_proxy(
                self.command_with(Capability::EarlyVariables, &["show", "-json"]),
                "state.json",
            )
            .await?;
        let (dirs, mut blocks) =
            (self.module_dirs()?, BTreeMap::<_, BTreeMap<_, Instances<'_>>>::new());
        for state in read_json::<ShownState>(&shown)?.remote_states() {
            let planned = address_of(&state)
                .and_then(|address| upstream.iter().find(|it| it.addresses.contains(&address)));
            if let Some((planned, dir)) = planned.zip(dirs.get(&state.module)) {
                let block = (state.kind.clone(), state.name.clone());
                blocks
                    .entry(dir)
                    .or_default()
                    .entry(block)
                    .or_default()
                    .push((state, &planned.outputs));
            }
        }
        for (dir, mut blocks) in blocks {
            let mut used = std::collections::BTreeSet::new();
            let mut rewrite = |found: &Captures<'_>| {
                let block = (found[1].to_owned(), found[2].to_owned());
                match blocks.contains_key(&block) {
                    true => {
                        used.insert(block);
                        format!("local.{}{}", local_name(&found[1], &found[2]), &found[3])
                    }
                    false => found[0].to_owned(),
                }
            };
            let mut files = self.config_texts(dir)?;
            files.iter_mut().for_each(|(_, text)| {
                *text = REFERENCE.replace_all(text, &mut rewrite).into_owned()
            });
            blocks.retain(|block, _| used.contains(block));
            let locals = blocks.iter().map(|(block, instances)| local(block, instances)).collect();
            for (file, text) in
                files.into_iter().chain([(self.dir.join(dir).join(LOCALS_FILE), locals)])
            {
                // The file may be a link to one that other modules share.
                remove_tree(&file)?;
                fs::write(&file, text).doing("write", &file)?;
            }
        }
        Ok(())
    }
}
