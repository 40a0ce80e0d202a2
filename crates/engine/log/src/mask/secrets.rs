//! Decides which sensitive values to mask.
//!
//! A sensitive object often has a user name or a port beside its password. Masking `postgres` and
//! `5432` everywhere would garble the diff, and would hide nothing that the root does not show.

use std::collections::BTreeSet;

use serde_json::Value;
use tfleet_hcl::text;

use super::PublicText;

/// Whether `name` suggests a secret. A value under such a name is masked even if it
/// is a common word.
pub(super) fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["pass", "pwd", "secret", "token", "key"].iter().any(|word| name.contains(word))
}

/// What declared a value to be sensitive.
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
    given_members: BTreeSet<String>,
    marked_members: BTreeSet<String>,
    marked_whole: BTreeSet<String>,
    pub(super) public: PublicText,
}

impl Secrets {
    pub(super) fn count(&self) -> usize {
        let all = [&self.always, &self.given_members, &self.marked_members, &self.marked_whole];
        all.iter().map(|texts| texts.len()).sum()
    }

    pub(super) fn add(&mut self, value: &Value, source: Source) {
        match (text(value), source) {
            (Some(text), Source::Given) => drop(self.always.insert(text)),
            (Some(text), Source::Marked) => drop(self.marked_whole.insert(text)),
            (None, _) => self.add_member("", value, source),
        }
    }

    fn add_member(&mut self, name: &str, value: &Value, source: Source) {
        match (value, source) {
            (Value::Array(items), _) => {
                items.iter().for_each(|it| self.add_member(name, it, source))
            }
            (Value::Object(members), _) => {
                members.iter().for_each(|(name, it)| self.add_member(name, it, source))
            }
            _ if names_a_secret(name) => self.always.extend(text(value)),
            (_, Source::Given) => self.given_members.extend(text(value)),
            (_, Source::Marked) => self.marked_members.extend(text(value)),
        }
    }

    pub(super) fn to_mask(&self) -> impl Iterator<Item = &String> {
        let public = self.public.which_of(&self.given_members);
        // A marked collection may be built from public text, as in `sensitive(var.x)`. So a member
        // counts as public only if the root also passes it to a resource in clear.
        let marked = self.marked_members.iter().filter(|it| !self.public.is_argument(it));
        let others = self.given_members.iter().chain(&self.marked_whole).chain(marked);
        self.always.iter().chain(others.filter(move |it| !public.contains(it)))
    }
}
