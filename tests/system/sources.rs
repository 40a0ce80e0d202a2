//! What reaches the runner from a local directory or a git repository.

use serde_json::json;

use crate::support::*;

#[test]
fn affected_lists_roots_from_any_directory_and_warns_of_a_removed_one() {
    let sandbox = Sandbox::without_engine();
    sandbox.run("affected --base main").fails("git repository");
    for root in ["a", "b", "gone"] {
        sandbox.write(&format!("{root}/main.tf"), "");
    }
    sandbox.commit(".");
    assert_has(&sandbox.run("affected --base main").exits(0).all(), "No root is affected.");

    sandbox.write("a/new.tf", "");
    std::fs::remove_dir_all(sandbox.path("gone")).unwrap();
    let ran = sandbox.run("--chdir b affected --base main --json").exits(0);
    let a = serde_json::json!({
        "name": "a", "dir": "a", "because": ["a/new.tf"], "after": [], "after_names": [],
        "workspace": "default", "var_files": [], "backend_files": [], "engine": null,
        "tags": [], "manual": false, "group": 0, "refusal": null,
    });
    assert_eq!(ran.json(), serde_json::json!({"roots": [a], "removed": ["gone"], "warnings": []}));
    assert_has(&ran.stderr, "root gone was removed");
}

on_both_engines!(
    all_that_the_engine_would_read_by_hand_reaches_the_runner,
    files_as_people_save_them_give_what_the_engine_gives,
);

fn all_that_the_engine_would_read_by_hand_reaches_the_runner(engine: Engine) {
    let sandbox = Sandbox::new(engine);
    sandbox.write(".gitignore", "*.tfvars\n.terraform/\n");
    sandbox.write("modules/echo/main.tf", ECHO);
    sandbox.write("shared/motd.txt", "neighbour");
    sandbox.write("shared/variables.tf", "variable \"ignored\" {}");
    sandbox.write_script("scripts/greet.sh", "echo script ran");
    sandbox.write("root/terraform.tfvars", "ignored = \"by git\"");
    std::os::unix::fs::symlink("../shared/variables.tf", sandbox.path("root/variables.tf"))
        .unwrap();
    let main = r#"
        module "echo" {
          source = "../modules/echo"
          value  = "${file("${path.module}/../shared/motd.txt")} ${var.ignored} ${basename(abspath(path.root))}"
        }
        resource "null_resource" "a" {}
        output "value" { value = module.echo.value }
    "#;
    sandbox
        .write("root/main.tf", main.to_owned() + &provisioned("script", "../scripts/greet.sh", ""));
    // This `init` leaves provider symlinks to a directory that a runner may not have.
    sandbox.by_hand(engine.binary, "root", &["init"]);

    for workspace in ["plain", "repository"] {
        let ran = sandbox
            .run(&format!("apply root --workspace {workspace} --auto-approve --json"))
            .exits(0);
        assert_eq!(ran.json()["outputs"]["value"]["value"], "neighbour by git root");
        assert_has(&ran.stderr, "(local-exec): script ran");
        sandbox.commit("");
    }
}

