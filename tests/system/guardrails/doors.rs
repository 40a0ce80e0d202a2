//! One approval rule, and every way to ask for a change.

use reqwest::Method;
use serde_json::{Value, json};
use tfleet_test_forges::Kind;
use tfleet_test_forges::User::{Author, Reviewer};

use super::{Company, LAX, RULE};
use crate::console::plain::Plain;
use crate::pulls::project::Project;
use crate::support::*;

const HOST: &str = "tfe.example.test";

/// One door's workspace. Its root writes `first` to the file that is named like the workspace.
struct Visit<'a> {
    company: &'a Company,
    project: &'a Project,
    name: String,
}

/// What is left to do once the plan is approved.
type Finish<'a> = Box<dyn FnOnce(&str) + 'a>;
/// Asks for the change, as Alice where the door knows a person.
type Door = for<'a> fn(&'a Visit<'a>) -> Finish<'a>;

const DOORS: [(&str, Door); 12] = [
    ("command", command),
    ("saved-plan", saved_plan),
    ("api", api),
    ("webhook", webhook),
    ("console", console),
    ("cloud", cloud_block),
    ("pull", pull_request),
    ("trigger", trigger),
    ("drift", drift_correction),
    ("template", template),
    // The Kubernetes controller declares its workspaces. `tests/kube` tries it under a rule too.
    ("declaration", declaration),
    ("destroy", destroy),
];

#[test]
fn rule_holds_at_every_door() {
    let (project, sandbox) = (Project::start(Kind::GitHub, &[]), Sandbox::new(TERRAFORM));
    sandbox.commit("");
    let before = format!("cloud.replaces = ['{HOST}']\n{RULE}");
    let company = Company::with_project(
        sandbox,
        &project,
        "author = 'alice', reviewer = 'carol'",
        &before,
        LAX,
    );

    for (door, ask) in DOORS {
        println!("door: {door}");
        let visit = Visit { company: &company, project: &project, name: format!("prod-{door}") };
        let is_changed = || (company.read(&visit.name) == "first") != (door == "destroy");
        let finish = ask(&visit);
        let plan = company.unapproved_plan(&visit.name);
        company.run_as("carol", &format!("approve {plan}")).fails("carol is not in it");
        if !["webhook", "trigger", "drift"].contains(&door) {
            company.run_as("alice", &format!("approve {plan}")).fails("alice asked for this plan");
        }
        company.server.wait_for_zero_runners();
        assert!(!is_changed());

        company.run_as("bob", &format!("approve {plan}")).exits(0);
        finish(&plan);
        wait_until("the change is made", is_changed);
        let audit = company.audit(&visit.name);
        assert_has(&audit, &format!("bob approved the plan {plan}"));
        assert_has(&audit, "asked for; approved by bob");
        assert!(!audit.contains("alice approved"), "{audit}");
    }
}

impl Visit<'_> {
    fn root(&self) -> String {
        self.company.root_with_file(&self.name)
    }

    /// Writes the root, and returns the arguments that name it and its workspace.
    fn local_root(&self) -> String {
        self.company.write(&format!("roots/{}/main.tf", self.name), self.root());
        format!("roots/{0} --workspace {0}", self.name)
    }

    /// Commits the root to a repository of its own, and returns that as a source.
    fn git_source(&self) -> Value {
        let dir = format!("../{}", self.name);
        self.company.write(&format!("{dir}/main.tf"), self.root());
        self.company.commit(&dir);
        json!({"type": "git", "url": self.company.path(&dir)})
    }

    #[track_caller]
    fn call(&self, method: Method, path: &str, body: &Value) -> (u16, Value) {
        let request = self.company.server.request(method, &format!("/api/v1/{path}"));
        self.company.server.send(request.bearer_auth(&self.company.tokens["alice"]).json(body))
    }
}

fn goes_on_by_itself<'a>() -> Finish<'a> {
    Box::new(|_| {})
}

fn must_succeed<'a>(command: Running) -> Finish<'a> {
    Box::new(|_| drop(command.finish().exits(0)))
}

fn command<'a>(visit: &'a Visit<'a>) -> Finish<'a> {
    let line = format!("apply {} --auto-approve --wait-for-approval", visit.local_root());
    must_succeed(visit.company.start_as("alice", &line))
}

fn saved_plan<'a>(visit: &'a Visit<'a>) -> Finish<'a> {
    let line = format!("apply --plan {}", visit.company.planned(&visit.local_root()));
    visit.company.run_as("alice", &line).fails("rule `prod` has 0 of 1 approvals");
    // To apply someone else's plan is not to approve it.
    visit.company.run_as("bob", &line).fails("is not approved");
    Box::new(move |_| drop(visit.company.run_as("alice", &line).exits(0)))
}

fn destroy<'a>(visit: &'a Visit<'a>) -> Finish<'a> {
    let (company, name, source) = (visit.company, &visit.name, visit.git_source());
    let root = format!("--git {} --ref main --workspace {name}", text(&source["url"]));
    company.apply_approved(&root);
    company.run_as("alice", &format!("destroy {root} --auto-approve")).fails("is not approved");
    Box::new(|plan| drop(company.run_as("alice", &format!("apply --plan {plan}")).exits(0)))
}

