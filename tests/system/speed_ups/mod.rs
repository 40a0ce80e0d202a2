//! The speed-ups change no result, and fall back on the plain engine when in doubt.

mod parallelism;
mod sandboxes;
mod schemas;

use std::fs::File;

use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::support::*;

on_all_engines!(life_of_a_root_is_the_same_with_and_without_them);
on_both_engines!(
    aliases_keep_their_regions,
    plan_whose_provider_crashes_is_made_again_by_the_engine_alone,
    provider_that_changes_after_init_fails_the_lock_files_check,
    development_override_and_wrapped_engine_start_their_own_providers,
);

const OFF: &str = "[jobs]\nspeed_ups = false";
const RETRIED: &str = "trying again without speed-ups";
const READS_A_FILE: &str = r#"
variable "file" { default = "main.tf" }
data "local_file" "it" { filename = var.file }
resource "terraform_data" "size" { input = length(data.local_file.it.content) }
"#;

/// Removes the fields that differ between any two runs.
fn settled(mut document: Value) -> Value {
    let fields = document.as_object_mut().unwrap();
    for passing in ["timestamp", "lineage"] {
        fields.remove(passing);
    }
    sort_paths(&mut document);
    document
}

/// The engines list these in no fixed order.
fn sort_paths(value: &mut Value) {
    for name in ["relevant_attributes", "sensitive_attributes"] {
        if let Some(Value::Array(paths)) = value.get_mut(name) {
            paths.sort_by_key(Value::to_string);
        }
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(sort_paths),
        Value::Object(fields) => fields.values_mut().for_each(sort_paths),
        _ => {}
    }
}

impl Sandbox {
    fn plan_json(&self, job: &Value) -> Value {
        settled(self.json(&format!("job plan {}", text(&job["id"]))))
    }

    /// Applies, and returns all the results.
    fn outcome_of_apply(&self) -> Value {
        let job = self.apply("");
        assert!(
            !self.run(&format!("job logs {}", text(&job["id"]))).stdout.contains("trying again")
        );
        json!({
            "plan": self.plan_json(&job),
            "diff": self.run(&format!("job plan {}", text(&job["id"]))).exits(0).stdout,
            "graph": self.run(&format!("job graph {}", text(&job["id"]))).exits(0).stdout,
            "resources": job["resources"],
            "outputs": job["outputs"],
            "state": settled(self.run("state pull --workspace w").exits(0).json()),
        })
    }

    /// Wraps each provider in a script that records its starts in `../starts`. Returns the scripts
    /// of the provider `local`.
    fn watch_providers(&self) -> Vec<String> {
        let (real, starts) = (tool("engines/plugins"), self.path("../starts"));
        let files = WalkDir::new(&real).follow_links(true).into_iter().map(Result::unwrap);
        let wrap = |file: walkdir::DirEntry| {
            let name = format!("../mirror/{}", file.path().strip_prefix(&real).unwrap().display());
            let note = format!("echo \"${{TFLEET_HELPER:+by proxy }}$NOTE\" >>{starts:?}");
            self.write_script(&name, &format!("{note}\nexec {:?}", file.path()));
            name
        };
        let scripts: Vec<_> = files.filter(|file| file.file_type().is_file()).map(wrap).collect();
        self.take_providers_from(&self.path("../mirror"));
        scripts.into_iter().filter(|name| name.contains("provider-local")).collect()
    }

    /// The provider starts since the last call.
    fn starts(&self) -> Vec<String> {
        let starts = self.read("../starts").lines().map(|line| line.trim().to_owned()).collect();
        self.write("../starts", "");
        starts
    }
}

fn life_of_a_root_is_the_same_with_and_without_them(engine: Engine) {
    let root = |names: &[&str], content: &str| {
        let file = |name| {
            format!(
                "resource \"local_file\" \"{name}\" {{\n filename = \"{name}.txt\"\n \
                 content = \"{content} ${{local_sensitive_file.key.id}}\"\n}}\n"
            )
        };
        let key = "resource \"local_sensitive_file\" \"key\" {\n filename = \"key\"\n content = \"secret\"\n}\n";
        let last = format!("output \"last\" {{ value = local_file.{}.id }}\n", names[0]);
        names.iter().map(file).chain([key.into(), last]).collect::<String>()
    };
    let [fast, plain] = ["", OFF].map(|config| {
        let sandbox = Sandbox::new(engine);
        sandbox.configure(config);
        sandbox.watch_providers();
        let outcomes = [root(&["a", "b"], "one"), root(&["a"], "two")].map(|main| {
            sandbox.write("root/main.tf", main);
            sandbox.outcome_of_apply()
        });
        sandbox.starts();
        sandbox.plan("");
        sandbox.assert_nothing_left();
        (outcomes, sandbox.starts())
    });
    assert_eq!(fast.0, plain.0);
    assert_eq!(fast.1, ["by proxy"]);
    assert!(plain.1.len() > 4 && plain.1.iter().all(String::is_empty), "{:?}", plain.1);
}

