//! Dependencies between crates point the way that `docs/architecture.md` says.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use toml::Table;

/// Any crate may use these.
const SHARED: [&str; 2] = ["core/types", "core/config"];

/// What else a crate may use. Both sides are prefixes of a crate's folder below `crates/`, and a
/// crate gets every row that matches it.
const ALLOWED: [(&str, &[&str]); 18] = [
    ("core/", &["core/"]),
    ("engine/", &["engine/"]),
    ("adapters/", &["core/ports", "core/api-types", "engine/process"]),
    ("adapters/aws-ec2", &["adapters/aws"]),
    ("adapters/s3", &["adapters/local"]),
    ("features/", &["core/"]),
    ("features/templates", &["features/parameters"]),
    ("features/drift", &["features/templates", "features/notifications"]),
    ("features/declarations", &["features/templates"]),
    ("features/pulls", &["features/dependencies"]),
    ("features/registry", &["features/cloud"]),
    ("server/", &["core/", "adapters/", "features/", "server/"]),
    // It checks the HCL that a form gives a variable.
    ("server/console", &["engine/hcl"]),
    // It gives sandboxes the engine's files and providers, and a one-shot command its client.
    ("server/embedded", &["engine/cache", "engine/files", "engine/releases", "client"]),
    ("client", &["core/api-types"]),
    ("migrate", &["core/api-types", "core/ports", "client"]),
    ("kube", &["core/api-types", "client", "adapters/static-libc"]),
    (
        "runner-agent",
        &["core/api-types", "client", "engine/", "features/parameters", "adapters/static-libc"],
    ),
];

/// These put the layers together, and may use any of them.
const PROGRAMS: [&str; 3] = ["cli", "external-runner", "lambdas"];

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)).unwrap()
}

fn manifest(dir: &str) -> Table {
    read(&format!("{dir}/Cargo.toml")).parse().unwrap()
}

/// Each crate of the product with those that it depends on, all by their folders.
fn dependencies() -> BTreeMap<String, Vec<String>> {
    let workspace = manifest(".");
    let known = workspace["workspace"]["dependencies"].as_table().unwrap();
    let path_of = |name: &String| known[name].get("path")?.as_str();
    let folder = |path: &str| path.trim_start_matches("crates/").to_owned();
    let paths = known.keys().filter_map(path_of).chain(["crates/cli", "crates/kube", "lambdas"]);
    let of_crate = |path| {
        let manifest = manifest(path);
        let names = manifest.get("dependencies").into_iter().flat_map(|it| it.as_table().unwrap());
        (folder(path), names.filter_map(|(name, _)| path_of(name)).map(folder).collect())
    };
    paths.filter(|path| !path.starts_with("tests/")).map(of_crate).collect()
}

fn may_use(user: &str, used: &str) -> bool {
    let rows = ALLOWED.iter().filter(|(users, _)| user.starts_with(users));
    PROGRAMS.contains(&user)
        || SHARED.contains(&used)
        || rows.flat_map(|(_, allowed)| *allowed).any(|prefix| used.starts_with(prefix))
}

#[test]
fn each_crate_uses_only_what_its_layer_may() {
    let mut forbidden = Vec::new();
    for (user, used) in dependencies() {
        let used = used.iter().filter(|used| !may_use(&user, used));
        forbidden.extend(used.map(|used| format!("{user} uses {used}")));
    }
    assert_eq!(forbidden, [""; 0]);
}

#[test]
fn only_the_lambda_program_builds_the_aws_sdk() {
    let mut users = dependencies();
    users.retain(|_, used| used.iter().any(|it| it.starts_with("adapters/aws")));
    assert_eq!(users.keys().collect::<Vec<_>>(), ["adapters/aws-ec2", "lambdas"]);
}

#[test]
fn architecture_lists_every_crate() {
    let page = read("docs/architecture.md");
    let mut missing = dependencies();
    missing.retain(|folder, _| !page.contains(&format!("| `{folder}` |")));
    assert_eq!(missing.keys().collect::<Vec<_>>(), [""; 0]);
}
