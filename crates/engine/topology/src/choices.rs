//! Reads the template-wide settings: parameters, presets and external auth.

use std::collections::{BTreeMap, HashSet};

use tfleet_types::{
    Choice, ExternalAuth, Parameter, PrebuildPeriod, Prebuilds, Preset, PresetValue, Problem,
    Result, Validation, list_first_few, quoted,
};

use crate::instances::{Attributes, Instance, Instances};

const FORM_TYPES: [&str; 11] = [
    "",
    "error",
    "radio",
    "dropdown",
    "input",
    "textarea",
    "slider",
    "checkbox",
    "switch",
    "tag-select",
    "multi-select",
];

fn check_unique<'a>(what: &str, mut names: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|&name| !seen.insert(name)) {
        Some(name) => Err(Problem::invalid(format!("duplicate {what} name {}", quoted(name)))),
        None => Ok(()),
    }
}

pub fn check_parameters(parameters: &[Parameter]) -> Result<()> {
    check_unique("parameter", parameters.iter().map(|parameter| &parameter.name))?;
    match parameters.iter().find(|it| !FORM_TYPES.contains(&it.form_type.as_str())) {
        Some(Parameter { name, form_type, .. }) => Err(Problem::invalid(format!(
            "parameter {} has the unknown form_type {}",
            quoted(name),
            quoted(form_type)
        ))),
        None => Ok(()),
    }
}

pub fn check_presets(presets: &[Preset]) -> Result<()> {
    check_unique("preset", presets.iter().map(|preset| &preset.name))?;
    let defaults: Vec<_> =
        presets.iter().filter(|it| it.default).map(|it| quoted(&it.name)).collect();
    match list_first_few(&defaults).filter(|_| defaults.len() > 1) {
        Some(names) => {
            Err(Problem::invalid(format!("more than one preset is the default: {names}")))
        }
        None => Ok(()),
    }
}

pub(crate) fn parameters(instances: &Instances<'_>) -> Result<Vec<Parameter>> {
    let parameters: Vec<_> = instances.in_walk_order("coder_parameter").map(parameter).collect();
    check_parameters(&parameters).map(|()| parameters)
}

fn parameter(instance: &Instance<'_>) -> Parameter {
    let values = instance.values();
    let options = values.blocks("option").map(|option| Choice {
        name: option.text("name"),
        description: option.text("description"),
        value: option.text("value"),
        icon: option.text("icon"),
    });
    Parameter {
        name: values.text("name"),
        address: instance.address.clone(),
        display_name: values.text("display_name"),
        description: values.text("description"),
        kind: values.text("type"),
        form_type: values.text("form_type"),
        icon: values.text("icon"),
        mutable: values.flag("mutable"),
        ephemeral: values.flag("ephemeral"),
        order: values.number("order"),
        default: values.text("default"),
        defaults_to_null: false,
        required: !values.flag("optional"),
        options: options.collect(),
        validation: match values.blocks("validation").collect::<Vec<_>>()[..] {
            [only] => validation(only),
            _ => Validation::default(),
        },
    }
}

fn validation(block: Attributes<'_>) -> Validation {
    let (min, max) = (block.number("min"), block.number("max"));
    let (has_min, has_max) = match block.0.get("min_disabled") {
        Some(_) => (!block.flag("min_disabled"), !block.flag("max_disabled")),
        // Old versions of Coder's provider could not tell a bound of zero from no bound.
        None => [(min, max) != (0, 0); 2].into(),
    };
    Validation {
        regex: block.text("regex"),
        error: block.text("error"),
        monotonic: block.text("monotonic"),
        min: has_min.then_some(min),
        max: has_max.then_some(max),
        conditions: Vec::new(),
    }
}

pub(crate) fn presets(instances: &Instances<'_>) -> Result<Vec<Preset>> {
    let preset = |instance: &Instance<'_>| {
        let values = instance.values();
        let pairs = values.map("parameters").into_iter();
        Preset {
            name: values.text("name"),
            description: values.text("description"),
            icon: values.text("icon"),
            default: values.flag("default"),
            parameters: pairs.map(|(name, value)| PresetValue { name, value }).collect(),
            prebuilds: values.blocks("prebuilds").next().map(prebuilds),
        }
    };
    let presets: Vec<_> = instances.in_walk_order("coder_workspace_preset").map(preset).collect();
    check_presets(&presets).map(|()| presets)
}

fn prebuilds(block: Attributes<'_>) -> Prebuilds {
    let instances = |block: Attributes<'_>| block.count("instances").try_into().unwrap_or(u32::MAX);
    let scheduling = block.blocks("scheduling").next();
    let periods = scheduling.into_iter().flat_map(|it| it.blocks("schedule"));
    Prebuilds {
        instances: instances(block),
        ttl: block.blocks("expiration_policy").next().map_or(0, |policy| policy.count("ttl")),
        timezone: scheduling.map(|it| it.text("timezone")).unwrap_or_default(),
        schedule: periods
            .map(|it| PrebuildPeriod { cron: it.text("cron"), instances: instances(it) })
            .collect(),
    }
}

/// A warning for each preset that sets an unknown parameter.
pub fn unknown_parameter_warnings(presets: &[Preset], parameters: &[Parameter]) -> Vec<String> {
    let known: HashSet<_> = parameters.iter().map(|parameter| &parameter.name).collect();
    let warning = |preset: &Preset| {
        let unknown = preset.parameters.iter().filter(|it| !known.contains(&it.name));
        let names = list_first_few(unknown.map(|it| quoted(&it.name)))?;
        Some(format!("preset {} sets unknown parameters: {names}", quoted(&preset.name)))
    };
    presets.iter().filter_map(warning).collect()
}

pub(crate) fn external_auth(instances: &Instances<'_>) -> Vec<ExternalAuth> {
    let all = instances.of_type("coder_git_auth").chain(instances.of_type("coder_external_auth"));
    let by_id: BTreeMap<_, _> =
        all.map(|it| (it.values().text("id"), it.values().flag("optional"))).collect();
    by_id.into_iter().map(|(id, optional)| ExternalAuth { id, optional }).collect()
}
