//! Roles and teams, on every route that the OpenAPI document has.

use serde_json::{Value, json};
use tfleet_types::{Digest, Role};

use crate::support::*;

/// Who may call a route.
#[derive(Clone, Copy)]
enum Least {
    /// No user's token may call the route; `api.rs` tests that.
    NoUser,
    Role(Role),
    FleetAdmin,
}

/// The least role for each route, and a body valid enough to reach the role check. Add every new
/// route here.
fn rule(method: &str, path: &str) -> (Least, Value) {
    use Role::{Admin, Applier, Developer, Planner, Viewer};
    let content = json!({"digest": Digest::of(""), "size": 0});
    let (role, body) = match (method, path.trim_start_matches("/api/v1")) {
        (_, path) if ["/agent/", "/webhooks/", "/links/"].iter().any(|it| path.starts_with(it)) => {
            return (Least::NoUser, Value::Null);
        }
        ("post", "/pools/{pool}/mode") => return (Least::FleetAdmin, json!({"mode": "open"})),
        ("post", "/sign-on/unlink") => return (Least::FleetAdmin, json!({"user": "nobody"})),
        ("post", "/backup" | "/restore" | "/restore/finish") => {
            return (Least::FleetAdmin, json!({}));
        }
        ("post", "/backup/blobs" | "/restore/records") => return (Least::FleetAdmin, json!([])),
        ("post", "/restore/blobs") => {
            return (Least::FleetAdmin, json!({"key": "logs/a", "content": content}));
        }
        ("get", "/key-rings") => return (Least::FleetAdmin, Value::Null),
        ("post", "/key-rings/{kind}/rotate" | "/key-rings/{kind}/retire") => {
            return (Least::FleetAdmin, json!({}));
        }
        ("post", "/teams") => return (Least::FleetAdmin, json!({"name": "new"})),
        (
            "get",
            "/healthz"
            | "/readyz"
            | "/teams/{team}/groups"
            | "/openapi.json"
            | "/me"
            | "/status"
            | "/dependencies"
            | "/search"
            | "/usage"
            | "/workspaces/{name}/trigger"
            | "/jobs/{id}/rehearsal"
            | "/modules"
            | "/cloud/hosts"
            | "/policies"
            | "/identity/discovery"
            | "/workspaces/{name}/identity"
            | "/jobs/{id}/policy-input"
            | "/workspaces/{name}/drift"
            | "/workspaces/{name}/declaration"
            | "/templates/{name}/declaration"
            | "/teams/{team}/members"
            | "/teams"
            | "/freezes"
            | "/runners"
            | "/pools"
            | "/jobs"
            | "/jobs/{id}"
            | "/jobs/{id}/logs"
            | "/workspaces"
            | "/workspaces/{name}"
            | "/workspaces/{name}/states"
            | "/workspaces/{name}/lifecycle"
            | "/workspaces/{name}/builds"
            | "/lifecycles"
            | "/teams/{team}/budgets"
            | "/templates"
            | "/templates/{name}"
            | "/templates/{name}/versions"
            | "/templates/{name}/versions/{version}",
        ) => (Viewer, Value::Null),
        ("post", "/workspaces/{name}/builds") => {
            (Developer, json!({"action": "update", "dry_run": true}))
        }
        // A group decides who may approve or override, whatever their role.
        ("post", "/jobs/{id}/approve") => (Viewer, Value::Null),
        ("post", "/jobs/{id}/override") => (Viewer, json!({"reason": "why"})),
        ("post", "/workspaces/{name}/break-glass") => {
            (Admin, json!({"reason": "why", "duration_ms": 0}))
        }
        ("put", "/policies/{name}") => (Admin, json!({"files": {}})),
        ("post", "/policies/{name}/remove") => (Admin, Value::Null),
        ("post", "/tickets") => (Viewer, Value::Null),
        ("post", "/roots/lookup") => (Viewer, json!({"root": {}})),
        // None of these requests changes the workspace.
        ("post", "/workspaces/{name}/rename") => (Admin, json!({"name": "template.taken"})),
        ("post", "/workspaces/{name}/settings") => (Planner, json!({})),
        ("post", "/workspaces/{name}/unlock") => (Applier, Value::Null),
        ("post", "/modules") => {
            (Admin, json!({"name": "a/b", "version": "1.0.0", "archive": Digest::of("")}))
        }
        ("post", "/workspaces/{name}/dependencies") => (Admin, json!({"source": "private"})),
        ("post", "/workspaces/{name}/rehearsals") => (Planner, json!({})),
        ("post", "/jobs/{id}/downstream") => (Planner, Value::Null),
        ("post", "/workspaces/{name}/delete") => (Admin, json!({})),
        ("post", "/workspaces/{name}/bind") => (Admin, json!({"repository": "none"})),
        ("post", "/workspaces/{name}/unbind") | ("get", "/rules/unmatched" | "/forges") => {
            (Admin, Value::Null)
        }
        ("post", "/workspaces/{name}/drift/checks") => (Planner, Value::Null),
        // These routes accept a workspace that does not exist yet, so each body is one that is
        // refused after the role check.
        ("put", "/workspaces/{name}/drift") => (Applier, json!({"settings": {"every_ms": 0}})),
        ("put", "/workspaces/{name}/declaration") => {
            let root = json!({"source": {"type": "plan", "job": "{id}"}});
            (Applier, json!({"manager": "ci", "definition": {"root": root}}))
        }
        ("put", "/templates/{name}/declaration") => (
            Admin,
            json!({"manager": "ci", "definition": {"source": {"type": "plan", "job": "{id}"}}}),
        ),
        ("post", "/workspaces/{name}/declaration/retract") => (Applier, json!({"manager": "ci"})),
        ("post", "/templates/{name}/declaration/retract") => (Admin, json!({"manager": "ci"})),
        ("put", "/teams/{team}/members") => (Admin, json!({"members": {}})),
        ("post", "/teams/{team}/members/declare") => {
            (Admin, json!({"user": "nobody", "manager": "ci"}))
        }
        ("post", "/teams/{team}/groups") => (Admin, json!({"name": "none", "members": []})),
        ("put", "/templates/{name}/access") => {
            (Admin, json!({"users": ["developer", "planner", "applier"]}))
        }
        ("get", "/teams/{team}/audit") => (Admin, Value::Null),
        ("post", "/workspaces/{name}/schedule") => (Developer, json!({})),
        ("post", "/templates/{name}/promote") => (Admin, json!({"version": 1})),
        ("post", "/templates/{name}/archive") => (Admin, json!({"undo": true})),
        ("post", "/templates/{name}/versions") => {
            (Admin, json!({"source": {"type": "plan", "job": "{id}"}}))
        }
        ("post", "/teams/{team}/budgets") => (Admin, json!({"of": "team", "limit": 1})),
        ("post", "/uploads") => (Planner, json!({"kind": "bundle", "content": content})),
        ("post", "/jobs") => {
            (Planner, json!({"operation": "plan", "source": {"type": "plan", "job": "{id}"}}))
        }
        ("post", "/jobs/{id}/cancel" | "/workspaces/{name}/resume" | "/freezes/lift") => {
            (Applier, json!({}))
        }
        (
            "get",
            "/jobs/{id}/plan/{format}"
            | "/jobs/{id}/files"
            | "/workspaces/{name}/state"
            | "/workspaces/{name}/outputs"
            | "/workspaces/{name}/recovery/steps",
        ) => (Applier, Value::Null),
        ("post", "/workspaces/{name}/states") => (Applier, json!({"digest": "{digest}"})),
        ("post", "/workspaces/{name}/rollback") => (Applier, json!({"version": 1})),
        ("post", "/workspaces/{name}/recovery/jobs") => (Applier, json!({"type": "unlock"})),
        ("post", "/freezes") => (Applier, json!({"reason": "why", "scope": {"glob": "nothing"}})),
        (
            "get",
            "/teams/{team}/tokens"
            | "/teams/{team}/states"
            | "/teams/{team}/keys"
            | "/teams/{team}/variable-sets",
        )
        | ("post", "/teams/{team}/tokens/{token}/revoke" | "/teams/{team}/keys/{key}/revoke") => {
            (Admin, Value::Null)
        }
        ("post", "/teams/{team}/keys") => (Admin, json!({"pool": "default"})),
        ("post", "/teams/{team}/variable-sets") => (Admin, json!({"name": "set"})),
        ("post", "/teams/{team}/variables") => {
            let variable =
                json!({"id": {"kind": "env", "name": "A"}, "value": "b", "secret": true});
            (Admin, json!({"owner": {"set": "default"}, "variable": variable}))
        }
        ("post", "/teams/{team}/variables/remove") => (Admin, json!({"owner": {"set": "set"}})),
        ("post", "/teams/{team}/tokens") => (Admin, json!({"user": "someone", "role": "viewer"})),
        _ => panic!("{method} {path} has no rule"),
    };
    (Least::Role(role), body)
}

