//! Which of the values that are called sensitive are secrets.
//!
//! A sensitive object often has a user's name or a port beside its password. Masking `postgres`
//! and `5432` everywhere would garble the diff, and would hide nothing that the root does not show.

use std::collections::BTreeSet;

use serde_json::Value;

use super::PublicText;
use crate::config::text;

/// Under such a name even a common word is a secret.
pub(super) fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["pass", "pwd", "secret", "token", "key"].iter().any(|word| name.contains(word))
}

/// Who calls a value sensitive.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    /// A variable, a setting or the environment.
    Given,
    /// The engine, which also marks each copy of a member of a sensitive collection.
    Marked,
}

#[derive(Default)]
pub(super) struct Secrets {
    always: BTreeSet<String>,
    /// Of collections. One that is public is no secret.
    members: BTreeSet<String>,
    /// Each is a secret, unless it is a public member too.
    marked: BTreeSet<String>,
    pub(super) public: PublicText,
}

impl Secrets {
    pub(super) fn count(&self) -> usize {
        self.always.len() + self.members.len() + self.marked.len()
    }

    pub(super) fn add(&mut self, value: &Value, source: Source) {
        match (text(value), source) {
            (Some(text), Source::Given) => drop(self.always.insert(text)),
            (Some(text), Source::Marked) => drop(self.marked.insert(text)),
            (None, _) => self.add_member("", value),
        }
    }

    fn add_member(&mut self, name: &str, value: &Value) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.add_member(name, item)),
            Value::Object(members) => members.iter().for_each(|(k, v)| self.add_member(k, v)),
            _ if names_a_secret(name) => self.always.extend(text(value)),
            _ => self.members.extend(text(value)),
        }
    }

    pub(super) fn to_mask(&self) -> impl Iterator<Item = &String> {
        let public = self.public.which_of(&self.members);
        let others = self.members.union(&self.marked).filter(move |it| !public.contains(it));
        self.always.iter().chain(others)
    }
}
