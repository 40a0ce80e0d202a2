//! Hints for config keys that tfleet does not support.

const ONLY_THE_SERVER: &str = "a repository cannot grant itself anything: only the server's config \
                               gives pools, roles, secrets, variables and hooks";
/// A key that contains one of these words asks for something that only the server can grant.
const GRANTS: [&str; 13] = [
    "pool",
    "role",
    "secret",
    "credential",
    "token",
    "runner",
    "team",
    "variable",
    "env",
    "hook",
    "permission",
    "approv",
    "identity",
];

fn asks_for_a_grant(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    GRANTS.iter().any(|word| key.contains(word))
}

pub(super) fn for_unknown_key(key: &str, known: &[&str]) -> String {
    match asks_for_a_grant(key) {
        true => ONLY_THE_SERVER.into(),
        false => tfleet_files::yaml::list_keys(key, known),
    }
}

pub(super) fn for_atlantis_key(key: &str) -> &'static str {
    match key {
        "plan_requirements" | "apply_requirements" | "import_requirements" => {
            "the server's config says what a repository's plans and applies need"
        }
        "branch" => "every project counts for every base branch that the server's config allows",

        "delete_source_branch_on_merge" => "let your forge delete merged branches",
        "parallel_plan" | "parallel_apply" => {
            "roots run side by side as far as the pool allows; order them with `depends_on`"
        }
        "abort_on_execution_order_fail" => {
            "a root always waits for the affected roots of lower groups"
        }
        "repo_locking" | "repo_locks" => {
            "tfleet keeps its own locks, which a repository cannot turn off"
        }
        "allowed_regexp_prefixes" => "select roots by name, or by `tags` in .tfleet.yaml",
        "silence_pr_comments" => {
            "tfleet's comments and statuses cannot be silenced here; remove the key"
        }
        "policy_check" | "custom_policy_check" | "workflows.*.policy_check" => {
            "only the server's config says how plans are checked"
        }
        "workflows.*.import" => "use an `import` block",
        "workflows.*.state_rm" => "use a `removed` block",
        _ if asks_for_a_grant(key) => ONLY_THE_SERVER,
        _ => "tfleet does not know this key; remove it unless it defines a YAML anchor",
    }
}
