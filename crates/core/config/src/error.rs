//! Errors in a config, each with the key that it is about.

use std::ops::Range;

use tfleet_types::{PoolName, Problem};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ConfigError {
    pub message: String,
    pub hint: Option<String>,
    /// The path from the top of the config to the faulty value.
    path: Vec<Step>,
    /// The faulty value's byte range in the file, once the file's text is known.
    pub span: Option<Range<usize>>,
}

#[derive(Debug, Clone, PartialEq)]
enum Step {
    Key(&'static str),
    Index(usize),
    /// The entry of a list that has this `name`.
    Named(String),
}

type Value<'a> = Spanned<DeValue<'a>>;

impl ConfigError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, path: Vec::new(), span: None }
    }

    /// `key` may have dots, as in `jobs.lease`.
    pub fn at(key: &'static str, message: impl Into<String>) -> Self {
        Self { path: key.split('.').map(Step::Key).collect(), ..Self::new(message) }
    }

    pub(crate) fn at_entry(list: &'static str, index: usize, message: String) -> Self {
        Self { path: vec![Step::Key(list), Step::Index(index)], ..Self::new(message) }
    }

    /// Wraps a parser's error. For an unknown key or value, the hint suggests the closest known
    /// one.
    pub(crate) fn of_parser(message: &str, span: Option<Range<usize>>) -> Self {
        let hint = likely_word(message).map(|word| format!("did you mean `{word}`?"));
        Self { hint, span, ..Self::new(message) }
    }

    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Places the error inside entry `index` of `list`, and prefixes the message with `label`.
    #[must_use]
    pub(crate) fn in_entry(self, list: &'static str, index: usize, label: &str) -> Self {
        self.inside([Step::Key(list), Step::Index(index)], label)
    }

    #[must_use]
    pub fn in_pool(self, pool: &PoolName) -> Self {
        self.inside([Step::Key("pools"), Step::Named(pool.to_string())], &format!("pool `{pool}`"))
    }

    fn inside(mut self, entry: [Step; 2], label: &str) -> Self {
        self.path.splice(..0, entry);
        Self { message: format!("{label}: {}", self.message), ..self }
    }

    /// Finds the value at fault in `text`, or else the nearest table around it.
    #[must_use]
    pub fn locate(self, text: &str) -> Self {
        let Ok(top) = DeTable::parse(text) else { return self };
        let top = Spanned::new(0..0, DeValue::Table(top.into_inner()));
        let mut steps = self.path.iter();
        let values = std::iter::successors(Some(&top), |value| descend(value, steps.next()?));
        Self { span: values.skip(1).last().map(Spanned::span), ..self }
    }
}

impl From<Problem> for ConfigError {
    fn from(Problem { message, hint, .. }: Problem) -> Self {
        Self { hint, ..Self::new(message) }
    }
}

fn descend<'a>(from: &'a Value<'a>, step: &Step) -> Option<&'a Value<'a>> {
    match step {
        Step::Key(key) => from.get_ref().get(*key),
        Step::Index(index) => from.get_ref().as_array()?.get(*index),
        Step::Named(name) => from.get_ref().as_array()?.iter().find(|entry| {
            let own = entry.get_ref().get("name").and_then(|it| it.get_ref().as_str());
            own.unwrap_or("default") == name
        }),
    }
}

/// The known word closest to the unknown one. Serde lists both only in its message text.
fn likely_word(message: &str) -> Option<&str> {
    let mut words = message.strip_prefix("unknown ")?.split('`').skip(1).step_by(2);
    let written = words.next()?;
    let alike = words.map(|word| (strsim::jaro(written, word), word));
    alike.filter(|(likeness, _)| *likeness > 0.75).max_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1)
}

#[cfg(test)]
mod tests {
    use crate::Config;

    #[test]
    fn fault_that_only_the_whole_config_shows_still_has_its_line() {
        for (text, line) in [
            ("[[pools]]\nname = 'a'\n[[pools]]\nname = 'b'\nmax = 1\nwarm = 2", 6),
            ("[[pools]]\nname = 'a'\n\n[[pools]]\nname = 'a'", 4),
            ("\u{feff}[[pools]]\r\nwarm = 0\r\nmax = 0", 3),
            ("[jobs]\ntimeout = '1h'\nlease = '0s'", 3),
            ("[[drift]]\nevery = '1h'\n[[drift]]\nevery = '0s'", 4),
            ("\n[[role_bindings]]\nrepository = 'none'\npaths = ['.']", 2),
            ("\n\npublic_url = 'example.com'", 3),
        ] {
            let fault = Config::parse(text).unwrap_err();
            let before = &text[..fault.span.clone().unwrap().start];
            assert_eq!(before.matches('\n').count() + 1, line, "{fault}");
        }
    }

    #[test]
    fn misspelt_key_or_value_gets_the_nearest() {
        for (text, word) in [
            ("[[pools]]\nidle_timout = '1s'", Some("idle_timeout")),
            ("notifications = [{ name = 'a', format = 'slak' }]", Some("slack")),
            ("[jobs]\nzebra = 1", None),
        ] {
            let hint = word.map(|word| format!("did you mean `{word}`?"));
            assert_eq!(Config::parse(text).unwrap_err().hint, hint, "{text}");
        }
    }
}
