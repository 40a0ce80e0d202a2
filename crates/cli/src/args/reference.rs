//! Tests that the manual matches the command line and the config.

use std::path::{Path, PathBuf};

use clap::{Arg, Command, CommandFactory};
use tfleet_config::Config;

use super::Arguments;

fn docs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs")
}

fn row(arg: &Arg) -> String {
    let choices: Vec<_> =
        arg.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
    let mut parts: Vec<_> = arg.get_help().map(ToString::to_string).into_iter().collect();
    if arg.get_action().takes_values() {
        parts.extend((!choices.is_empty()).then(|| format!("[{}]", choices.join(", "))));
        parts.extend(
            arg.get_default_values().iter().map(|it| format!("[default: {}]", it.display())),
        );
    }
    format!(
        "| `{}` | {} |\n",
        arg.to_string().replace('|', r"\|"),
        parts.join(" ").replace('|', r"\|")
    )
}

fn describe(command: &mut Command, page: &mut String) {
    let is_top = command.get_name() == "tfleet";
    if is_top || !command.has_subcommands() {
        let usage = command.render_usage().to_string();
        let is_own =
            |arg: &&Arg| is_top || !["help", "json", "no_color"].contains(&arg.get_id().as_str());
        let is_told =
            |arg: &&Arg| !arg.is_hide_set() && (!arg.is_positional() || arg.get_help().is_some());
        let rows: String =
            command.get_arguments().filter(is_own).filter(is_told).map(row).collect();
        *page += &format!(
            "\n## `{}`\n\n",
            usage.trim_start_matches("Usage: ").replace(" [OPTIONS]", "")
        );
        *page += &format!("{}.\n", command.get_about().unwrap().to_string().trim_end_matches('.'));
        if !rows.is_empty() {
            *page += &format!("\n| Argument | Meaning |\n| --- | --- |\n{rows}");
        }
    }
    for command in
        command.get_subcommands_mut().filter(|it| !it.is_hide_set() && it.get_name() != "help")
    {
        describe(command, page);
    }
}

#[test]
fn reference_is_that_of_the_code() {
    let mut page =
        "# Command line\n\n`make reference` writes this page from the code.\n".to_owned();
    let mut command = Arguments::command();
    command.build();
    describe(&mut command, &mut page);
    let path = docs().join("reference/cli.md");
    if std::env::var_os("TFLEET_WRITE_REFERENCE").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == page,
        "it is out of date; run `make reference`"
    );
}

/// Each table of the config, written as the TOML headers that open it.
const TABLES: [&str; 14] = [
    "",
    "[[pools]]",
    "[[pools]]\n[[pools.warm_schedule]]",
    "[[repositories]]",
    "[[repositories]]\n[repositories.forge]",
    "[[repositories]]\n[repositories.pulls]",
    "[[role_bindings]]",
    "[[hooks]]",
    "[jobs]",
    "[engines]",
    "[[drift]]",
    "[[notifications]]",
    "[oidc]",
    "[audit]",
];

#[test]
fn every_key_of_the_config_is_in_the_reference() {
    let page = std::fs::read_to_string(docs().join("reference/configuration.md")).unwrap();
    let code = page.split('`').skip(1).step_by(2);
    let words: Vec<_> =
        code.flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
    for table in TABLES {
        // Serde's error for an unknown key lists all the valid keys.
        let refusal = toml::from_str::<Config>(&format!("{table}\nunknown = 1")).unwrap_err();
        let keys =
            refusal.message().split_once("expected").unwrap().1.split('`').skip(1).step_by(2);
        let missing: Vec<_> = keys.filter(|key| !words.contains(key)).collect();
        assert_eq!(missing, [""; 0], "{table}");
    }
}

#[test]
fn every_toml_example_in_the_manual_is_a_config() {
    let files = walkdir::WalkDir::new(docs()).into_iter().map(|it| it.unwrap().into_path());
    let mut examples = 0;
    for path in files.filter(|path| path.extension().is_some_and(|it| it == "md")) {
        let page = std::fs::read_to_string(&path).unwrap();
        for block in page.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            toml::from_str::<Config>(block).unwrap_or_else(|error| panic!("{path:?}: {error}"));
            examples += 1;
        }
    }
    assert!(examples >= TABLES.len());
}
