//! Renders a template's parameters as form fields, and reads the submitted values.

use maud::{Markup, html};
use serde_json::Value;
use tfleet_types::{Parameter, Preset, Values};

use crate::fields::Fields;
use crate::form::Form;

enum Control {
    Choice,
    Choices,
    Switch,
    Lines,
    Number,
    Paragraph,
    Text,
}

fn is_list(parameter: &Parameter) -> bool {
    parameter.kind.starts_with("list(") || parameter.kind.starts_with("set(")
}

fn control_of(parameter: &Parameter) -> Control {
    match (parameter.kind.as_str(), parameter.form_type.as_str()) {
        (_, "multi-select") => Control::Choices,
        _ if is_list(parameter)
            && parameter.options.iter().any(|it| !it.value.starts_with('[')) =>
        {
            Control::Choices
        }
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
    let text = |item: Value| item.as_str().map_or_else(|| item.to_string(), str::to_owned);
    serde_json::from_str::<Vec<_>>(json).unwrap_or_default().into_iter().map(text).collect()
}

/// The value in a submitted form, if the form had the field.
fn entered(parameter: &Parameter, form: &Fields) -> Option<String> {
    let name = field_name(parameter);
    let first = form.all(&name).next()?;
    let chosen: Vec<_> = match control_of(parameter) {
        Control::Choices => form.all(&name).collect(),
        Control::Lines => first.lines().map(str::trim).collect(),
        _ => return Some(first.to_owned()),
    };
    let item = |text: &str| match parameter.kind.ends_with("(string)") {
        true => Value::from(text),
        false => text.parse().unwrap_or_else(|_| text.into()),
    };
    Some(Value::from_iter(chosen.into_iter().filter(|it| !it.is_empty()).map(item)).to_string())
}

pub(crate) struct Parameters<'a> {
    pub(crate) all: &'a [Parameter],
    pub(crate) preset: Option<&'a Preset>,
    /// The workspace's values, if it exists.
    pub(crate) current: &'a Values,
}

impl Parameters<'_> {
    fn kept(&self, parameter: &Parameter) -> Option<&String> {
        self.current.get(&parameter.name).filter(|_| !parameter.ephemeral)
    }

    /// A value that the user cannot change, and why.
    fn fixed(&self, parameter: &Parameter) -> Option<(&str, &'static str)> {
        let of_preset = self
            .preset
            .into_iter()
            .flat_map(|it| &it.parameters)
            .find(|it| it.name == parameter.name);
        let immutable = self.kept(parameter).filter(|_| !parameter.mutable);
        of_preset
            .map(|it| (&*it.value, "set by the preset"))
            .or(immutable.map(|it| (&**it, "cannot be changed")))
    }

    /// Returns only the parameters that the user changed. The rest come from the workspace, the
    /// template and the preset, as when a CLI command omits them.
    pub(crate) fn given(&self, form: &Fields) -> Values {
        let changed = |parameter: &Parameter| {
            let (value, kept) = (entered(parameter, form)?, self.kept(parameter));
            let initial = kept.unwrap_or(&parameter.default);
            let is_changed = match control_of(parameter) {
                Control::Choices | Control::Lines => {
                    items(&value) != items(initial) || parameter.required && kept.is_none()
                }
                _ => value != initial.replace("\r\n", "\n"),
            };
            is_changed.then(|| (parameter.name.clone(), value))
        };
        self.all.iter().filter(|it| self.fixed(it).is_none()).filter_map(changed).collect()
    }

    pub(crate) fn fields(&self, form: &Form<'_>) -> Markup {
        let mut parameters = Vec::from_iter(self.all);
        parameters.sort_by_key(|parameter| parameter.order);
        html! {
            @for parameter in parameters {
                @let (fixed, typed) = (self.fixed(parameter), form.entered().and_then(|it| entered(parameter, it)));
                @let value = fixed.map_or(typed.as_ref().or(self.kept(parameter)).unwrap_or(&parameter.default).as_str(), |it| it.0);
                @let title = if parameter.display_name.is_empty() { &parameter.name } else { &parameter.display_name };
                @let named = format!("parameter `{}`", parameter.name);
                fieldset disabled[fixed.is_some()] {
                    legend {
                        (title)
                        @if let Some((_, why)) = fixed { " " span.quiet { (why) } }
                        @else if !parameter.mutable { span.quiet { " cannot be changed later" } }
                    }
                    (field(parameter, title, value))
                    @if let Some(fault) = form.fault(|message| message.starts_with(&named).then_some(message)) { (fault) }
                    @if !parameter.description.is_empty() { p.quiet { (parameter.description) } }
                }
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
                @if choices.iter().all(|(own, _)| *own != value) { option value=(value) { (value) } }
                @for (own, label) in choices { option value=(own) selected[own == value] { (label) } }
            }
        }
    };
    html! {
        @match control_of(parameter) {
            Control::Choice => (select(parameter.options.iter().map(|it| (&*it.value, &*it.name)).collect())),
            Control::Switch => (select(vec![("true", "Yes"), ("false", "No")])),
            Control::Choices => {
                // A browser sends nothing for checkboxes that are all clear.
                input type="hidden" name=(name) value="";
                @for choice in &parameter.options {
                    label.check { input type="checkbox" name=(name) value=(choice.value) checked[items(value).contains(&choice.value)]; (choice.name) }
                }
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
            Parameters { all: &parameters, preset: None, current: &Values::new() }.given(&form),
            expected.map(|(name, value)| (name.into(), value.into())).into()
        );
    }
}
