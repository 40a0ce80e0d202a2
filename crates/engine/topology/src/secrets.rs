//! Hides the values that Coder treats as secret, whether or not the engine marked them.

use serde_json::Value;
use tfleet_log::Log;
use tfleet_types::{Component, Problem, Result, Topology, quoted};

/// Fields that are not masked, since the engines allow no sensitive value in a name.
const NAMES: [&str; 4] = ["address", "type", "name", "module_path"];

/// A shorter secret, such as a namespace `coder`, occurs in other text by chance.
const MIN_SECRET_BYTES: usize = 9;

/// Removes secrets from `resources`, so that anyone who may read the job's log may see them.
pub fn redact(resources: &mut [Component], log: &Log) -> Result<()> {
    for resource in resources.iter_mut() {
        for item in resource.metadata.iter_mut().filter(|item| item.sensitive) {
            log.hide(&std::mem::take(&mut item.value).into());
        }
        for token in resource.agents.iter_mut().filter_map(|agent| agent.token.take()) {
            log.hide(&token.into());
        }
    }
    // A script, a URL or a variable may have been made from any secret.
    let failed = |error: serde_json::Error| Problem::failed(error.to_string());
    for resource in
        resources.iter_mut().filter(|it| !it.agents.is_empty() || !it.metadata.is_empty())
    {
        let mut json = serde_json::to_value(&*resource).map_err(failed)?;
        for (_, value) in json
            .as_object_mut()
            .into_iter()
            .flatten()
            .filter(|(key, _)| !NAMES.contains(&key.as_str()))
        {
            mask(value, log);
        }
        *resource = serde_json::from_value(json).map_err(failed)?;
    }
    Ok(())
}

/// Refuses parameters and presets that hold a secret. Users must see their real values in order to
/// choose, so masking is not possible.
pub fn check_choices(Topology { parameters, presets, .. }: &Topology, log: &Log) -> Result<()> {
    let of_parameters = parameters.iter().flat_map(|it| {
        let values = it.options.iter().map(|option| &option.value).chain([&it.default]);
        values.map(move |value| ("parameter", &it.name, value))
    });
    let of_presets = presets
        .iter()
        .flat_map(|it| it.parameters.iter().map(move |set| ("preset", &it.name, &set.value)));
    let holds_secret = |text: &String| text.len() >= log.clean(text).len() + MIN_SECRET_BYTES;
    match of_parameters.chain(of_presets).find(|(.., value)| holds_secret(value)) {
        Some((kind, name, _)) => Err(Problem::invalid(format!(
            "{kind} {} holds a secret",
            quoted(name)
        ))
        .hint(
            "the whole team sees its values; use the sensitive variable itself where it is needed",
        )),
        None => Ok(()),
    }
}

fn mask(value: &mut Value, log: &Log) {
    match value {
        Value::String(text) => *text = log.clean(text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask(item, log)),
        Value::Object(members) => members.values_mut().for_each(|member| mask(member, log)),
        _ => {}
    }
}
