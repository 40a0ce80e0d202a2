//! The forms in which programs print a secret.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// The lengths of secrets whose encodings are masked too. A shorter secret's base64 would match by
/// chance. A longer secret is a document, and is matched line by line.
const ENCODED_BYTES: std::ops::RangeInclusive<usize> = 6..=4096;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) fn forms_of(secret: &str) -> Vec<String> {
    // Logs are masked line by line, and a diff shows a string quoted and escaped.
    let quoted = escaped(secret);
    let mut forms: Vec<_> = secret.lines().map(|line| line.trim().to_owned()).collect();
    if ENCODED_BYTES.contains(&secret.len()) {
        // Go's JSON encoder, and so `jsonencode`, escapes HTML's special characters.
        let as_go = quoted.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
        let in_url = utf8_percent_encode(secret, RESERVED).to_string();
        forms.extend([escaped(&quoted), escaped(&as_go), as_go]);
        forms.extend([
            quoted.replace("${", "$${").replace("%{", "%%{"),
            secret.replace('\'', r"'\''"),
            with_backslashes(secret),
        ]);
        forms.extend([
            in_url.replace("%20", "+"),
            in_url,
            hex::encode(secret),
            hex::encode_upper(secret),
        ]);
        for form in base64_forms(secret.as_bytes()) {
            forms.extend([form.replace('+', "-").replace('/', "_"), form]);
        }
    }
    forms.push(quoted);
    forms
}

/// Escapes `text` as `printf %q` does.
fn with_backslashes(text: &str) -> String {
    let is_special = |c: char| " !\"$&'()*,;<>?[\\]^`{|}".contains(c);
    text.chars().flat_map(|c| is_special(c).then_some('\\').into_iter().chain([c])).collect()
}

fn escaped(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    json[1..json.len() - 1].to_owned()
}

/// The secret's base64 alone, and at each of the three offsets within longer text, such as
/// `user:password`. There the end characters depend on the neighbouring bytes, so they are dropped.
fn base64_forms(secret: &[u8]) -> impl Iterator<Item = String> {
    let within = (0..3).map(|offset| {
        let encoded = STANDARD_NO_PAD.encode([&[0; 2][..offset], secret].concat());
        encoded[(offset * 8).div_ceil(6)..(offset + secret.len()) * 8 / 6].to_owned()
    });
    within.chain([STANDARD.encode(secret), STANDARD_NO_PAD.encode(secret)])
}
