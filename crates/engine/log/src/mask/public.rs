//! Collects the text that a root's files show in clear, which masking would not protect.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;
use tfleet_hcl::{Body, Module, documents_in, local_source, text};

use super::secrets::names_a_secret;
use super::{SHORTEST, finder_of};

/// The names and values in a root and its local modules, except the sensitive ones.
#[derive(Default)]
pub struct PublicText {
    text: String,
    /// The string and number literals that are the whole value of a resource's argument.
    arguments: BTreeSet<String>,
}

impl PublicText {
    /// `values` holds the values of the variables that are not secret.
    pub fn of(root: &Path, module: &Module, values: &[(String, Value)]) -> Self {
        let mut public = Self::default();
        values.iter().for_each(|(name, value)| public.add(name, value));
        // Ask `module`: an override file or a variable set may have made a variable secret.
        let is_secret = |name| module.variables.get(&name).is_some_and(|it| it.is_secret());
        let (mut pending, mut seen) = (vec![root.to_owned()], BTreeSet::new());
        while let Some(dir) = pending.pop() {
            if !dir.canonicalize().is_ok_and(|dir| seen.insert(dir)) {
                continue;
            }
            for mut file in documents_in(&dir) {
                let sources = file.body.blocks("module").filter_map(|it| it.body.text("source"));
                pending.extend(sources.filter_map(|it| local_source(&it)).map(|it| dir.join(it)));
                file.body.blocks.retain(|block| match block.kind.as_str() {
                    "variable" => !is_secret(block.labels.concat()),
                    // The `terraform` block holds the backend's settings.
                    kind => kind != "terraform",
                });
                public.add_body(&file.body);
                let arguments = file.body.blocks("resource").flat_map(|it| &it.body.attributes);
                let arguments = arguments.filter(|(name, _)| !names_a_secret(name));
                public.arguments.extend(arguments.filter_map(|(_, it)| text(&it.value)));
            }
        }
        public
    }

    fn add_body(&mut self, body: &Body) {
        if body.flag("sensitive") || body.flag("ephemeral") {
            return;
        }
        body.attributes.iter().for_each(|(name, attribute)| self.add(name, &attribute.value));
        for block in &body.blocks {
            block.labels.iter().for_each(|label| self.push(label));
            self.add_body(&block.body);
        }
    }

    fn add(&mut self, name: &str, value: &Value) {
        self.push(name);
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.add(name, item)),
            Value::Object(members) => members.iter().for_each(|(k, v)| self.add(k, v)),
            // An expression that is not constant is represented by its source text.
            Value::String(source) if source.contains("sensitive(") => {}
            _ if names_a_secret(name) => {}
            _ => self.push(&text(value).unwrap_or_default()),
        }
    }

    fn push(&mut self, text: &str) {
        self.text.extend([text, "\0"]);
    }

    pub(super) fn is_argument(&self, text: &str) -> bool {
        self.arguments.contains(text)
    }

    pub(super) fn has(&self, text: &str) -> bool {
        self.text.match_indices(text).any(|(at, _)| self.shows(at, text))
    }

    /// Returns the `texts` that appear in the public text, searching in one pass.
    pub(super) fn which_of<'a>(&self, texts: &'a BTreeSet<String>) -> BTreeSet<&'a String> {
        let may_fit = |text: &&String| (SHORTEST..self.text.len()).contains(&text.len());
        let texts: Vec<_> = texts.iter().filter(may_fit).collect();
        let Some(finder) = finder_of(texts.iter().copied()) else { return BTreeSet::new() };
        let found = finder.find_overlapping_iter(&self.text);
        let found = found.map(|it| (it.start(), texts[it.pattern().as_usize()]));
        found.filter(|(at, text)| self.shows(*at, text)).map(|(_, text)| text).collect()
    }

    /// Whether a match counts. A PIN that happens to occur within an account number does not.
    fn shows(&self, at: usize, text: &str) -> bool {
        let is_digit = |c: char| c.is_ascii_digit();
        let is_within = self.text[..at].ends_with(is_digit)
            || self.text[at + text.len()..].starts_with(is_digit);
        !(is_within && text.chars().all(is_digit))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tfleet_types::EngineKind;

    use super::*;
    use crate::mask::{Masks, Source};

    const ROOT: &str = r#"
        # The old one was in-a-comment.
        variable "db" {
          sensitive = true
          default   = { a = "in-its-default" }
        }
        module "m" { source = "./m" }
        locals {
          name     = "production-${lower("postgres")}"
          account  = 123456789012
          wrapped  = { a = sensitive("in-a-call"), port = 5432 }
          password = "in-a-password"
        }
        resource "database" "d" { user = "an-argument" }
        output "o" {
          sensitive = true
          value     = "in-an-output"
        }
    "#;

    fn masks() -> Masks {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir(dir.path().join("m")).unwrap();
        let child = r#"{"locals": {"a": "in-a-module"}, "module": {"up": {"source": "../"}}}"#;
        for (name, text) in [("main.tf", ROOT), ("m/main.tf.json", child)] {
            std::fs::write(dir.path().join(name), text).unwrap();
        }
        let module = Module::load_root(dir.path(), EngineKind::Terraform).unwrap();
        let mut masks = Masks::default();
        masks.exempt(PublicText::of(dir.path(), &module, &[("v".into(), json!("in-a-flag"))]));
        masks
    }

    #[test]
    fn member_is_masked_unless_the_root_shows_it_in_clear() {
        let public = ["prod", "postgres", "5432", "in-a-module", "in-a-flag"];
        let secret = [
            "in-a-comment",
            "in-its-default",
            "in-a-call",
            "in-a-password",
            "in-an-output",
            "3456",
        ];
        let mut masks = masks();
        masks.add([&json!({"a": public, "b": secret})], Source::Given);
        masks.add([&json!("postgres")], Source::Marked);
        assert_eq!(public.map(|text| masks.apply(text)), public);
        assert_eq!(secret.map(|text| masks.apply(text)), ["***"; 6]);
    }

    #[test]
    fn member_that_the_engine_marks_is_public_only_as_a_resources_argument() {
        let (mut masks, members) = (masks(), ["an-argument", "in-a-flag", "in-a-module"]);
        masks.add([&json!(members)], Source::Marked);
        assert_eq!(members.map(|text| masks.apply(text)), ["an-argument", "***", "***"]);
    }

    #[test]
    fn public_word_is_masked_as_a_password_and_as_a_whole_value() {
        for (value, source) in [
            (json!({"user": "postgres", "dbPassword": "postgres"}), Source::Given),
            (json!("postgres"), Source::Given),
            (json!("postgres"), Source::Marked),
        ] {
            let mut masks = masks();
            masks.add([&value], source);
            assert_eq!(masks.apply("postgres"), "***", "{value}");
        }
    }

    #[test]
    fn address_loses_only_a_secret_key_that_the_root_does_not_show() {
        let mut masks = masks();
        masks.add([&json!("prod"), &json!("hunter\"2")], Source::Given);
        assert_eq!(
            masks.apply_to_keys(r#"module.prod["prod"].a.b["\"]hunter\"2"] will"#),
            r#"module.prod["prod"].a.b["\"]***"] will"#
        );
    }
}
