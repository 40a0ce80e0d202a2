//! Commit statuses, held to GitHub's limits on every forge.

use serde_json::{Value, json};
use tfleet_ports::Status;
use tfleet_types::{Digest, split_at_most};

const NAME_BYTES: usize = 255;
const DESCRIPTION_CHARS: usize = 140;
/// GitLab's limit.
const URL_BYTES: usize = 255;

/// The request body that sets a status. All three forges take these fields, but each has its own
/// values for `state`.
pub(crate) fn request(status: &Status, state: &str) -> Value {
    let mut request = json!({
        "state": state,
        "context": name(&status.name),
        "description": description(&status.description),
    });
    if let Some(url) = status.url.as_deref().filter(|url| url.len() <= URL_BYTES) {
        request["target_url"] = url.into();
    }
    request
}

fn name(whole: &str) -> String {
    let plain = plain(whole);
    if plain == whole && plain.len() <= NAME_BYTES {
        return plain;
    }
    let tail = format!("~{}", &Digest::of(whole).as_str()[..12]);
    format!("{}{tail}", split_at_most(&plain, NAME_BYTES - tail.len()).0)
}

fn description(whole: &str) -> String {
    let plain = plain(whole);
    if plain.chars().count() <= DESCRIPTION_CHARS {
        return plain;
    }
    plain.chars().take(DESCRIPTION_CHARS - 1).chain(['…']).collect()
}

/// GitHub refuses characters that take four bytes in UTF-8.
fn plain(text: &str) -> String {
    text.replace(char::is_control, " ").replace(|c: char| c.len_utf8() == 4, "\u{fffd}")
}
