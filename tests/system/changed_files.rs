//! The files that an apply writes and removes beside its root.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::*;

const APPLY: &str = "apply root --workspace w --auto-approve";

fn local_file(name: &str, path: &str, content: &str) -> String {
    format!("resource local_file {name} {{\nfilename = \"{path}\"\ncontent = \"{content}\"\n}}\n")
}

impl Sandbox {
    fn mode(&self, name: &str) -> u32 {
        fs::metadata(self.path(name)).unwrap().permissions().mode() & 0o7777
    }

    /// The names in a directory, with spaces between them.
    fn names_in(&self, dir: &str) -> String {
        let entries = fs::read_dir(self.path(dir)).unwrap();
        let mut names: Vec<_> = entries.map(|it| it.unwrap().file_name()).collect();
        names.sort();
        names.join(" ".as_ref()).into_string().unwrap()
    }

    #[track_caller]
    fn assert_no_changes(&self) {
        self.run("plan root --workspace w --detailed-exitcode").exits(0);
    }
}

#[test]
fn files_are_written_updated_and_removed_as_by_hand_whatever_ignores_them() {
    let main = r#"variable value { default = "first" }
        module child { source = "../child" }
        resource local_sensitive_file key {
          filename             = "${path.module}/keys/key"
          content              = var.value
          directory_permission = "0700"
          file_permission      = "0600"
        }
        resource local_file far {
          filename = base64decode("Li4vYnVpbGQvZmFy") # ../build/far, where no packer can see it
          content  = var.value
        }"#;
    let sandbox = Sandbox::with_root(TERRAFORM, main);
    sandbox.write("child/main.tf", local_file("note", "${path.module}/note é", "of the child"));
    sandbox.write(".gitignore", "build/\n");
    sandbox.write(".terraformignore", "root/keys/\n");
    sandbox.commit("");
    sandbox.configure("[[hooks]]\nname = 'own'\nwhen = 'after_plan'\nrun = 'touch of-a-hook'");

    assert_has(&sandbox.run(APPLY).exits(0).stderr, "Wrote root/keys/key");
    let read = || ["root/keys/key", "build/far", "child/note é"].map(|name| sandbox.read(name));
    assert_eq!(read(), ["first", "first", "of the child"]);
    assert_eq!([sandbox.mode("root/keys"), sandbox.mode("root/keys/key")], [0o700, 0o600]);
    assert_eq!(sandbox.names_in("root"), "keys main.tf");
    sandbox.assert_no_changes();

    sandbox.apply("--var value=second");
    assert_eq!(read(), ["second", "second", "of the child"]);

    let destroyed = sandbox.run("destroy root --workspace w --auto-approve --var value=second");
    assert_has(&destroyed.exits(0).stderr, "Removed build/far");
    assert_eq!(
        ["root/keys", "build", "child"].map(|dir| sandbox.names_in(dir)),
        ["", "", "main.tf"]
    );
}

#[test]
fn reviewed_plan_brings_its_files_and_its_applys_from_a_sandbox_to_the_planned_directory() {
    let main = r#"variable value { default = "first" }
        module child { source = "../child" }
        data archive_file zip {
          type        = "zip"
          source_file = "main.tf"
          output_path = "made.zip"
        }"#;
    let mut sandbox = Sandbox::with_root(TOFU, &(local_file("it", "it", "${var.value}") + main));
    sandbox.write("child/main.tf", local_file("note", "${path.module}/note", "of the child"));
    let _server = sandbox.serve(&sandbox.pool(Isolation::Sandbox, ""));

    let plan = sandbox.plan("");
    assert_eq!(sandbox.names_in("root"), "main.tf");
    let mut elsewhere = sandbox.command(&["apply", "--plan", &plan]);
    Running::start(elsewhere.current_dir(sandbox.path("../user"))).finish().exits(0);
    assert_eq!(sandbox.names_in("root"), "it made.zip main.tf");
    assert_eq!(sandbox.read("child/note"), "of the child");

    // With no record of having written the file, the command compares with what the plan was given.
    fs::remove_dir_all(sandbox.path("../home/written-files")).unwrap();
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut asking = sandbox.command(&["apply", "root", "--workspace", "w", "--var", "value=next"]);
    let (mut asking, mut keyboard) =
        (Running::start(asking.stdin(terminal.slave)), File::from(terminal.master));
    asking.wait_to_see("Only 'yes' approves");
    writeln!(keyboard, "yes").unwrap();
    let applied = asking.finish().exits(0);
    assert_eq!(sandbox.read("root/it"), "next");
    assert!(!applied.stderr.contains("made.zip"), "{}", applied.stderr);
}

