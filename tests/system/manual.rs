//! Checks that the manual matches the program.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::support::*;

/// Text that marks a command as needing something that tests lack. Its flags are still checked.
const OUT_OF_REACH: [&str; 13] = [
    "tfleet approve",
    "tfleet key retire",
    "age --server",
    "tfleet migrate hcp",
    "example.com:",
    "https://tfleet.example.com",
    "tfleet serve",
    "127.0.0.1:7480",
    "../../../examples",
    "live/prod",
    "--show plan.json",
    "tfleet workspace recover",
    "--kind ssh-key",
];

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn pages() -> Vec<PathBuf> {
    let docs = WalkDir::new(project("docs"))
        .sort_by_file_name()
        .into_iter()
        .map(|it| it.unwrap().into_path());
    docs.filter(|path| path.extension().is_some_and(|it| it == "md"))
        .chain([project("README.md")])
        .collect()
}

/// The `tfleet` commands in a page's shell blocks.
fn commands_in(page: &str) -> Vec<String> {
    let blocks = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    calls_in(&blocks.collect::<String>())
}

fn calls_in(script: &str) -> Vec<String> {
    let script = script.replace("\\\n", "");
    let lines = script.lines().map(|line| line.split(" #").next().unwrap().trim());
    lines
        .filter(|line| line.starts_with("tfleet ") || line.starts_with("TFLEET_HOME="))
        .map(str::to_owned)
        .collect()
}

/// A checkout, and a server with the setup that the manual's pages assume.
fn readers_machine() -> (Sandbox, Server) {
    let mut sandbox = Sandbox::new(TERRAFORM);
    sandbox.install("tfleet", env!("CARGO_BIN_EXE_tfleet").as_ref());
    let copy = [project("examples"), sandbox.path("")].map(|path| path.display().to_string());
    Running::start(&mut sandbox.program(on_path("cp"), &["-R", &copy[0], &copy[1]]))
        .finish()
        .exits(0);
    for name in ["read", "write", "read-only", "registry"] {
        sandbox.write(&format!("{name}.token"), "a-long-secret\n");
    }
    sandbox.write("envs/prod/main.tf", ECHO);
    sandbox.commit("");
    let more = "[[pools]]\nname = 'datacenter'\nprovider = 'external'\nteams = ['ops']\ntags = { site = 'dc' }\n\
        [[repositories]]\nname = 'infra'\nurl = '/nowhere'";
    let server = sandbox.serve(&(sandbox.pool(Isolation::Process, "") + more));
    sandbox.json("apply envs/prod --workspace billing --auto-approve");
    sandbox.json("plan envs/prod --workspace billing --var value=next");
    (sandbox, server)
}

fn run_as_a_reader(sandbox: &Sandbox, command: &str) {
    let first = |line| text(&sandbox.json(line)[0]["id"]).to_owned();
    let mut line = command.replace("/new/home", "new-home").replace("\"$JOB\"", "JOB");
    line = line.replace("/tmp/", "").replace("$RUNNER_TEMP/", "");
    for (placeholder, list) in [("JOB", "job list"), ("TOKEN_ID", "token list --team web")] {
        if line.contains(placeholder) {
            line = line.replace(placeholder, &first(list));
        }
    }
    if OUT_OF_REACH.iter().any(|part| line.contains(part)) {
        line = format!("{} --help", line.split(['&', '<']).next().unwrap());
    } else if ["tfleet apply examples", "tfleet workspace delete"]
        .iter()
        .any(|it| line.starts_with(it))
    {
        // Tests have no terminal for the approval prompt.
        line += " --auto-approve";
    }
    let ran = Running::start(&mut sandbox.program(on_path("sh"), &["-c", &line])).finish();
    assert_eq!(ran.code, Some(0), "{command}\n{}", ran.all());
}

#[test]
fn commands_of_each_page_run_in_their_order() {
    let recipes =
        ["github-actions", "gitlab-ci"].map(|name| project(&format!("examples/ci/{name}.yml")));
    let recipes = recipes.map(|path| calls_in(&fs::read_to_string(path).unwrap()));
    let pages = pages().into_iter().map(|path| commands_in(&fs::read_to_string(path).unwrap()));
    let scripts: Vec<_> = pages.chain(recipes).filter(|commands| !commands.is_empty()).collect();
    assert!(scripts.len() > 15, "{scripts:?}");
    for commands in scripts {
        let (sandbox, _server) = readers_machine();
        if commands.iter().any(|command| command.contains("--version 3")) {
            for value in ["b", "c"] {
                sandbox.json(&format!(
                    "apply envs/prod --workspace billing --auto-approve --var value={value}"
                ));
            }
            sandbox.write(
                "edited.tfstate",
                sandbox.run("state pull --workspace billing").exits(0).stdout,
            );
        }
        commands.iter().for_each(|command| run_as_a_reader(&sandbox, command));
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |line: &str| {
        let words = line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|it| it.starts_with('#') && anchor(it) == heading)
            };
            assert!(
                target.exists() && (heading.is_empty() || has_heading()),
                "{link} in {}",
                page.display()
            );
        }
    }
}

#[test]
fn api_reference_is_that_of_the_code() {
    let mut sandbox = Sandbox::without_engine();
    let document = sandbox.serve("").get("openapi.json");
    let mut page = "# Routes\n\n`make reference` writes this page from the code. `GET /api/v1/openapi.json` has each \
        route's fields,\nand [the API](../guides/api.md) what they have in common.\n\n| Route | Does |\n| --- | --- |\n"
        .to_owned();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let said =
                ["summary", "description"].map(|part| operation[part].as_str().unwrap_or_default());
            assert!(!said[0].is_empty(), "{method} {path} has no summary");
            page += &format!(
                "| `{} {path}` | {} |\n",
                method.to_uppercase(),
                said.join(" ").trim().replace('\n', " ")
            );
        }
    }
    let path = project("docs/reference/api.md");
    if std::env::var_os("TFLEET_WRITE_REFERENCE").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "it is out of date; run `make reference`");
}

#[test]
fn release_archive_runs_its_example_outside_the_checkout() {
    let sandbox = Sandbox::new(TOFU);
    let script = "tar -xzf \"$(\"$0\" \"$1\" out)\" --strip-components=1 && cd out && sha256sum --check ./*.sha256";
    let packer = project("scripts/archive.sh").display().to_string();
    let mut pack =
        sandbox.program(on_path("sh"), &["-c", script, &packer, env!("CARGO_BIN_EXE_tfleet")]);
    Running::start(pack.env("PATH", std::env::var_os("PATH").unwrap())).finish().exits(0);

    let mut apply =
        sandbox.program(sandbox.path("bin/tfleet"), &["apply", "examples/hello", "--auto-approve"]);
    assert_has(&Running::start(&mut apply).finish().exits(0).stdout, "Hello, world!");
    assert_has(&sandbox.read("share/man/man1/tfleet.1"), "tfleet\\-doctor");
    assert_has(&sandbox.read("share/zsh/site-functions/_tfleet"), "#compdef tfleet");
}