#[test]
fn every_route_holds_to_roles_and_teams() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let server = sandbox.serve("");
    let token = |team: &str, role: Role| {
        sandbox.json(&format!("team create {team}"));
        sandbox.json(&format!("token create {team}-user --team {team} --role {}", role.as_str()))
    };
    let (own, stranger) =
        (Role::ALL.map(|role| (role, token("ours", role))), token("theirs", Role::Admin));
    // Anyone may revoke their own tokens, so this one is someone else's.
    let spare = sandbox.json("token create ours-other --team ours --role viewer");
    sandbox.set("TFLEET_TOKEN", text(&own[4].1["token"]));
    sandbox.json("template push private root");
    let job = sandbox.json("workspace create private --template private");
    assert_eq!((text(&job["actor"]), text(&job["team"])), ("ours-user", "ours"));
    // An owner may cancel their own build, so the other routes use a job that is not a build.
    sandbox.write("root/file.tf", provisioned("file", "touch written", ""));
    let job = sandbox.json("apply root --workspace private-too --auto-approve");
    sandbox.json("freeze private --reason ours-user");
    let digest = sandbox.json("state list --workspace private")[0]["digest"].clone();
    let names = [
        ("{id}", text(&job["id"])),
        ("{name}", "private"),
        ("{team}", "ours"),
        ("{version}", "1"),
        ("{kind}", "identity"),
        ("{pool}", "default"),
        ("{format}", "json"),
        ("{key}", "key-1"),
        ("{token}", text(&spare["id"])),
        ("{digest}", text(&digest)),
    ];
    let fill = |template: &str| {
        names.iter().fold(template.to_owned(), |text, (name, value)| text.replace(name, value))
    };

    for (path, operations) in server.get("openapi.json")["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            let (least, body) = rule(method, path);
            let call = |token: &Value| {
                let request = server.request(method.to_uppercase().parse().unwrap(), &fill(path));
                server
                    .send(request.bearer_auth(text(&token["token"])).body(fill(&body.to_string())))
            };
            let (status, answer) = call(&stranger);
            // Declarations, drift settings, policies and identities may name what does not exist, so these
            // routes look the name up in the caller's own team.
            let is_open = path.contains("/declaration")
                || path.contains("/policies/")
                || path.ends_with("/identity")
                || method == "put" && path.ends_with("/drift");
            if is_open {
                assert!(!answer.to_string().contains("ours"), "{method} {path}: {answer}");
            } else if fill(&format!("{path}{body}")) != format!("{path}{body}") {
                assert!(
                    matches!(status, 401 | 403 | 404)
                        || answer["error"]["message"]
                            == "a template's source is an upload, or a commit in git"
                        || answer["error"]["message"] == "team `theirs` has no repository `none`"
                        || answer["error"]["message"] == "the state was not uploaded",
                    "another team got {status} from {method} {path}"
                );
            } else {
                let tells = |ours: &str| answer.to_string().contains(ours);
                assert!(
                    !["\"ours", "private", text(&job["id"])].into_iter().any(tells),
                    "{method} {path}: {answer}"
                );
            }
            for (role, token) in &own {
                let refusal = match least {
                    Least::NoUser => Some(401),
                    Least::Role(least) if *role >= least => None,
                    Least::Role(_) | Least::FleetAdmin => Some(403),
                };
                let (status, answer) = call(token);
                assert_eq!(
                    Some(status).filter(|status| matches!(status, 401 | 403 | 404)),
                    refusal,
                    "{role:?}, {method} {path}: {answer}"
                );
            }
        }
    }
}

