//! Outputs, with their real values ready to copy.

use std::collections::BTreeMap;

use maud::{Markup, html};
use tfleet_types::{Output, Problem, shorten};

use crate::fields::Fields;
use crate::widgets;

const LISTED_BYTES: usize = 1000;

/// A string as it is, and any other value as JSON.
fn text_of(output: &Output) -> Option<String> {
    let json = output.value.as_ref()?.get();
    Some(serde_json::from_str(json).unwrap_or_else(|_| widgets::readable(json)))
}

/// The text is in JSON, because HTML would change its line breaks.
pub(crate) fn copy_button(name: &str, text: &str) -> Markup {
    html! { button.small hidden data-copy=(serde_json::Value::from(text).to_string()) aria-label={ "Copy " (name) } { "Copy" } }
}

/// `?output=NAME` on the same page leads to a value that is long, or that the visitor `may_reveal`.
pub(crate) fn table(
    query: &Fields,
    outputs: &BTreeMap<String, Output>,
    may_reveal: bool,
) -> Markup {
    widgets::table(&["Output", "Value", ""], outputs, "There are no outputs.", |(name, output)| {
        let whole = |label| html! { a href=(query.with("output", name)) { (label) } };
        html! {
            td { code { (name) } }
            @match text_of(output) {
                _ if output.sensitive => { td.quiet { "(sensitive)" } td { @if may_reveal { (whole("Reveal")) } } },
                None => { td.quiet { "(null, or not yet known)" } td {} },
                Some(text) => {
                    td { code.value { (shorten(&text, LISTED_BYTES)) } }
                    td { @if text.len() > LISTED_BYTES { (whole("Show all")) } @else { (copy_button(name, &text)) } }
                },
            }
        }
    })
}

pub(crate) fn whole(outputs: &BTreeMap<String, Output>, name: &str) -> Result<Markup, Problem> {
    let text = outputs.get(name).and_then(text_of);
    let text =
        text.ok_or_else(|| Problem::not_found("there is no such output, or its value is hidden"))?;
    Ok(html! {
        .title { h2 { "Output " code { (name) } } .actions { (copy_button(name, &text)) } }
        .card { code #output .value { (text) } }
    })
}
