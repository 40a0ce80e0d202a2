//! Secret text, and the values to mask in logs.

use std::collections::BTreeSet;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::Digest;

/// Text that is serialized in requests, but hidden from `Debug` and therefore from logs.
#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(from = "String")]
#[schema(value_type = String)]
pub struct Secret(SecretString);

impl Secret {
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self.expose())
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl PartialEq for Secret {
    // Comparing hashes tells a timing attack nothing about the text.
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.expose())
    }
}

/// The hashes of the strings and numbers in a state that contain a secret. They let a job tell the
/// server what its log masks without sending any secret.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct MaskedValues(BTreeSet<Digest>);

impl MaskedValues {
    pub fn find(state: &str, holds_secret: impl Fn(&str) -> bool) -> Self {
        Self(json_texts(state).filter(|text| holds_secret(text)).map(Digest::of).collect())
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn contains(&self, text: &str) -> bool {
        self.0.contains(&Digest::of(text))
    }
}

/// Every key, string and number in `json`, at any depth. Numbers stay as text, because the engines
/// allow more digits than Rust's number types.
pub fn json_texts(mut json: &str) -> impl Iterator<Item = String> {
    std::iter::from_fn(move || {
        let rest = &json[json.find(|c: char| matches!(c, '"' | '-' | '0'..='9'))?..];
        let mut tokens = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>();
        let token = tokens.next()?.ok()?.get();
        json = &rest[token.len()..];
        let string = token.starts_with('"').then(|| serde_json::from_str(token).ok());
        Some(string.flatten().unwrap_or_else(|| token.to_owned()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_are_decoded_and_numbers_stay_as_written() {
        let json = r#"{"k": ["a\"\u003c1", true, null, -1e999], "n":12345678901234567890123}"#;
        assert_eq!(
            json_texts(json).collect::<Vec<_>>(),
            ["k", "a\"<1", "-1e999", "n", "12345678901234567890123"]
        );
    }
}
