//! Finds mistakes in a template that no plan shows, before its users run into them.

use tfleet_types::{Blueprint, Calendar, Parameter, Preset, Problem, Tags, Values, limits};

use crate::{Choices, Result, Scope, add_tags, check_value, normalize_value, quoted, scope_of};

pub fn check_blueprint(blueprint: &Blueprint) -> Result<()> {
    let Blueprint { parameters, presets, .. } = blueprint;
    limits::check_count("parameters", parameters.len(), limits::PARAMETERS)?;
    limits::check_count("presets", presets.len(), limits::PRESETS)?;
    blueprint.schedule.check()?;
    parameters.iter().try_for_each(check_parameter)?;
    let mut prebuilds = 0usize;
    for preset in presets {
        let named = |problem: Problem| {
            Problem::invalid(format!("preset {}: {}", quoted(&preset.name), problem.message))
        };
        prebuilds =
            prebuilds.saturating_add(check_preset(preset, blueprint).map_err(named)? as usize);
    }
    limits::check_count("prebuilt workspaces", prebuilds, limits::PREBUILDS)?;

    // Check tags only if all parameters have defaults: a made-up value could fail a valid
    // expression.
    if parameters.iter().all(|parameter| !parameter.required) {
        let defaults = parameters.iter().map(|it| (it.name.clone(), it.default.clone())).collect();
        add_tags(&mut Tags::new(), &blueprint.tags, &scope_of(blueprint, &defaults))?;
    }
    Ok(())
}

fn check_parameter(parameter: &Parameter) -> Result<()> {
    limits::check("a parameter's name", parameter.name.len() as u64, 100)?;
    let fault = if parameter.name.is_empty() || parameter.name.contains('=') {
        "needs a name without `=`"
    } else if parameter.ephemeral && (parameter.required || !parameter.mutable) {
        "is ephemeral, so it must be mutable and have a default"
    } else if parameter.is_variable()
        && regex_lite::Regex::new(&parameter.validation.regex).is_err()
    {
        "has a `regex` that cannot be read"
    } else if parameter.is_variable() && !parameter.default.is_empty() {
        return check_value(
            parameter,
            &normalize_value(parameter, &parameter.default)?,
            &Scope::default(),
        );
    } else {
        return Ok(());
    };
    Err(Problem::invalid(format!("parameter {} {fault}", quoted(&parameter.name))))
}

/// Returns the most prebuilt workspaces that the preset can ask for.
fn check_preset(preset: &Preset, blueprint: &Blueprint) -> Result<u32> {
    if !(1..=100).contains(&preset.name.len()) {
        return Err(Problem::invalid("its name must have 1 to 100 bytes"));
    }
    let none = Values::new();
    let choices =
        Choices { given: &none, preset: Some(preset), previous: &none, were_applied: false };
    for parameter in &blueprint.parameters {
        if let Some(text) = choices.chosen(parameter).filter(|text| !parameter.is_unset(text)) {
            check_value(parameter, &normalize_value(parameter, text)?, &Scope::default())?;
        }
    }
    let Some(prebuilds) = &preset.prebuilds else { return Ok(0) };
    for period in &prebuilds.schedule {
        Calendar::of_period(&period.cron, &prebuilds.timezone)?;
    }
    let most = prebuilds.schedule.iter().map(|it| it.instances).fold(prebuilds.instances, u32::max);
    if most > 0 {
        // A prebuild has no user to ask, so the preset and defaults must supply every value.
        choices.resolve(blueprint)?;
    }
    Ok(most)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn preset_may_unset_only_what_defaults_to_null() {
        let check = |parameter| {
            let preset = json!({"name": "bare", "parameters": [{"name": "size", "value": ""}]});
            let blueprint = json!({"parameters": [parameter], "presets": [preset]});
            check_blueprint(&serde_json::from_value(blueprint).unwrap())
        };
        check(json!({"name": "size", "type": "number", "defaults_to_null": true})).unwrap();
        let refusal = check(json!({"name": "size", "type": "number", "default": "1"})).unwrap_err();
        assert!(refusal.message.contains("it must be a number"), "{refusal}");
    }
}