fn api<'a>(visit: &'a Visit<'a>) -> Finish<'a> {
    let (source, name) = (visit.git_source(), &visit.name);
    let body = json!({"operation": "apply", "source": source, "workspace": name, "wait_for_approval": true});
    let (_, answer) = visit.call(Method::POST, "jobs", &body);
    assert!(answer.get("error").is_none_or(Value::is_null), "{answer}");
    goes_on_by_itself()
}

fn webhook<'a>(visit: &'a Visit<'a>) -> Finish<'a> {
    let Visit { company, project, name } = visit;
    project.push("main", &[("hooked/main.tf", &visit.root())]);
    company.json(&format!("workspace bind {name} --repository infra --dir hooked"));
    let apply =
        json!({"repository": "infra", "operation": "apply", "ref": "main", "dir": "hooked"});
    let (_, job) =
        company.server.deliver(&company.read("../home/secrets/webhook-infra"), "1", &apply);
    assert_eq!(job["workspace"], **name, "{job}");
    goes_on_by_itself()
}

fn console<'a>(visit: &'a Visit<'a>) -> Finish<'a> {
    let Visit { company, .. } = visit;
    let page = format!("/ui/jobs/{}", company.planned(&visit.local_root()));
    let mut alice = Plain::signed_in(&company.server, &company.tokens["alice"]);
    assert_has(&alice.post(&format!("{page}/approve"), "").body, "is not approved");
    assert!(!alice.get(&page).is(200, "0 of 1 approvals").body.contains(">Approve<"));
    alice.post(&format!("{page}/vote"), "").is(403, "alice asked for this plan");
    Box::new(move |_| {
        let apply = alice.get(&page).form("Apply");
        alice.submit(&apply, "").is(303, "/ui/jobs/");
    })
}

fn cloud_block<'a>(visit: &'a Visit<'a>) -> Finish<'a> {
    let Visit { company, name, .. } = visit;
    company.write(
        "cloud/main.tf",
        Block::Cloud.text(HOST, &format!("name = \"{name}\"")) + &visit.root(),
    );
    company.configure_engines(&company.server.url, &company.tokens["alice"]);
    let start = |line| Running::start(&mut company.engine(TERRAFORM, "cloud", line));
    start("init").finish().exits(0);
    let apply = start("apply -auto-approve");
    Box::new(|plan| {
        drop(apply.finish().exits(0).says(&format!("tfleet approve {plan}")).says("1 added"))
    })
}

fn pull_request<'a>(visit: &'a Visit<'a>) -> Finish<'a> {
    let Visit { company, project, name } = visit;
    company.json(&format!("workspace bind {name} --repository infra --dir pulled"));
    let (pull, _) = project.planned("change", &[("pulled/main.tf", &visit.root())]);
    project.comment(pull, "rule `prod` needs 1 approval from group `sre`");
    project.site.approve(Reviewer, pull);
    project.say(Author, pull, "tfleet apply", "has 0 of 1 approvals");
    Box::new(move |_| drop(project.say(Author, pull, "tfleet apply", "Applied 1 of 1")))
}

fn trigger<'a>(visit: &'a Visit<'a>) -> Finish<'a> {
    let Visit { company, name, .. } = visit;
    let root = visit.local_root();
    let reader = visit.root().replace("var.value", "data.terraform_remote_state.net.outputs.zone");
    company.write(&format!("roots/{name}/main.tf"), local_state("net") + &reader);
    company.write("roots/net/main.tf", NETWORK);
    company.json("apply roots/net --workspace net --auto-approve");
    company.apply_approved(&root);
    company.json(&format!("workspace set {name} --on-trigger apply"));
    company.json("apply roots/net --workspace net --auto-approve --var zone=first");
    goes_on_by_itself()
}

fn drift_correction<'a>(visit: &'a Visit<'a>) -> Finish<'a> {
    let Visit { company, name, .. } = visit;
    company.json(&format!("workspace drift {name} --every 1d --correct"));
    company.apply_approved(&visit.local_root());
    company.write(name, "by hand");
    assert!(
        visit.call(Method::POST, &format!("workspaces/{name}/drift/checks"), &Value::Null).0 < 300
    );
    goes_on_by_itself()
}

fn template<'a>(visit: &'a Visit<'a>) -> Finish<'a> {
    let Visit { company, name, .. } = visit;
    visit.local_root();
    company.json(&format!("template push box roots/{name}"));
    must_succeed(company.start_as("alice", &format!("workspace create {name} --template box")))
}

fn declaration<'a>(visit: &'a Visit<'a>) -> Finish<'a> {
    let body = json!({"manager": "ci", "definition": {"root": {"source": visit.git_source()}}});
    let path = format!("workspaces/{}/declaration", visit.name);
    let status = move || visit.call(Method::PUT, &path, &body).1["status"].take();
    wait_until("it awaits approval", || status() == "awaiting_approval");
    Box::new(move |_| wait_until("it is applied", || status() == "applied"))
}
