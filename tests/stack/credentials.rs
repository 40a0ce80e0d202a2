//! Role bindings, with the real AWS provider asking for the credentials.

use axum::Router;
use axum::http::HeaderMap;
use serde_json::{Value, json};

use crate::fleet::*;
use crate::support::*;

/// An STS that answers `GetCallerIdentity` with the access key that signed the call.
fn mirror_of_keys() -> String {
    serve_locally(Router::new().fallback(async |headers: HeaderMap| {
        let signed = headers["authorization"].to_str().unwrap();
        let key = signed.split(['=', '/']).nth(1).unwrap();
        let identity = format!("<UserId>{key}</UserId><Account>000000000000</Account><Arn>arn:aws:iam::000000000000:root</Arn>");
        format!("<GetCallerIdentityResponse><GetCallerIdentityResult>{identity}</GetCallerIdentityResult></GetCallerIdentityResponse>")
    }))
}

fn sessions_of(fleet: &Fleet, job: &Value) -> Vec<Value> {
    let (all, name) =
        (fleet.shim("GET", "sessions", &Value::Null), format!("tfleet-{}", text(&job["id"])));
    items(&all).iter().filter(|session| session["session_name"] == name).cloned().collect()
}

#[test]
fn engine_gets_the_apply_roles_and_new_keys_when_the_first_have_expired() {
    let (fleet, sts) = (Fleet::shared(), mirror_of_keys());
    let mut root = gate(&fleet, "depends_on = [aws_ssm_parameter.made]");
    root += "resource \"aws_ssm_parameter\" \"made\" {\n name = \"/made\"\n type = \"String\"\n value = \"yes\"\n}\n";
    for (name, alias, chosen) in
        [("prod", "", ""), ("dns", "alias = \"dns\"\nprofile = \"dns\"", "provider = aws.dns")]
    {
        root += &format!(
            "provider \"aws\" {{\n{alias}\nendpoints {{ sts = \"{sts}\" }}\n}}
            data \"aws_caller_identity\" \"{name}\" {{\n{chosen}\ndepends_on = [terraform_data.gate]\n}}
            output \"{name}\" {{ value = data.aws_caller_identity.{name}.user_id }}\n"
        );
    }
    fleet.commit("accounts/prod/app", &root);
    fleet.shim("POST", "sessions", &json!({"lifetime_seconds": 10}));
    let job = fleet.webhook("apply", "accounts/prod/app");
    poll("the apply is under way", || {
        let status = fleet.json(&format!("job show {}", text(&job["id"])))["status"].clone();
        assert_ne!(status, "failed", "{}", fleet.job_log(&job));
        fleet.path("started").exists().then_some(())
    });

    // Sessions are renewed at half life, so after three more for each role, the current keys have
    // expired.
    let early = sessions_of(&fleet, &job).len();
    poll("the keys have expired", || {
        (sessions_of(&fleet, &job).len() >= early + 2 * 3).then_some(())
    });
    fleet.write("go", "");
    let job = fleet.succeeded(&job);
    fleet.shim("POST", "sessions", &json!({"lifetime_seconds": null}));

    let (sessions, roles) = (sessions_of(&fleet, &job), &fleet.outputs()["roles"]["value"]);
    for name in ["prod", "dns"] {
        let used = |session: &&Value| session["access_key_id"] == job["outputs"][name]["value"];
        let renewed = sessions[early..].iter().find(used).expect("the engine used a new key");
        assert_eq!(renewed["role"], roles[format!("{name}_apply")]);
    }
    let made = fleet.aws("ssm", "AmazonSSM.GetParameter", &json!({"Name": "/made"}));
    assert_eq!(made["Parameter"]["Value"], "yes");
}

#[test]
fn plan_gets_the_plan_role_and_an_unmatched_root_gets_nothing() {
    let fleet = Fleet::shared();
    fleet.commit("accounts/prod/planned", ECHO);
    let listing = format!("env > {}", fleet.path("environment").display());
    fleet.commit("accounts/other", &provisioned("env", &listing, ""));
    let [plan, unmatched] =
        [fleet.webhook("plan", "accounts/prod/planned"), fleet.webhook("apply", "accounts/other")];

    let sessions = sessions_of(&fleet, &fleet.succeeded(&plan));
    let plan_role = &fleet.outputs()["roles"]["value"]["prod_plan"];
    assert!(!sessions.is_empty() && sessions.iter().all(|session| session["role"] == *plan_role));

    assert_eq!(sessions_of(&fleet, &fleet.succeeded(&unmatched)), [Value::Null; 0]);
    assert_has(&fleet.job_log(&unmatched), "Credentials: none");
    let environment = std::fs::read_to_string(fleet.path("environment")).unwrap();
    assert!(
        !["AWS_ACCESS", "AWS_CONTAINER", "AWS_CONFIG", "TOKEN"]
            .iter()
            .any(|name| environment.contains(name)),
        "{environment}"
    );
}

#[test]
fn role_that_does_not_trust_the_fleet_fails_the_job_in_words() {
    let fleet = Fleet::shared();
    fleet.commit("accounts/broken/app", ECHO);
    let error = fleet.ended(&fleet.webhook("plan", "accounts/broken/app"))["error"].clone();
    assert_has(
        text(&error["message"]),
        "could not assume arn:aws:iam::000000000000:role/broken: AccessDenied",
    );
    assert_has(text(&error["hint"]), "trust policy");
}
