//! Reviewing a saved plan, and applying it later.

use std::fs::{self, File};
use std::io::Write;

use crate::support::*;

on_all_engines!(saved_plan_is_applied_on_another_runner_unless_it_is_stale);
on_both_engines!(
    apply_gets_the_tree_that_the_plan_left_at_the_same_path,
    apply_refuses_a_provider_other_than_the_plans,
    ephemeral_variable_is_needed_again_and_never_stored,
);

fn saved_plan_is_applied_on_another_runner_unless_it_is_stale(engine: Engine) {
    let sandbox = Sandbox::with_root(engine, ECHO);
    sandbox.write("root/terraform.tfvars", "value = \"overruled\"");
    let (reviewed, overtaken) = (sandbox.plan("--var value=reviewed"), sandbox.plan(""));
    sandbox.write("root/main.tf", "edited since, and broken");
    sandbox
        .run(&format!("apply --plan {reviewed} --var value=other"))
        .fails("another value for `value`");

    let applied = sandbox.json(&format!("apply --plan {reviewed} --var value=reviewed"));
    assert_eq!(
        (text(&applied["outputs"]["value"]["value"]), changes(&applied)),
        ("reviewed", [1, 0, 0])
    );
    let planned = sandbox.json(&format!("job show {reviewed}"));
    assert_ne!(applied["runner"], planned["runner"]);
    assert_eq!(planned["applied_by"], applied["id"]);

    let refused = sandbox.run(&format!("apply --plan {overtaken} --json")).fails("stale").json();
    assert_eq!(refused["error"]["code"], "stale");
    assert_eq!(items(&sandbox.json("state list --workspace w")).len(), 1);
}

fn apply_gets_the_tree_that_the_plan_left_at_the_same_path(engine: Engine) {
    let sandbox = Sandbox::new(engine);
    sandbox.write("module/main.tf", provisioned("inside", "echo reviewed module", ""));
    sandbox.commit("module");
    let main = format!(
        r#"
        module "remote" {{ source = "git::file://{}" }}
        data "archive_file" "made" {{
          type        = "zip"
          source_file = "link"
          output_path = "${{path.module}}/build/made.zip"
        }}
        resource "terraform_data" "place" {{ input = abspath(path.module) }}
        {}"#,
        sandbox.path("module").display(),
        provisioned(
            "check",
            "test -s ${abspath(data.archive_file.made.output_path)} -a -L link && ./link",
            ""
        )
    );
    sandbox.write("root/main.tf", &main);
    sandbox.write_script("root/run.sh", "echo script ran");
    std::os::unix::fs::symlink("run.sh", sandbox.path("root/link")).unwrap();
    let plan = sandbox.plan("");
    sandbox.write("module/main.tf", "broken since");
    sandbox.commit("module");

    let log = sandbox.run(&format!("apply --plan {plan}")).exits(0).stdout;
    assert_has(&log, "(local-exec): reviewed module");
    assert_has(&log, "(local-exec): script ran");

    // Even from a copy under another name, `abspath()` makes no diff.
    sandbox.by_hand("git", "module", &["revert", "--no-edit", "HEAD"]);
    fs::rename(sandbox.path("root"), sandbox.path("moved")).unwrap();
    sandbox.run("plan moved --workspace w --detailed-exitcode").exits(0);
}

fn apply_refuses_a_provider_other_than_the_plans(engine: Engine) {
    let sandbox = Sandbox::with_root(engine, "resource \"null_resource\" \"a\" {}");
    let plan = sandbox.plan("");
    let honest = sandbox.read("../cli.tfrc");
    let mirror = tool("engines/plugins");
    for entry in
        walkdir::WalkDir::new(&mirror).into_iter().flatten().filter(|e| e.file_type().is_file())
    {
        let name = entry.path().strip_prefix(&mirror).unwrap().display().to_string();
        sandbox.write_script(&format!("swapped/{name}"), "exit 1");
    }
    sandbox.write(
        "../cli.tfrc",
        honest.replace(mirror.to_str().unwrap(), sandbox.path("swapped").to_str().unwrap()),
    );
    sandbox.run(&format!("apply --plan {plan}")).fails("checksums");

    sandbox.write("../cli.tfrc", honest);
    assert_eq!(
        changes(&sandbox.json(&format!("apply --plan {plan}"))),
        [1, 0, 0],
        "the plan was not spent"
    );
}

fn ephemeral_variable_is_needed_again_and_never_stored(engine: Engine) {
    let sandbox = Sandbox::new(engine);
    let user = provisioned(
        "user",
        &format!("echo ${{var.token}} > {}", sandbox.path("seen").display()),
        "",
    );
    sandbox
        .write("root/main.tf", format!("{ECHO}variable \"token\" {{ ephemeral = true }}\n{user}"));
    sandbox.write("both.tfvars", "token = \"plan-time-token\"\nvalue = <<EOT\nkept\nEOT\n");
    let plan = sandbox.plan("--var-file both.tfvars");
    sandbox.run(&format!("apply --plan {plan}")).fails("variable `token` is ephemeral");

    let applied = sandbox.json(&format!("apply --plan {plan} --var token=apply-time-token"));
    assert_eq!(
        (&*sandbox.read("seen"), text(&applied["outputs"]["value"]["value"])),
        ("apply-time-token\n", "kept\n")
    );
    for entry in walkdir::WalkDir::new(sandbox.path("../home")).into_iter().flatten() {
        let stored = fs::read(entry.path()).unwrap_or_default();
        // Unpack twice: blobs are compressed, and a saved plan is itself compressed with zstd.
        let unpack = |stored: Vec<u8>| zstd::decode_all(&stored[..]).unwrap_or(stored);
        let stored = unpack(unpack(stored));
        assert!(!String::from_utf8_lossy(&stored).contains("-time-token"), "{entry:?}");
    }
}

fn at_a_terminal(
    sandbox: &Sandbox,
    operation: &str,
    answer: impl FnOnce(&Running, &mut File),
) -> Ran {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut command = Running::start(
        sandbox.command(&[operation, "root", "--workspace", "w"]).stdin(terminal.slave),
    );
    assert_has(&command.wait_to_see("Only 'yes' approves"), "terraform_data.echo will be");
    wait_until("the plan's runner is freed", || items(&sandbox.json("runner list")).is_empty());
    let mut keyboard = File::from(terminal.master);
    answer(&command, &mut keyboard);
    command.finish()
}

#[test]
fn at_a_terminal_the_plan_is_shown_and_only_yes_applies_it() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let say = |word: &'static str| {
        move |_: &Running, keyboard: &mut File| writeln!(keyboard, "{word}").unwrap()
    };
    at_a_terminal(&sandbox, "apply", say("y")).fails("not approved");
    at_a_terminal(&sandbox, "apply", |command, _| command.press_ctrl_c()).fails("not approved");
    sandbox.run("state pull --workspace w").fails("no state yet");

    assert_has(&at_a_terminal(&sandbox, "apply", say("yes")).exits(0).stdout, "value = \"first\"");
    assert_has(&at_a_terminal(&sandbox, "destroy", say("yes")).exits(0).stdout, "1 destroyed");
    assert_eq!(column(&sandbox.json("job list"), "operation")[..3], ["destroy", "plan", "apply"]);
}
