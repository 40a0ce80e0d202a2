//! Reads a template's parameters, presets and schedule from its variables and
//! `tfleet-template.yaml`, without Coder's provider.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;
use tfleet_files::read_text;
use tfleet_files::yaml::{FILE_BYTES, List, Source, list_keys};
use tfleet_hcl::{Module, Variable, automatic_values, text};
use tfleet_types::{
    Choice, Condition, GivenValue, Parameter, PrebuildPeriod, Prebuilds, Preset, PresetValue,
    Result, Schedule, Validation, millis, parse_duration,
};

use crate::facts::PREFIX;

pub(crate) const FILE: &str = "tfleet-template.yaml";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    parameters: Option<List<WrittenParameter>>,
    presets: List<WrittenPreset>,
    schedule: Option<WrittenSchedule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenParameter {
    name: Spanned<String>,
    display_name: Option<String>,
    #[serde(default)]
    options: List<Value>,
    mutable: Option<bool>,
    #[serde(default)]
    ephemeral: bool,
    min: Option<i64>,
    max: Option<i64>,
    regex: Option<String>,
    error: Option<String>,
    monotonic: Option<Monotonic>,
    example: Option<Value>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Monotonic {
    Increasing,
    Decreasing,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenPreset {
    name: String,
    description: Option<String>,
    #[serde(default)]
    default: bool,
    parameters: Option<BTreeMap<String, Value>>,
    prebuilds: Option<WrittenPrebuilds>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenPrebuilds {
    instances: u32,
    ttl: Option<Spanned<String>>,
    time_zone: Option<String>,
    #[serde(default)]
    schedule: List<PrebuildPeriod>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenSchedule {
    start_at: Option<String>,
    stop_at: Option<String>,
    time_zone: Option<String>,
    stop_after: Option<Spanned<String>>,
    delete_after: Option<Spanned<String>>,
}

#[derive(Default)]
pub(crate) struct Form {
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) presets: Vec<Preset>,
    pub(crate) schedule: Schedule,
    /// Example values for the import's plans, for parameters that have no default.
    pub(crate) examples: Vec<GivenValue>,
}

/// Formats a parameter's value. Null becomes the empty string, which means unset.
fn as_text(value: &Value) -> String {
    if value.is_null() { String::new() } else { text(value).unwrap_or_else(|| value.to_string()) }
}

impl Form {
    /// `fixed` names the variables that get their values from the push or a variable set.
    pub(crate) fn read(dir: &Path, module: &Module, fixed: &BTreeSet<&str>) -> Result<Self> {
        let path = dir.join(FILE);
        let text = path.exists().then(|| read_text(&path, FILE_BYTES)).transpose()?;
        let source = Source { file: FILE, text: text.unwrap_or_default(), advise: list_keys };
        let (written, in_files) = (source.parse::<Written>()?, automatic_values(dir)?);

        let mut form = Self::default();
        for listed in written.parameters.iter().flat_map(|list| list.iter()) {
            let name = &listed.name.value;
            let refuse = |cause| source.refuse(&listed.name, cause);
            let variable = module
                .variables
                .get(name)
                .ok_or_else(|| refuse("the root has no such variable"))?;
            unfit(name, variable).map_or(Ok(()), |cause| Err(refuse(cause)))?;
            let parameter = refine(of_variable(name, variable, in_files.get(name)), listed);
            form.add(parameter, listed.example.as_ref());
        }
        // In a Coder template only the publisher sets variables, so they are not parameters.
        if written.parameters.is_none() && !module.uses_coder() {
            for (name, variable) in &module.variables {
                let is_set = fixed.contains(name.as_str()) || in_files.contains_key(name);
                if !is_set && unfit(name, variable).is_none() {
                    form.add(of_variable(name, variable, None), None);
                }
            }
        }
        form.presets =
            written.presets.iter().map(|it| preset(it, &source)).collect::<Result<_>>()?;
        if let Some(written) = written.schedule {
            form.schedule = Schedule {
                stop_after_ms: duration(written.stop_after.as_ref(), &source)?,
                delete_after_ms: duration(written.delete_after.as_ref(), &source)?,
                start_at: written.start_at,
                stop_at: written.stop_at,
                time_zone: written.time_zone,
            };
        }
        Ok(form)
    }

    fn add(&mut self, parameter: Parameter, example: Option<&Value>) {
        let made_up = || parameter.required.then(|| example_of(&parameter));
        let example = example.map(as_text).or_else(made_up);
        self.examples.extend(example.map(|value| GivenValue::new(&parameter, value, None)));
        self.parameters.push(parameter);
    }

    pub(crate) fn has_parameter(&self, name: &str) -> bool {
        self.parameters.iter().any(|parameter| parameter.name == name)
    }
}

/// Why a variable cannot be a parameter.
fn unfit(name: &str, variable: &Variable) -> Option<&'static str> {
    if name.starts_with(PREFIX) {
        return Some("tfleet sets that variable");
    }
    variable
        .is_secret()
        .then_some("it is sensitive or ephemeral, and parameter values are not kept secret")
}

fn of_variable(name: &str, variable: &Variable, in_a_file: Option<&Value>) -> Parameter {
    let default = in_a_file.unwrap_or(&variable.default);
    let written =
        variable.kind.as_ref().map(|kind| kind.split_whitespace().collect::<Vec<_>>().join(" "));
    let kind = written.filter(|kind| kind != "any").unwrap_or_else(|| {
        match default {
            Value::Bool(_) => "bool",
            Value::Number(_) => "number",
            Value::Null | Value::String(_) => "string",
            Value::Array(_) | Value::Object(_) => "any",
        }
        .into()
    });
    let conditions = variable.validations.iter().filter_map(|validation| {
        let error = validation.error_message.clone().unwrap_or_default();
        Some(Condition { condition: validation.condition.clone()?, error })
    });
    let required = variable.required && in_a_file.is_none();
    Parameter {
        name: name.to_owned(),
        address: format!("var.{name}"),
        description: variable.description.clone().unwrap_or_default(),
        kind,
        mutable: true,
        default: as_text(default),
        defaults_to_null: default.is_null() && !required,
        required,
        validation: Validation { conditions: conditions.collect(), ..Validation::default() },
        ..Parameter::default()
    }
}

fn refine(parameter: Parameter, written: &WrittenParameter) -> Parameter {
    let choice =
        |value| Choice { name: as_text(value), value: as_text(value), ..Choice::default() };
    Parameter {
        display_name: written.display_name.clone().unwrap_or_default(),
        options: written.options.iter().map(choice).collect(),
        mutable: written.mutable.unwrap_or(true),
        ephemeral: written.ephemeral,
        validation: Validation {
            regex: written.regex.clone().unwrap_or_default(),
            error: written.error.clone().unwrap_or_default(),
            monotonic: match written.monotonic {
                Some(Monotonic::Increasing) => "increasing".into(),
                Some(Monotonic::Decreasing) => "decreasing".into(),
                None => String::new(),
            },
            min: written.min,
            max: written.max,
            ..parameter.validation
        },
        ..parameter
    }
}

fn example_of(Parameter { kind, options, validation, .. }: &Parameter) -> String {
    match (kind.split('(').next().unwrap_or_default(), options.first()) {
        ("list" | "set" | "tuple", _) => "[]".into(),
        (_, Some(option)) => option.value.clone(),
        ("number", _) => validation.min.or(validation.max).unwrap_or(1).to_string(),
        ("bool", _) => "false".into(),
        ("string", _) => "example".into(),
        _ => "{}".into(),
    }
}

fn duration(written: Option<&Spanned<String>>, source: &Source) -> Result<Option<u64>> {
    let read = |it: &Spanned<String>| {
        parse_duration(&it.value).map_err(|cause| source.fault(Some(it.defined), cause.message))
    };
    Ok(written.map(read).transpose()?.map(millis))
}

fn preset(written: &WrittenPreset, source: &Source) -> Result<Preset> {
    let prebuilds = |written: &WrittenPrebuilds| {
        Result::Ok(Prebuilds {
            instances: written.instances,
            ttl: duration(written.ttl.as_ref(), source)?.unwrap_or(0).div_ceil(1000),
            timezone: written.time_zone.clone().unwrap_or_default(),
            schedule: written.schedule.to_vec(),
        })
    };
    let values = written.parameters.iter().flatten();
    Ok(Preset {
        name: written.name.clone(),
        description: written.description.clone().unwrap_or_default(),
        icon: String::new(),
        default: written.default,
        parameters: values
            .map(|(name, it)| PresetValue { name: name.clone(), value: as_text(it) })
            .collect(),
        prebuilds: written.prebuilds.as_ref().map(prebuilds).transpose()?,
    })
}