#[test]
fn canceled_apply_brings_back_what_it_may_and_names_the_rest() {
    let sandbox = Sandbox::new(TERRAFORM);
    let script = "for f in plain edited appeared swapped/f linked/f ../above .terraform/f; \
                  do echo job >$f; done; mkdir .git; echo job >.git/config; \
                  perl -e 'unlink qw(edited-too gone)'";
    let wait = provisioned("wait", &sandbox.gate(), "depends_on = [terraform_data.write]");
    let empty = "resource null_resource so_that_init_has_work {}\n";
    sandbox.write("root/main.tf", provisioned("write", script, "") + &wait + empty);
    for name in ["root/edited", "root/edited-too", "root/gone", "root/swapped/old", "other/old"] {
        sandbox.write(name, "old");
    }
    symlink("../other", sandbox.path("root/linked")).unwrap();

    let running = sandbox.start(&format!("{APPLY} --json"));
    sandbox.wait_at_gate();
    let users = ["root/edited", "root/edited-too", "root/appeared"];
    users.iter().for_each(|name| sandbox.write(name, "user"));
    fs::rename(sandbox.path("root/swapped"), sandbox.path("moved")).unwrap();
    symlink("../moved", sandbox.path("root/swapped")).unwrap();
    running.press_ctrl_c();
    let ran = running.finish().fails("was canceled");

    assert_eq!(sandbox.read("root/plain"), "job\n");
    assert_eq!(users.map(|name| sandbox.read(name)), ["user"; 3]);
    assert_eq!(sandbox.names_in("root"), "appeared edited edited-too linked main.tf plain swapped");
    assert_eq!(
        ["", "moved", "other"].map(|it| sandbox.names_in(it)),
        ["moved other root", "old", "old"]
    );
    for warning in [
        "root/edited was not written: it was changed here since the upload",
        "root/edited-too was not removed: it was changed here since the upload",
        "root/appeared was not written: another file of that name is here",
        "root/swapped/f was not written: its path passes through a symbolic link",
        "root/.git/config was not written: no job may change .git",
        "root/.terraform/f was not written: no job may change .terraform",
        "other/f was not written: it lies outside",
        "above was not written: it lies outside",
    ] {
        assert_has(&ran.stderr, warning);
    }
    let job = text(&ran.json()["id"]).to_owned();
    assert_has(&ran.stderr, &format!("tfleet job files {job} PATH"));
    assert_eq!(sandbox.run(&format!("job files {job} root/edited")).exits(0).stdout, "job\n");
}

#[test]
fn units_files_land_where_terragrunt_copies_them_from_and_its_originals_stay() {
    let sandbox = Sandbox::new(TOFU);
    sandbox.install("terragrunt", &tool("terragrunt/bin/terragrunt"));
    let unit = r#"generate "more" {
          path      = "more.tf"
          if_exists = "overwrite"
          contents  = "variable value { default = 1 }"
        }
        terraform {
          source = "../module"
          after_hook "tell" {
            commands = ["apply"]
            execute  = ["sh", "-c", "touch in-the-cache ${get_terragrunt_dir()}/of-a-hook"]
          }
        }"#;
    sandbox.write("root/terragrunt.hcl", unit);
    sandbox.write("root/original", "the user's");
    sandbox.write("module/part", "the module's");
    let spoil = provisioned("spoil", "echo job >original; echo job >part", "");
    sandbox.write("module/main.tf", local_file("it", "${path.module}/it", "${var.value}") + &spoil);

    sandbox.apply("");
    assert_eq!(sandbox.names_in("root"), "it of-a-hook original terragrunt.hcl");
    let read = ["root/it", "root/original", "module/part"].map(|name| sandbox.read(name));
    assert_eq!(read, ["1", "the user's", "the module's"]);
    sandbox.assert_no_changes();

    sandbox.run(&format!("apply --plan {}", sandbox.plan("--var value=2"))).exits(0);
    assert_eq!(sandbox.read("root/it"), "2");
    sandbox.run("destroy root --workspace w --auto-approve --var value=2").exits(0);
    assert_eq!(sandbox.names_in("root"), "of-a-hook original terragrunt.hcl");
}

#[test]
fn failed_apply_from_git_keeps_its_files_for_appliers_and_reading_them_is_audited() {
    let fail = provisioned("fail", "exit 1", "depends_on = [local_file.it]");
    let mut sandbox = Sandbox::with_root(TERRAFORM, &(local_file("it", "out/it", "made") + &fail));
    sandbox.commit("");
    let _server = sandbox.serve(&sandbox.pool(Isolation::Process, ""));
    let ran = sandbox.run(&format!("{APPLY} --json --git {}", sandbox.path("").display())).exits(1);
    let job = text(&ran.json()["id"]).to_owned();
    assert_has(&ran.stderr, &format!("tfleet job files {job}"));
    assert_eq!(sandbox.names_in("root"), "main.tf");

    let listed = sandbox.json(&format!("job files {job}"));
    assert_eq!(column(&listed, "path"), ["root/out/it"]);
    assert_eq!(listed[0]["now"]["size"], 4);
    sandbox.run(&format!("job files {job} root/main.tf")).fails("wrote no file");
    sandbox.run(&format!("job files {job} --into new")).exits(0);
    assert_eq!(sandbox.read("new/root/out/it"), "made");
    sandbox.write("root/out/it", "mine");
    sandbox.run(&format!("job files {job} --into .")).fails("another file of that name");
    assert_eq!(sandbox.read("root/out/it"), "mine");

    let reads = sandbox.json("audit --deed read_state");
    assert_eq!(json!(column(&reads, "job")), json!([job, job, job, job]));
    let planner = sandbox.json("token create ann --role planner");
    sandbox.set("TFLEET_TOKEN", text(&planner["token"]));
    sandbox.run(&format!("job files {job}")).fails("planner role may not");
}
