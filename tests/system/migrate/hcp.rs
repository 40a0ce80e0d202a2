//! Copying an organization from a stand-in for HCP Terraform.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::*;

const HOST: &str = "tfe.example.test";

struct Move {
    sandbox: Sandbox,
    hcp: Hcp,
    _server: Server,
}

impl Move {
    fn start() -> Self {
        let mut sandbox = Sandbox::new(TERRAFORM);
        let repository =
            "[[repositories]]\nname = 'infra'\nurl = 'https://git.example.test/acme/infra.git'";
        let server = sandbox.serve(&format!("cloud.replaces = ['{HOST}']\n{repository}"));
        Self { hcp: Hcp::start(&mut sandbox), sandbox, _server: server }
    }

    fn line(&self, flags: &str) -> String {
        format!("migrate hcp --hostname {} --rate 1000 {flags}", self.hcp.url).trim_end().into()
    }

    fn migrate(&self, flags: &str) -> Ran {
        self.sandbox.run(&self.line(flags))
    }

    /// Adds workspaces, each with the serials from 1 to `states`.
    fn add_plain(&self, names: &[&str], states: u64) {
        for name in names {
            self.hcp.add_workspace(name, json!({}));
            (1..=states).for_each(|serial| self.hcp.add_state(name, &state(name, serial)));
        }
    }

    fn serials(&self, workspace: &str) -> Vec<u64> {
        let states = self.sandbox.json(&format!("state list --workspace {workspace}"));
        items(&states).iter().rev().map(|state| state["serial"].as_u64().unwrap()).collect()
    }

    fn archive(&self, dir: &str) -> Vec<u8> {
        let mut archive =
            tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        archive.append_dir_all(".", self.sandbox.path(dir)).unwrap();
        archive.into_inner().unwrap().finish().unwrap()
    }

    /// Makes `dir` the files that the workspace last ran.
    fn add_files(&self, workspace: &str, dir: &str) {
        let version = json!({"id": format!("cv-{workspace}"), "attributes": {"status": "uploaded", "speculative": false}});
        self.hcp.add(&format!("workspaces/ws-{workspace}/configuration-versions"), version);
        self.hcp.add_file(
            &format!("configuration-versions/cv-{workspace}/download"),
            self.archive(dir),
        );
    }
}

fn state(lineage: &str, serial: u64) -> Value {
    json!({"version": 4, "terraform_version": "1.5.7", "lineage": lineage, "serial": serial, "resources": []})
}

const APP: &str = r#"variable "sizes" {}
variable "region" {}
variable "password" { sensitive = true }
resource "terraform_data" "it" { input = [var.sizes[1], var.region, sha1(var.password), module.vpc.name] }
"#;

/// An organization in which `app` uses a module, a set, a secret and the outputs of `net`.
fn organization() -> Move {
    let this = Move::start();
    let (sandbox, hcp) = (&this.sandbox, &this.hcp);
    sandbox.write("vpc/main.tf", "output \"name\" { value = \"vpc\" }");
    sandbox.write("old/main.tf", format!("{APP}module \"vpc\" {{ source = \"../vpc\" }}"));
    sandbox.write(
        "old/terraform.tfvars",
        "sizes = [1, 2]\nregion = \"eu\"\npassword = \"it's: secret\"",
    );
    sandbox.write("net/main.tf", ECHO);
    for (dir, name) in [("old", "app"), ("net", "net")] {
        sandbox.by_hand("terraform", dir, &["init"]);
        sandbox.by_hand("terraform", dir, &["apply", "-auto-approve"]);
        hcp.add_state(name, &sandbox.read(&format!("{dir}/terraform.tfstate")).parse().unwrap());
    }
    let uses = format!(
        "module \"vpc\" {{\n source = \"{HOST}/default/vpc/aws\"\n version = \"1.0.0\"\n}}\n\
         data \"terraform_remote_state\" \"net\" {{\n backend = \"remote\"\n config = {{\n hostname = \"{HOST}\"\n\
         organization = \"default\"\n workspaces = {{ name = \"net\" }}\n}}\n}}\n"
    );
    sandbox
        .write("infra/envs/app/main.tf", Block::Cloud.text(HOST, "name = \"app\"") + APP + &uses);
    sandbox.write("edited/main.tf", ECHO.replace("first", "never-applied"));

    let link = json!({"repository-http-url": "https://git.example.test/acme/infra"});
    hcp.add_workspace("app", json!({"working-directory": "envs/app", "tag-names": ["web"], "terraform-version": "~> 1.15.0", "vcs-repo": link}));
    hcp.add_workspace("net", json!({}));
    this.add_files("app", "infra");
    this.add_files("net", "edited");
    hcp.add(
        "organizations/default/projects",
        json!({"id": "prj-1", "attributes": {"name": "Shop"}}),
    );
    hcp.add(
        "workspaces/ws-app/tag-bindings",
        json!({"id": "tb-1", "attributes": {"key": "tier", "value": "gold"}}),
    );
    hcp.add(
        "workspaces/ws-net/relationships/remote-state-consumers",
        json!({"id": "ws-app", "attributes": {"name": "app"}}),
    );
    hcp.add_variable("workspaces/ws-app/vars", "sizes", "[1, 2]", "hcl");
    hcp.add_variable("workspaces/ws-app/vars", "password", "", "sensitive");
    hcp.add_variable("workspaces/ws-app/vars", "region", "outranked", "");
    let set = json!({"name": "Region rule", "global": true, "priority": true});
    hcp.add("organizations/default/varsets", json!({"id": "varset-1", "attributes": set}));
    hcp.add_variable("varsets/varset-1/relationships/vars", "region", "eu", "");
    let versions = [
        json!({"version": "1.0.0", "status": "ok"}),
        json!({"version": "1.1.0", "status": "reg_ingress_failed"}),
    ];
    let module = json!({"name": "vpc", "provider": "aws", "registry-name": "private", "version-statuses": versions});
    hcp.add("organizations/default/registry-modules", json!({"id": "mod-1", "attributes": module}));
    hcp.add_file("registry/default/vpc/aws/1.0.0/archive", this.archive("vpc"));
    this
}