fn aliases_keep_their_regions(engine: Engine) {
    let root = aws_provider("region = \"eu-west-1\"")
        + &aws_provider("region = \"us-west-2\"\nalias = \"far\"")
        + r#"data "aws_region" "near" {}
        data "aws_region" "far" { provider = aws.far }
        output "regions" { value = [data.aws_region.near.region, data.aws_region.far.region] }"#;
    let [fast, plain] = ["", OFF].map(|config| {
        let sandbox = Sandbox::with_aws_provider(engine, &root);
        sandbox.configure(config);
        sandbox.outcome_of_apply()
    });
    assert_eq!(fast["outputs"]["regions"]["value"], json!(["eu-west-1", "us-west-2"]));
    assert_eq!(fast, plain);
}

/// A root whose provider blocks in the middle of a plan, reading the returned pipe.
fn stalling(engine: Engine, config: &str) -> (Sandbox, std::path::PathBuf) {
    let mut sandbox = Sandbox::with_root(engine, READS_A_FILE);
    sandbox.configure(config);
    let pipe = sandbox.path("../pipe");
    nix::unistd::mkfifo(&pipe, Mode::S_IRWXU).unwrap();
    sandbox.set("TF_VAR_file", &pipe);
    (sandbox, pipe)
}

fn once_read(pipe: &std::path::Path) -> File {
    use std::os::unix::fs::OpenOptionsExt;
    let at_once = nix::fcntl::OFlag::O_NONBLOCK.bits();
    wait_for("the pipe is read", || {
        File::options().write(true).custom_flags(at_once).open(pipe).ok()
    })
}

fn plan_whose_provider_crashes_is_made_again_by_the_engine_alone(engine: Engine) {
    let crash = |sandbox: &Sandbox, pipe| {
        let _open = once_read(pipe);
        sandbox.kill_at_once(|line| line.contains("terraform-provider-local"));
    };
    let (fast, pipe) = stalling(engine, "");
    let mut plan = fast.start("plan root --workspace w --json");
    crash(&fast, &pipe);
    plan.wait_to_see(RETRIED);
    drop(once_read(&pipe));
    let retried = plan.finish().exits(0).json();

    let mut plan = fast.start("plan root --workspace w --json");
    crash(&fast, &pipe);
    plan.wait_to_see(RETRIED);
    crash(&fast, &pipe);
    assert_has(&plan.finish().exits(1).stderr, "ReadDataSource");
    fast.assert_nothing_left();

    fast.configure(OFF);
    let plan = fast.start("plan root --workspace w --json");
    drop(once_read(&pipe));
    assert_eq!(fast.plan_json(&retried), fast.plan_json(&plan.finish().exits(0).json()));
    let plan = fast.start("plan root --workspace w --json");
    crash(&fast, &pipe);
    assert_has(&plan.finish().exits(1).stderr, "ReadDataSource");
}

#[test]
fn no_provider_outlives_a_plan_that_is_cancelled_or_whose_agent_is_killed() {
    let (sandbox, pipe) = stalling(TERRAFORM, "");
    let mut plan = sandbox.start("plan root --workspace w");
    let open = once_read(&pipe);
    let providers = || {
        let all = sandbox.processes().into_iter();
        all.filter(|(_, line)| line.contains("terraform-provider-")).collect::<Vec<_>>()
    };
    let first = providers();
    sandbox.signal(" --machine ", Signal::SIGKILL);
    wait_until("its providers have ended", || providers().iter().all(|it| !first.contains(it)));
    drop(open);

    // The job is given another runner.
    let open = once_read(&pipe);
    plan.press_ctrl_c();
    plan.wait_to_see("Interrupt received");
    drop(open);
    assert!(!plan.finish().exits(1).all().contains(RETRIED));
    sandbox.assert_nothing_left();
}

fn provider_that_changes_after_init_fails_the_lock_files_check(engine: Engine) {
    let sandbox = Sandbox::with_root(engine, READS_A_FILE);
    let alter = |script: &String| format!("echo >>{:?}\n", sandbox.path(script));
    let alter: String = sandbox.watch_providers().iter().map(alter).collect();
    sandbox.plan("");
    sandbox.starts();
    sandbox
        .configure(&format!("[[hooks]]\nname = 'alter'\nwhen = 'after_init'\nrun = '''{alter}'''"));
    sandbox.run("plan root --workspace w").fails("checksums");
    assert_eq!(sandbox.starts(), [""; 0]);
}

fn development_override_and_wrapped_engine_start_their_own_providers(engine: Engine) {
    let sandbox = Sandbox::with_root(engine, READS_A_FILE);
    let scripts = sandbox.watch_providers();
    let own = format!("NOTE=override exec {:?}", sandbox.path(&scripts[0]));
    sandbox.write_script("../own/terraform-provider-local", &own);
    let (config, own) = (sandbox.read("../cli.tfrc"), sandbox.path("../own"));
    let overrides = format!("{{\n dev_overrides {{ \"hashicorp/local\" = {own:?} }}\n");
    sandbox.write("../cli.tfrc", config.replacen("{\n", &overrides, 1));
    let distinct = |mut starts: Vec<String>| {
        starts.dedup();
        starts
    };
    sandbox.plan("");
    assert_eq!(distinct(sandbox.starts()), ["override"]);

    sandbox.write("../cli.tfrc", config);
    sandbox.intercept(engine.binary, "plan", "export NOTE=credentials");
    sandbox.plan("");
    let starts = sandbox.starts();
    assert!(starts.contains(&"credentials".into()) && !starts.contains(&"by proxy".into()));
}
