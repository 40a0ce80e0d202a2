//! Renders a template's parameters as form fields, and reads the submitted values.

use maud::{Markup, html};
use tfleet_types::{Parameter, Preset, Values};

use crate::fields::Fields;

enum Control {
    Choice,
    Choices,
    Switch,
    Lines,
    Number,
    Paragraph,
    Text,
}

fn control_of(parameter: &Parameter) -> Control {
    match (parameter.kind.as_str(), parameter.form_type.as_str()) {
        (_, "multi-select") => Control::Choices,
        _ if !parameter.options.is_empty() => Control::Choice,
        ("bool", _) => Control::Switch,
        ("number", _) => Control::Number,
        ("list(string)", _) => Control::Lines,
        (_, form)
            if form == "textarea" || !parameter.is_text() || parameter.default.contains('\n') =>
        {
            Control::Paragraph
        }
        _ => Control::Text,
    }
}

fn field_name(parameter: &Parameter) -> String {
    format!("parameter.{}", parameter.name)
}

fn items(json: &str) -> Vec<String> {
    serde_json::from_str(json).unwrap_or_default()
}

fn preset_value<'a>(preset: Option<&'a Preset>, parameter: &Parameter) -> Option<&'a str> {
    preset?.parameters.iter().find(|it| it.name == parameter.name).map(|it| it.value.as_str())
}

/// Returns only the parameters that the user changed. The rest come from the template and the
/// preset, as when a CLI command omits them.
pub(crate) fn given(parameters: &[Parameter], preset: Option<&Preset>, form: &Fields) -> Values {
    let changed = |parameter: &Parameter| {
        let name = field_name(parameter);
        let text = form.text(&name).unwrap_or_default();
        let as_list = |chosen: Vec<&str>| {
            (chosen != items(&parameter.default)).then(|| serde_json::json!(chosen).to_string())
        };
        let value = match control_of(parameter) {
            Control::Choices => as_list(form.all(&name).collect()),
            Control::Lines => {
                as_list(text.lines().map(str::trim).filter(|line| !line.is_empty()).collect())
            }
            _ => (text != parameter.default).then(|| text.to_owned()),
        };
        let is_list = matches!(control_of(parameter), Control::Choices | Control::Lines);
        Some((
            parameter.name.clone(),
            value.or_else(|| (is_list && parameter.required).then(|| "[]".into()))?,
        ))
    };
    parameters.iter().filter(|it| preset_value(preset, it).is_none()).filter_map(changed).collect()
}

pub(crate) fn fields(parameters: &[Parameter], preset: Option<&Preset>, given: &Values) -> Markup {
    let mut parameters: Vec<_> = parameters.iter().collect();
    parameters.sort_by_key(|parameter| parameter.order);
    html! {
        @for parameter in parameters {
            @let fixed = preset_value(preset, parameter);
            @let value = fixed.or(given.get(&parameter.name).map(String::as_str)).unwrap_or(&parameter.default);
            @let title = if parameter.display_name.is_empty() { &parameter.name } else { &parameter.display_name };
            fieldset disabled[fixed.is_some()] {
                legend {
                    (title)
                    @if fixed.is_some() { span.quiet { " set by the preset" } }
                    @else if !parameter.mutable { span.quiet { " cannot be changed later" } }
                }
                (field(parameter, title, value))
                @if !parameter.description.is_empty() { p.quiet { (parameter.description) } }
            }
        }
    }
}

fn field(parameter: &Parameter, title: &str, value: &str) -> Markup {
    let (name, required, rules) =
        (field_name(parameter), parameter.required, &parameter.validation);
    let select = |choices: Vec<(&str, &str)>| {
        html! {
            select name=(name) aria-label=(title) required[required] {
                @if choices.iter().all(|(own, _)| *own != parameter.default) { option value=(parameter.default) { (parameter.default) } }
                @for (own, label) in choices { option value=(own) selected[own == value] { (label) } }
            }
        }
    };
    html! {
        @match control_of(parameter) {
            Control::Choice => (select(parameter.options.iter().map(|it| (&*it.value, &*it.name)).collect())),
            Control::Switch => (select(vec![("true", "Yes"), ("false", "No")])),
            Control::Choices => @for choice in &parameter.options {
                label.check { input type="checkbox" name=(name) value=(choice.value) checked[items(value).contains(&choice.value)]; (choice.name) }
            },
            Control::Lines => textarea name=(name) aria-label=(title) rows="3" placeholder="One to a line" { (items(value).join("\n")) },
            // A browser drops a line break that comes straight after the tag.
            Control::Paragraph => textarea name=(name) aria-label=(title) rows="4" required[required] { "\n" (value) },
            Control::Number => { input type="number" step="any" name=(name) aria-label=(title) value=(value) min=[rules.min] max=[rules.max] required[required]; },
            Control::Text => { input name=(name) aria-label=(title) value=(value) required[required]; },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_changed_values_are_given_and_lists_become_json() {
        let parameter = |name: &str, kind: &str, default: &str| Parameter {
            name: name.into(),
            kind: kind.into(),
            default: default.into(),
            ..Parameter::default()
        };
        let parameters = [
            parameter("same", "list(string)", r#"[ "a", "b" ]"#),
            parameter("list", "list(string)", "[]"),
            parameter("cleared", "string", "text"),
            parameter("size", "number", "1"),
        ];
        let form = Fields::of(b"parameter.same=a%0D%0Ab&parameter.list=%22x%0D%0A+y%0D%0A&parameter.cleared=&parameter.size=1");
        let expected = [("cleared", ""), ("list", r#"["\"x","y"]"#)];
        assert_eq!(
            given(&parameters, None, &form),
            expected.map(|(name, value)| (name.into(), value.into())).into()
        );
    }
}
