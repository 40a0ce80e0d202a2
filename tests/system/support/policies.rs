//! The corpus of policies, and conftest, whose verdicts tfleet must match.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::{Sandbox, items, text, tool};

/// The path of each of the corpus's policies, without its extension.
pub(crate) fn corpus_policies() -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(tfleet_test_corpus::dir("policies/aws"))
        .min_depth(2)
        .sort_by_file_name();
    let paths = files.into_iter().map(|it| it.unwrap().into_path());
    paths.filter_map(|it| Some(it.to_str()?.strip_suffix(".test.rego")?.into())).collect()
}

/// The plans in a policy's mock.
pub(crate) fn mock_plans(policy: &std::path::Path) -> Vec<Value> {
    fn plans_in(value: &Value) -> Vec<Value> {
        match value.get("resource_changes") {
            Some(_) => vec![value.clone()],
            None => value
                .as_object()
                .into_iter()
                .flat_map(|it| it.values())
                .flat_map(plans_in)
                .collect(),
        }
    }
    let mock = std::fs::read_to_string(policy.with_extension("mock.json"));
    mock.map(|json| plans_in(&json.parse().unwrap())).unwrap_or_default()
}

/// The messages of the failures and warnings of one file, in conftest's JSON.
pub(crate) fn conftest_messages(results: &Value, file: &str) -> BTreeSet<String> {
    let own = items(results).iter().filter(|it| it["filename"] == file);
    let all =
        own.flat_map(|it| [&it["failures"], &it["warnings"]]).filter_map(Value::as_array).flatten();
    all.map(|it| text(&it["msg"]).to_owned()).collect()
}

impl Sandbox {
    /// Links the corpus's libraries, and `files`, into `dir`.
    pub(crate) fn link_policies(&self, dir: &str, files: impl IntoIterator<Item = PathBuf>) {
        let libraries = ["common.utils.rego", "aws/aws.utils.rego"]
            .map(|it| tfleet_test_corpus::dir("policies").join(it));
        std::fs::create_dir_all(self.path(dir)).unwrap();
        for file in files.into_iter().chain(libraries).filter(|it| it.exists()) {
            std::os::unix::fs::symlink(&file, self.path(dir).join(file.file_name().unwrap()))
                .unwrap();
        }
    }

    pub(crate) fn conftest(&self, line: &str) -> Command {
        let line = format!("{line} --rego-version v0 --output json");
        self.program(tool("policy/bin/conftest"), &Vec::from_iter(line.split(' ')))
    }
}
