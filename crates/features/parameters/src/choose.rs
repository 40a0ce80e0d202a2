//! Resolves a build's parameter values from the given values, the previous build and the defaults.

use tfleet_types::{Blueprint, GivenValue, Parameter, Preset, Problem, Values, limits};

use crate::value::refuse;
use crate::{Result, check_value, normalize_value, quoted, scope_of};

/// The sources of a build's parameter values.
pub struct Choices<'a> {
    pub given: &'a Values,
    /// Values in `given` override the preset's.
    pub preset: Option<&'a Preset>,
    /// The values of the workspace's last build.
    pub previous: &'a Values,
    /// Whether the previous values were applied. If so, immutable parameters cannot change.
    pub were_applied: bool,
}

impl Choices<'_> {
    /// Every parameter's value, checked.
    pub fn resolve(&self, blueprint: &Blueprint) -> Result<Values> {
        let parameters = &blueprint.parameters;
        if let Some(name) =
            self.given.keys().find(|&name| !parameters.iter().any(|it| it.name == *name))
        {
            let known: Vec<_> =
                parameters.iter().map(|parameter| quoted(&parameter.name)).collect();
            let hint = if known.is_empty() {
                "it has none".into()
            } else {
                format!("it has {}", known.join(", "))
            };
            return Err(Problem::invalid(format!(
                "the template has no parameter {}",
                quoted(name)
            ))
            .hint(hint));
        }
        let mut values = Values::new();
        for parameter in parameters {
            values.insert(parameter.name.clone(), self.value_of(parameter)?);
        }
        limits::check_json("the parameters' values", &values, limits::PARAMETER_VALUES_BYTES)?;

        let scope = scope_of(blueprint, &values);
        for parameter in parameters {
            let value = &values[&parameter.name];
            let is_default = self.chosen(parameter).is_none() && *value == parameter.default;
            if !is_default && !parameter.is_unset(value) {
                check_value(parameter, value, &scope)
                    .map_err(|problem| self.explain(parameter, problem))?;
            }
            self.check_change(parameter, value)?;
        }
        Ok(values)
    }

    /// The values for a stop or a delete, which takes no new values and must not be refused.
    pub fn carry_over(&self, blueprint: &Blueprint) -> Values {
        let value = |it: &Parameter| Some((it.name.clone(), self.value_of(it).ok()?));
        blueprint.parameters.iter().filter_map(value).collect()
    }

    /// The value that this build's request or preset gives the parameter.
    pub fn chosen(&self, parameter: &Parameter) -> Option<&String> {
        let mut in_preset = self.preset.into_iter().flat_map(|preset| &preset.parameters);
        let in_preset = in_preset.find(|it| it.name == parameter.name).map(|it| &it.value);
        self.given.get(&parameter.name).or(in_preset)
    }

    pub fn kept(&self, parameter: &Parameter) -> Option<&String> {
        self.previous.get(&parameter.name).filter(|_| !parameter.ephemeral)
    }

    fn value_of(&self, parameter: &Parameter) -> Result<String> {
        let Parameter { name, default, .. } = parameter;
        match self.chosen(parameter).or_else(|| self.kept(parameter)) {
            Some(text) if parameter.is_unset(text) => Ok(String::new()),
            Some(text) => {
                normalize_value(parameter, text).map_err(|it| self.explain(parameter, it))
            }
            None if parameter.required => {
                Err(Problem::invalid(format!("parameter {} needs a value", quoted(name)))
                    .hint(format!("give it with --param {name}=VALUE")))
            }
            None if parameter.is_unset(default) => Ok(String::new()),
            None => Ok(normalize_value(parameter, default).unwrap_or_else(|_| default.clone())),
        }
    }

    fn explain(&self, parameter: &Parameter, problem: Problem) -> Problem {
        match self.chosen(parameter) {
            Some(_) => problem,
            None => problem.hint(format!(
                "that is the parameter's current value; give another with --param {}=VALUE",
                parameter.name
            )),
        }
    }

    fn check_change(&self, parameter: &Parameter, value: &str) -> Result<()> {
        let Some(before) = self.kept(parameter).filter(|_| self.were_applied) else {
            return Ok(());
        };
        let again = normalize_value(parameter, before).ok().filter(|_| !before.is_empty());
        let before = again.unwrap_or_else(|| before.clone());
        let numbers = before.parse::<f64>().ok().zip(value.parse::<f64>().ok());
        let cause = match (parameter.validation.monotonic.as_str(), numbers) {
            _ if !parameter.mutable && before != value => {
                format!("it is immutable, and is {before:?}")
            }
            ("increasing" | "decreasing", _) if value.is_empty() && !before.is_empty() => {
                format!("it is {before}, and cannot be unset")
            }
            ("increasing", Some((old, new))) if new < old => {
                format!("it is {before}, and can only rise")
            }
            ("decreasing", Some((old, new))) if new > old => {
                format!("it is {before}, and can only fall")
            }
            _ => return Ok(()),
        };
        Err(refuse(parameter, value, &cause))
    }
}