fn files_as_people_save_them_give_what_the_engine_gives(engine: Engine) {
    let mut sandbox = Sandbox::new(engine);
    sandbox.set("TFLEET_HOME", sandbox.path("../hôme = 'x'"));
    let root = "-ünï 'c\"ode $HOME *=[x]#%20\n";
    let write = |name: &str, content: &str| sandbox.write(&format!("{root}/{name}"), content);
    write("máin.tf", "\u{feff}output \"text\" {\r\n  value = <<-E\r\n    ${var.v}\r\n    E\r\n}");
    write("v.tf.json", r#"{"variable": {"v": {"default": "json"}}}"#);
    write("v_override.tf", "variable \"v\" { default = \"overridden\" }");
    write("which.tf", "output \"which\" { value = { a = \"x\", a = \"tf\" } }");
    write("which.tofu", "output \"which\" { value = \"tofu\" }");
    write(".hidden.tf", "{{{");
    sandbox.write(&format!("{root}/latin1.tf"), b"# caf\xe9\n");
    let mut apply = sandbox.command(&[
        "apply",
        "--engine",
        engine.binary,
        "--auto-approve",
        "--json",
        "--",
        root,
    ]);
    let job = Running::start(&mut apply).finish().exits(0).json();

    sandbox.by_hand(engine.binary, root, &["apply", "-auto-approve"]);
    let by_hand: serde_json::Value =
        serde_json::from_str(&sandbox.by_hand(engine.binary, root, &["output", "-json"])).unwrap();
    assert_has(text(&by_hand["text"]["value"]), "overridden");
    for name in ["text", "which"] {
        assert_eq!(job["outputs"][name]["value"], by_hand[name]["value"]);
    }
}

#[test]
fn git_source_takes_a_ref_a_commit_a_directory_and_submodules() {
    let sandbox = Sandbox::new(TERRAFORM);
    let git = |args: &[&str]| sandbox.by_hand("git", "repo", args);
    let version = |word: &str| {
        let main = format!(
            "module \"m\" {{\nsource = \"../../lib\"\nvalue = \"{word}\"\n}}\noutput \"is\" {{ value = \"{word}\" }}"
        );
        sandbox.write("repo/envs/prod/main.tf", main);
        sandbox.commit("repo")
    };
    sandbox.write("lib/main.tf", ECHO);
    sandbox.commit("lib");
    version("none");
    git(&["-c", "protocol.file.allow=always", "submodule", "add", "../lib", "lib"]);
    let old = version("old");
    git(&["tag", "--annotate", "--message=v1", "v1"]);
    git(&["switch", "--create", "feature"]);
    let feature = version("feature");
    git(&["tag", "main"]);
    git(&["switch", "main"]);
    let tip = version("tip");

    let plan = |flags: &str| {
        sandbox.run(
            format!("plan envs/prod --json --git {} {flags}", sandbox.path("repo").display())
                .trim_end(),
        )
    };
    for (flags, word, commit) in [
        ("", "tip", &tip),
        ("--ref main", "tip", &tip),
        ("--ref feature", "feature", &feature),
        ("--ref v1", "old", &old),
        (&format!("--commit {feature}"), "feature", &feature),
        (&format!("--commit {}", &old[..8]), "old", &old),
        (&format!("--ref main --commit {old}"), "old", &old),
    ] {
        let job = plan(flags).exits(0).json();
        assert_eq!(
            (&job["outputs"]["is"]["value"], &job["source"]["commit"]),
            (&json!(word), &json!(commit)),
            "{flags}"
        );
    }
    assert!(
        plan("")
            .stderr
            .lines()
            .find(|line| !line.starts_with("Waiting"))
            .unwrap()
            .starts_with("State: ")
    );
    plan("--ref nope").fails("has no ref `nope`");
    plan("--commit 0123456789abcdef").fails("has no commit 0123456789abcdef");
    plan(&format!("--ref main --commit {feature}"))
        .fails("is not in the history of refs/heads/main");
    sandbox
        .run(&format!("plan nowhere --git {}", sandbox.path("repo").display()))
        .fails("no directory `nowhere`");

    let local = sandbox.json("plan repo/envs/prod");
    assert_eq!(
        local["workspace"],
        plan("").json()["workspace"],
        "a checkout and its repository share a workspace"
    );
}

#[test]
fn conditional_over_several_lines_of_a_for_runs_wherever_it_stands() {
    let expression = "{ for k in [\"a\", \"b\"] : k =>\n  k == \"a\"\n  ? 1\n  : 2 }";
    let main = format!(
        "variable file {{}}\nvariable flag {{ type = map(number) }}\n\
         module m {{ source = \"../m\" }}\n\
         output all {{ value = [{expression}, var.file, var.flag, module.m.value] }}"
    );
    let sandbox = Sandbox::with_root(TERRAFORM, &main);
    sandbox.write("m/main.tf", format!("output value {{\n value = {expression}\n}}"));
    sandbox.write("root/terraform.tfvars", format!("file = {expression}"));
    let flag = format!("flag={expression}");
    let mut plan = sandbox.command(&["plan", "root", "--json", "--var", &flag]);
    let job = Running::start(&mut plan).finish().exits(0).json();
    assert_eq!(job["outputs"]["all"]["value"], json!(vec![json!({"a": 1, "b": 2}); 4]));
}

/// A repository `repo` with the submodule `lib`. Each has a file in Git LFS.
fn repository_with_lfs(sandbox: &Sandbox, main: &str) -> [String; 2] {
    sandbox.install("git-lfs", &tool("lfs/bin/git-lfs"));
    sandbox.by_hand("git", "", &["lfs", "install", "--skip-repo"]);
    for dir in ["lib", "repo"] {
        sandbox.write(&format!("{dir}/.gitattributes"), "*.bin filter=lfs -text");
        sandbox.write(&format!("{dir}/data.bin"), format!("large in {dir}"));
    }
    sandbox.write("repo/main.tf", main);
    let lib = sandbox.commit("lib");
    sandbox.commit("repo");
    let add = ["-c", "protocol.file.allow=always", "submodule", "add", "../lib", "lib"];
    sandbox.by_hand("git", "repo", &add);
    let commits = [sandbox.commit("repo"), lib];
    sandbox.by_hand("git", "", &["lfs", "uninstall", "--skip-repo"]);
    commits
}

#[test]
fn git_source_gives_what_is_in_lfs_or_says_that_it_cannot() {
    let sandbox = Sandbox::new(TERRAFORM);
    repository_with_lfs(
        &sandbox,
        r#"output all { value = [file("data.bin"), file("lib/data.bin")] }"#,
    );
    let plan = format!("plan --git {}", sandbox.path("repo").display());
    assert_eq!(
        sandbox.json(&plan)["outputs"]["all"]["value"],
        json!(["large in repo", "large in lib"])
    );

    std::fs::remove_dir_all(sandbox.path("lib/.git/lfs")).unwrap();
    sandbox.run(&plan).fails("keeps data.bin in Git LFS");
    std::fs::remove_file(sandbox.path("../bin/git-lfs")).unwrap();
    sandbox.run(&plan).fails("in Git LFS, and `git-lfs` is not on PATH");
}

#[test]
fn provisioner_learns_the_planned_commit_and_nothing_else_of_the_repository() {
    let sandbox = Sandbox::new(TERRAFORM);
    let told = sandbox.path("told");
    let script = format!(
        "(git rev-parse HEAD && git -C lib rev-parse HEAD && git -C lib rev-parse \
         --show-prefix && git rev-parse --show-cdup && git remote) >{told:?}"
    );
    let files = "output files { value = fileset(path.module, \".git/**\") }";
    let [_, lib] = repository_with_lfs(&sandbox, &(provisioned("a", &script, "") + files));
    sandbox.by_hand("git", "repo", &["remote", "add", "origin", "https://me:pw@a.test/x"]);
    sandbox.by_hand("git", "", &["lfs", "install", "--skip-repo"]);

    for source in ["repo".to_owned(), format!("--git {}", sandbox.path("repo").display())] {
        let commit = sandbox.commit("repo");
        let plan = sandbox.json(&format!("plan {source}"));
        assert_eq!(plan["outputs"]["files"]["value"], json!([]));
        sandbox.commit("repo");
        sandbox.json(&format!("apply --plan {}", text(&plan["id"])));
        assert_eq!(sandbox.read("told"), format!("{commit}\n{lib}\n\n\n"), "{source}");
    }
}

#[test]
fn committed_state_file_is_refused_by_the_runner() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.by_hand("terraform", "root", &["apply", "-auto-approve"]);
    sandbox.commit("root");
    let ran = sandbox.run(&format!(
        "apply --auto-approve --workspace w --git {}",
        sandbox.path("root").display()
    ));
    ran.fails("tfleet state push terraform.tfstate --workspace w");
}

#[test]
fn jobs_read_the_users_plugin_cache_but_never_write_it() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, "resource \"null_resource\" \"a\" {}");
    std::fs::create_dir(sandbox.path("cache")).unwrap();
    sandbox.set("TF_PLUGIN_CACHE_DIR", "cache");
    let jobs: Vec<_> = (0..5)
        .map(|n| sandbox.start(&format!("apply root --workspace w{n} --auto-approve")))
        .collect();
    jobs.into_iter().for_each(|job| drop(job.finish().exits(0)));
    assert_eq!(std::fs::read_dir(sandbox.path("cache")).unwrap().count(), 0);

    sandbox.set("TF_PLUGIN_CACHE_DIR", sandbox.path("cache"));
    sandbox.by_hand("terraform", "root", &["init"]);
    assert_has(
        &sandbox.run("plan root --workspace w0").exits(0).stdout,
        "from the shared cache directory",
    );
}

#[test]
fn leaving_out_a_file_that_the_engine_would_read_is_pointed_out() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.write("root/.terraformignore", "*.tfvars");
    sandbox.write("root/terraform.tfvars", "value = 2");
    assert_has(
        &sandbox.run("plan root").exits(0).stderr,
        "root/terraform.tfvars, which the engine would read",
    );
}