#[test]
fn organization_moves_whole_and_its_plans_prove_it() {
    let this = organization();
    let sandbox = &this.sandbox;
    let dry = this.migrate("--dry-run --cut-over --json").exits(0).json()["copied"].take();
    assert_eq!(
        (sandbox.json("workspace list"), sandbox.json("module list")),
        (json!([]), json!([]))
    );
    let copied = this.migrate("--json").exits(0).json()["copied"].take();
    assert_eq!(dry, copied);
    assert_eq!(copied["missing_secrets"], json!(["workspace/app/terraform/password"]));

    let app = sandbox.json("workspace show app");
    assert_eq!(app["binding"], json!({"repository": "infra", "dir": "envs/app"}));
    let settings = &app["settings"];
    assert_eq!(settings["tags"], json!({"web": "", "tier": "gold"}));
    assert_eq!([&settings["project"], &settings["engine_version"]], ["Shop", "~> 1.15.0"]);

    // The list that the command prints is the file to fill in.
    let printed = this.migrate("").exits(0).stdout;
    let secrets = printed[printed.find("# These").unwrap()..].replace("''", "'it''s: secret'");
    sandbox.write("secrets.yaml", format!("\u{feff}{}", secrets.replace('\n', "\r\n")));
    let verified = this.migrate("--secrets secrets.yaml --verify --json").exits(2).json();
    assert_eq!(column(&verified["plans"], "workspace"), ["net", "app"]);
    assert_eq!(
        column(&verified["plans"], "result"),
        ["changes: 0 to add, 1 to change, 0 to destroy", "empty"]
    );
    assert_eq!(verified["copied"]["state_versions"], 0);
    assert_eq!(this.hcp.writes().len(), 0);
}

#[test]
fn run_that_is_killed_goes_on_through_pages_and_throttling() {
    let (this, names) = (Move::start(), ["a", "b", "c", "d", "e"]);
    this.add_plain(&names, 7);
    let (organization, stuck) = (&this.hcp.organization, "download/c/4");
    organization.lock().page_size = 2;
    organization.lock().throttles_every = Some(7);
    organization.lock().hangs_at = Some(stuck.into());
    let first = this.sandbox.start(&this.line(""));
    let times_asked =
        |path: &str| organization.lock().requests.iter().filter(|it| it.1 == path).count();
    wait_until("the copy is half done", || times_asked(stuck) > 0);
    first.signal(Signal::SIGKILL);
    assert_eq!(this.serials("c"), [1, 2, 3]);
    this.sandbox.write("root/main.tf", ECHO);
    this.sandbox.run("plan root --workspace c").fails("import");

    (organization.lock().hangs_at, organization.lock().requests) = (None, Vec::new());
    this.migrate("").exits(0);
    assert_eq!(times_asked("download/c/3"), 0);
    for name in names {
        assert_eq!(this.serials(name), [1, 2, 3, 4, 5, 6, 7]);
    }
    this.sandbox.json("plan root --workspace c");
}

#[test]
fn cut_over_locks_the_source_and_no_run_replaces_a_state_that_was_written_here() {
    let this = Move::start();
    this.add_plain(&["a", "busy", "taken"], 1);
    this.hcp.organization.lock().locks.insert("busy".into(), "run-1".into());
    this.sandbox.write("own.tfstate", state("own", 9).to_string());
    this.sandbox.json("state push own.tfstate --workspace taken");
    this.migrate("--workspaces a").exits(0);
    this.hcp.add_state("a", &state("a", 2));

    this.migrate("--cut-over")
        .fails("locked at the source, by run-1")
        .says("another workspace of that name");
    assert_eq!(
        [this.serials("a"), this.serials("busy"), this.serials("taken")],
        [vec![1, 2], vec![], vec![9]]
    );
    assert_eq!(Vec::from_iter(this.hcp.organization.lock().locks.keys()), ["a", "busy"]);
    assert!(this.hcp.writes().iter().all(|path| path.ends_with("/actions/lock")));

    this.sandbox.write("own.tfstate", state("a", 3).to_string());
    this.sandbox.json("state push own.tfstate --workspace a");
    this.migrate("--cut-over --workspaces a").exits(0).says("a was left as it is");
    this.hcp.add_state("a", &state("a", 4));
    this.migrate("--workspaces a").fails("changed both here and at the source");
    assert_eq!(this.serials("a"), [1, 2, 3]);
    this.sandbox.write("theirs.tfstate", state("a", 4).to_string());
    this.sandbox.json("state push theirs.tfstate --workspace a --force");
    this.migrate("--cut-over --workspaces a").exits(0).says("a was left as it is");
}

#[test]
fn bad_input_names_its_cause_and_shows_no_secret() {
    let mut this = Move::start();
    this.add_plain(&["a"], 1);
    this.migrate("--workspaces typo").fails("matches `typo`");
    this.migrate("acme").fails("404");
    this.sandbox.write("secrets.yaml", "a: b\nkey: [hunter2");
    assert!(
        !this.migrate("--secrets secrets.yaml").fails("secrets.yaml:").all().contains("hunter2")
    );
    this.sandbox.set("TFE_TOKEN", "wrong");
    this.migrate("").fails("set TFE_TOKEN");
    assert_eq!(this.sandbox.json("workspace list"), json!([]));
}