/// Converts `values` to the form that a job receives.
pub fn given_values(
    parameters: &[Parameter],
    values: &Values,
    previous: &Values,
) -> Vec<GivenValue> {
    let given = |parameter: &Parameter| {
        let of = |values: &Values| {
            values.get(&parameter.name).filter(|it| !parameter.is_unset(it)).cloned()
        };
        Some(GivenValue::new(parameter, of(values)?, of(previous)))
    };
    parameters.iter().filter_map(given).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn blueprint() -> Blueprint {
        let options = json!([{"value": "eu"}, {"value": "us"}]);
        let condition =
            json!({"condition": "var.disk <= var.most", "error": "\"at most ${var.most}\""});
        let parameters = json!([
            {"name": "zone", "type": "string", "required": true, "options": options},
            {"name": "disk", "address": "var.disk", "type": "number", "default": "10", "mutable": true,
             "validation": {"min": 0, "monotonic": "increasing", "conditions": [condition]}},
            {"name": "copies", "type": "list(string)", "default": "[]", "mutable": true, "options": options},
            {"name": "ports", "type": "list(number)", "default": "[]", "mutable": true, "options": [{"value": "22"}, {"value": "80"}]},
            {"name": "floor", "type": "number", "defaults_to_null": true, "mutable": true, "validation": {"monotonic": "increasing"}},
            {"name": "pin", "type": "number", "defaults_to_null": true},
            {"name": "wipe", "type": "bool", "default": "false", "mutable": true, "ephemeral": true},
            {"name": "label", "address": "var.label", "type": "string", "defaults_to_null": true, "mutable": true,
             "validation": {"regex": "^(?:[a-z]+)$", "error": "{value} is no word"}},
        ]);
        let variables = json!([{"name": "most", "value": 50}]);
        serde_json::from_value(json!({"parameters": parameters, "variables": variables})).unwrap()
    }

    fn resolve(given: Value, previous: Value) -> std::result::Result<Value, String> {
        let [given, previous] =
            [given, previous].map(|it| serde_json::from_value::<Values>(it).unwrap());
        let choices =
            Choices { given: &given, preset: None, previous: &previous, were_applied: true };
        choices.resolve(&blueprint()).map(|values| json!(values)).map_err(|problem| problem.message)
    }

    #[test]
    fn values_are_kept_in_one_form_and_an_ephemeral_one_for_one_build() {
        let first = resolve(
            json!({"zone": "eu", "disk": "2e1", "copies": "us, eu", "ports": "[ 80 ]", "wipe": "true"}),
            json!({}),
        );
        let mut expected = json!({"zone": "eu", "disk": "20", "copies": r#"["us","eu"]"#, "ports": "[80]",
            "floor": "", "pin": "", "label": "", "wipe": "true"});
        assert_eq!(first, Ok(expected.clone()));
        expected["wipe"] = "false".into();
        assert_eq!(resolve(json!({"zone": "eu", "disk": "20.0"}), first.unwrap()), Ok(expected));
    }

    #[test]
    fn each_refusal_names_the_parameter_and_the_cause() {
        assert_eq!(resolve(json!({}), json!({})), Err("parameter `zone` needs a value".into()));
        for (name, value, cause) in [
            ("size", "1", "has no parameter"),
            ("zone", "asia", "the options are eu, us"),
            ("zone", "us", r#"it is immutable, and is "eu""#),
            ("disk", "many", "it must be a number"),
            ("disk", "NaN", "it must be a number"),
            ("disk", "-1", "the least is 0"),
            ("disk", "19", "it is 20, and can only rise"),
            ("disk", "51", "at most 50"),
            ("copies", "eu,asia", "the options are"),
            ("copies", "[1]", "each item must be a string"),
            ("copies", r#"["eu""#, "a list in JSON"),
            ("wipe", "yes", "true or false"),
            ("label", "A1", "A1 is no word"),
            ("label", "a\0", "NUL"),
            ("label", "a; rm é", "is no word"),
            ("ports", "[22, 23]", "the options are 22, 80"),
            ("floor", "", "cannot be unset"),
            ("pin", "1", r#"it is immutable, and is """#),
        ] {
            let message = resolve(
                json!({name: value}),
                json!({"zone": "eu", "disk": "20", "floor": "5", "pin": ""}),
            )
            .unwrap_err();
            assert!(message.contains(cause) && message.contains(&quoted(name)), "{message}");
        }
    }
}