#[test]
fn tokens_are_listed_without_their_secret_and_revoked() {
    let mut sandbox = Sandbox::without_engine();
    let _server = sandbox.serve("");
    sandbox.run("token create ann --role viewer --team web").fails("tfleet team create web");
    sandbox.run("token create ann --role viewer --expires 400d").fails("must expire within");
    sandbox.run("token revoke admin").fails("can be replaced");
    sandbox.run("token revoke token-none").fails("has no token");
    sandbox.json("team create web");
    assert_eq!(column(&sandbox.json("team list"), "name"), ["default", "web"]);

    let made = ["ann", "bob"]
        .map(|user| sandbox.json(&format!("token create {user} --role planner --team web")));
    let opens = |token: &Value| {
        Running::start(sandbox.command(&["job", "list"]).env("TFLEET_TOKEN", text(&token["token"])))
            .finish()
            .code
            == Some(0)
    };
    let listed = sandbox.json("token list --team web");
    assert!(
        items(&listed)
            .iter()
            .all(|token| token["expires_at"].is_string() && token["token"].is_null())
    );
    assert_eq!((items(&listed).len(), made.each_ref().map(opens)), (2, [true, true]));
    sandbox.json(&format!("token revoke {} --team web", text(&made[0]["id"])));
    assert_eq!(made.each_ref().map(opens), [false, true]);
    sandbox.json("team revoke web");
    assert_eq!(made.each_ref().map(opens), [false, false]);
}

#[test]
fn team_that_leaves_the_config_stays_in_the_admins_sight_with_its_freezes() {
    let mut sandbox = Sandbox::without_engine();
    let server = sandbox.serve("[[pools]]\nteams = ['web']");
    sandbox.json("freeze --team web --reason why");
    server.end(nix::sys::signal::Signal::SIGTERM);

    let _server = sandbox.serve("");
    assert_eq!(column(&sandbox.json("team list"), "name"), ["default", "web"]);
    assert_eq!(column(&sandbox.json("freeze --list"), "team"), ["web"]);
    sandbox.run("unfreeze").fails("--team");
    assert_eq!(sandbox.json("unfreeze --team web"), json!([]));
}
