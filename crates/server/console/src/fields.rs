//! Reads the fields of a form or a query string.

use std::fmt::Display;
use std::str::FromStr;

use serde::de::{DeserializeOwned, IntoDeserializer};
use tfleet_api_types::PageQuery;
use tfleet_types::{Digest, Problem, shorten};
use url::form_urlencoded;

pub(crate) const FORM_BYTES: u64 = 256 * 1024;
const ROWS: usize = 50;

/// A field that is left empty counts as absent.
#[derive(Default)]
pub(crate) struct Fields(Vec<(String, String)>);

impl Fields {
    pub(crate) fn of(encoded: &[u8]) -> Self {
        // Browsers send every line break as CRLF.
        let pairs = form_urlencoded::parse(encoded);
        Self(pairs.map(|(name, value)| (name.into_owned(), value.replace("\r\n", "\n"))).collect())
    }

    pub(crate) async fn read(body: axum::body::Body) -> Result<Self, Problem> {
        Ok(Self::of(&tfleet_http::read_body(body, FORM_BYTES).await?))
    }

    pub(crate) fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        self.all(name).find(|value| !value.is_empty())
    }

    pub(crate) fn optional<T: FromStr<Err: Display>>(
        &self,
        name: &str,
    ) -> Result<Option<T>, Problem> {
        let text = self.text(name).map(str::trim).filter(|text| !text.is_empty());
        text.map(|text| text.parse().map_err(|error| invalid(name, error))).transpose()
    }

    pub(crate) fn required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T, Problem> {
        self.optional(name)?.ok_or_else(|| invalid(name, "it is missing"))
    }

    /// Parses a field that has one value on each line.
    pub(crate) fn lines<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Vec<T>, Problem> {
        let lines = self.text(name).unwrap_or_default().lines().map(str::trim);
        lines
            .filter(|it| !it.is_empty())
            .map(|it| it.parse().map_err(|error| invalid(name, error)))
            .collect()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.text(name).is_some()
    }

    /// Parses an enum variant, spelled as in the API.
    pub(crate) fn choice<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Problem> {
        let read = |text: &str| T::deserialize(text.into_deserializer());
        self.text(name)
            .map(read)
            .transpose()
            .map_err(|error: serde::de::value::Error| invalid(name, error))
    }

    /// A hash of all the fields, which identifies a form submission.
    pub(crate) fn digest(&self) -> Digest {
        Digest::of(format!("{:?}", self.0))
    }

    pub(crate) fn page(&self) -> PageQuery {
        PageQuery { after: self.text("after").map(str::to_owned), limit: Some(ROWS) }
    }

    /// The same query again.
    pub(crate) fn again(&self) -> String {
        self.with("after", self.text("after").unwrap_or_default())
    }

    /// A link to the same page, with one field changed.
    pub(crate) fn with(&self, name: &str, value: &str) -> String {
        let others = self.0.iter().filter(|(own, value)| own != name && !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(others)
            .append_pair(name, value)
            .finish();
        format!("?{query}")
    }
}

fn invalid(name: &str, why: impl Display) -> Problem {
    Problem::invalid(shorten(&format!("{name}: {why}"), 500))
}
