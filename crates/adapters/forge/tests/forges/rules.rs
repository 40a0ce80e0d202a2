//! Rules for merging that the test forges do not have, from canned answers.

use serde_json::{Value, json};
use tfleet_config::ForgeKind;

use crate::support::{Stub, reply, wait};

const HEAD: &str = "1111111111111111111111111111111111111111";
const BASE: &str = "2222222222222222222222222222222222222222";

type Routes = Vec<(&'static str, Value)>;

/// The merge obstacle's text, or an empty string if there is none.
fn obstacle(kind: ForgeKind, usual: Routes, changes: Routes) -> String {
    let stub = Stub::with_routes([usual, changes].concat());
    let forge = stub.forge(kind);
    wait(forge.merge_obstacle(&wait(forge.pull(1)).unwrap())).unwrap().unwrap_or_default()
}

fn hub_routes() -> Routes {
    let pull = json!({
        "state": "open", "mergeable": true, "mergeable_state": "blocked", "merge_base": HEAD,
        "head": { "ref": "work", "sha": HEAD }, "base": { "ref": "main", "sha": BASE },
    });
    vec![("/pulls/1", pull), ("/reviews", json!([])), ("/statuses", json!([]))]
}

fn on_github(changes: Routes) -> String {
    let mut usual = hub_routes();
    usual.extend([("/infra/branches/main", json!({})), ruleset(json!({ "type": "deletion" }))]);
    usual.extend([check_runs(&[Some("success")]), reviews(&Value::Null, true)]);
    obstacle(ForgeKind::GitHub, usual, changes)
}

/// A ruleset with `rule` that also requires our status and the check run `build`.
fn ruleset(rule: Value) -> (&'static str, Value) {
    let checks = json!([{ "context": "tfleet/apply" }, { "context": "build" }]);
    let parameters = json!({ "required_status_checks": checks });
    let required = json!({ "type": "required_status_checks", "parameters": parameters });
    ("/rules/branches/main", Value::Array(vec![required, rule]))
}

/// The runs of the check `build`, oldest first, and an optional check that failed.
fn check_runs(conclusions: &[Option<&str>]) -> (&'static str, Value) {
    let run = |(id, conclusion)| json!({ "id": id, "name": "build", "conclusion": conclusion });
    let optional = json!({ "id": 9, "name": "scan", "conclusion": "failure" });
    let all: Value = conclusions.iter().enumerate().map(run).chain([optional]).collect();
    ("/check-runs", json!({ "check_runs": all }))
}

fn reviews(decision: &Value, is_resolved: bool) -> (&'static str, Value) {
    let threads = json!({ "nodes": [{ "isResolved": is_resolved }] });
    let pull = json!({ "reviewDecision": decision, "reviewThreads": threads });
    ("/graphql", json!({ "data": { "repository": { "pullRequest": pull } } }))
}

#[test]
fn github_that_waits_for_us_still_shows_what_else_it_waits_for() {
    let asks = |parameters| ruleset(json!({ "type": "pull_request", "parameters": parameters }));
    let resolution = asks(json!({ "required_review_thread_resolution": true }));
    let ours = json!([{ "id": 1, "context": "tfleet/apply", "state": "success" }]);
    for (changes, words) in [
        (vec![check_runs(&[None])], "`build` is pending"),
        (vec![check_runs(&[Some("success"), Some("timed_out")])], "`build` has failed"),
        (workflow(&json!([])), "`.github/workflows/scan.yml` has not started"),
        (workflow(&scan_run("failure")), "scan.yml` has failed"),
        (vec![reviews(&json!("REVIEW_REQUIRED"), true)], "lacks approvals"),
        (vec![asks(json!({ "required_approving_review_count": 1 }))], "lacks approvals"),
        (vec![resolution, reviews(&Value::Null, false)], "unresolved"),
        (vec![("/statuses", ours)], "a rule of its base branch"),
    ] {
        let found = on_github(changes);
        assert!(found.contains(words), "{found:?} lacks {words:?}");
    }
}

#[test]
fn github_that_waits_only_for_us_has_no_obstacle() {
    assert_eq!(on_github(vec![]), "");
    assert_eq!(on_github(vec![check_runs(&[Some("cancelled"), Some("skipped")])]), "");
    assert_eq!(on_github(vec![reviews(&json!("APPROVED"), false)]), "");
    assert_eq!(on_github(workflow(&scan_run("success"))), "", "the optional check is no obstacle");
}

fn workflow(runs: &Value) -> Routes {
    let parameters = json!({ "workflows": [{ "path": ".github/workflows/scan.yml" }] });
    let rule = ruleset(json!({ "type": "workflows", "parameters": parameters }));
    vec![rule, ("/actions/runs", json!({ "workflow_runs": runs }))]
}

fn scan_run(conclusion: &str) -> Value {
    json!([{ "id": 1, "path": "acme/ci/.github/workflows/scan.yml@main", "conclusion": conclusion }])
}

#[test]
fn github_that_lets_only_some_push_has_no_obstacle() {
    let ours = ("/statuses", json!([{ "id": 1, "context": "tfleet/apply", "state": "success" }]));
    let pull = json!({ "baseRef": { "refUpdateRule": { "viewerCanPush": false } } });
    let restricted = ("/graphql", json!({ "data": { "repository": { "pullRequest": pull } } }));
    assert_eq!(on_github(vec![ours.clone(), restricted]), "");
    assert_eq!(on_github(vec![ours, ruleset(json!({ "type": "update" }))]), "");
}

#[test]
fn github_without_a_review_decision_still_keeps_to_the_ruleset() {
    let (ann, at) = (json!({ "id": 5, "login": "ann" }), "2026-01-01T00:00:00Z");
    let approval = |commit| {
        let review = json!({ "id": 1, "user": ann, "state": "APPROVED", "commit_id": commit, "submitted_at": at });
        ("/reviews", json!([review]))
    };
    let may = |permission| ("/permission", json!({ "permission": permission, "user": ann }));
    let pushed_by =
        |id| ("/activity", json!([{ "after": HEAD, "actor": { "id": id, "login": "x" } }]));
    let owner_asked = {
        let pull = json!({ "reviewRequests": { "nodes": [{ "asCodeOwner": true }] } });
        ("/graphql", json!({ "data": { "repository": { "pullRequest": pull } } }))
    };
    let team = |pattern, least| {
        let team = json!({ "file_patterns": [pattern], "minimum_approvals": least, "reviewer": { "id": 3 } });
        json!({ "required_reviewers": [team] })
    };
    let (count, owners, last_push) = (
        json!({ "required_approving_review_count": 1 }),
        json!({ "require_code_owner_review": true }),
        json!({ "require_last_push_approval": true }),
    );
    for (asked, change, words) in [
        (&count, may("write"), ""),
        (&count, may("read"), "it lacks approvals that its base branch requires"),
        (&owners, may("write"), ""),
        (&owners, owner_asked, "it lacks the approval of a code owner"),
        (&last_push, pushed_by(6), ""),
        (&last_push, pushed_by(5), "it lacks the approval of someone other than its last pusher"),
        (&last_push, approval(BASE), "it lacks the approval of someone other than its last pusher"),
        (&team("docs/**", 2), may("write"), ""),
        (&team("prod/", 1), may("write"), ""),
        (
            &team("prod/", 2),
            may("write"),
            "it lacks the approval of a team that must review its files",
        ),
    ] {
        let rule = ruleset(json!({ "type": "pull_request", "parameters": asked }));
        let files = ("/files", json!([{ "filename": "prod/main.tf" }]));
        let usual =
            [rule, approval(HEAD), may("write"), pushed_by(6), files, ("/events", json!([]))];
        assert_eq!(on_github(usual.into_iter().chain([change]).collect()), words, "{asked}");
    }
}

#[test]
fn token_that_may_not_read_checks_reads_the_jobs_of_actions() {
    let mut routes = hub_routes();
    routes.extend([("/infra/branches/main", json!({})), ruleset(json!({ "type": "deletion" }))]);
    routes.push(("/actions/runs", json!({ "workflow_runs": [{ "id": 4 }] })));
    routes.push((
        "/4/jobs",
        json!({ "jobs": [{ "id": 1, "name": "build", "conclusion": "failure" }] }),
    ));
    let stub = Stub::start(move |call| match routes.iter().rfind(|it| call.path.ends_with(it.0)) {
        Some((_, body)) => reply(200, &[], body),
        None => reply(
            403,
            &[],
            json!({ "message": "Resource not accessible by personal access token" }),
        ),
    });
    let forge = stub.forge(ForgeKind::GitHub);
    let found = wait(forge.merge_obstacle(&wait(forge.pull(1)).unwrap())).unwrap();
    assert_eq!(found.unwrap(), "the required check `build` has failed");
}

#[test]
fn gitea_patterns_approvals_and_outdated_branch_are_obstacles() {
    let status = |id, name, state| json!({ "id": id, "context": name, "status": state });
    let statuses = [
        status(1, "ci/a", "success"),
        status(2, "ci/b", "error"),
        status(3, "tfleet/x", "pending"),
    ];
    for (field, value, words) in [
        ("status_check_contexts", json!(["tfleet/*", "*a", "*/x"]), ""),
        ("status_check_contexts", json!(["ci/*"]), "the required check `ci/b` has failed"),
        ("status_check_contexts", Value::Null, "the required check `ci/b` has failed"),
        ("required_approvals", json!(1), "it lacks approvals that its base branch requires"),
        ("block_on_outdated_branch", json!(true), "it is behind its base branch"),
    ] {
        let mut rule = json!({
            "enable_status_check": true, "required_approvals": 0, "block_on_outdated_branch": false,
        });
        rule[field] = value;
        let changes = vec![
            ("/head", json!([{ "ref": "refs/pull/1/head", "object": { "sha": HEAD } }])),
            ("/main", json!({ "protected": true, "effective_branch_protection_name": "m*" })),
            ("/branch_protections/m%2A", rule),
            ("/statuses", json!(statuses)),
        ];
        assert_eq!(obstacle(ForgeKind::Gitea, hub_routes(), changes), words);
    }
}

#[test]
fn gitlab_pipeline_of_the_merged_result_is_judged_by_its_own_jobs() {
    let ours = json!({ "name": "tfleet/apply", "status": "running" });
    let job =
        |status, optional| json!({ "name": "j", "status": status, "allow_failure": optional });
    for (status, jobs, words) in [
        ("ci_still_running", json!([ours, job("failed", true)]), ""),
        ("ci_must_pass", json!([ours, job("manual", false)]), "the required check `j` is pending"),
        ("ci_must_pass", json!([]), "its pipeline has not succeeded"),
        ("discussions_not_resolved", json!([ours]), "it has unresolved conversations"),
        ("something_new", json!([ours]), "GitLab says `something_new`"),
    ] {
        let pipeline =
            json!({ "id": 5, "project_id": 1, "sha": BASE, "ref": "refs/merge-requests/1/merge" });
        let request = json!({
            "state": "opened", "author": { "id": 1, "username": "a" }, "sha": HEAD, "draft": false,
            "target_branch": "main", "target_project_id": 1, "updated_at": "2026-01-01T00:00:00Z",
            "detailed_merge_status": status, "head_pipeline": pipeline,
        });
        let usual = vec![("/merge_requests/1", request), ("/reviewers", json!([]))];
        assert_eq!(obstacle(ForgeKind::GitLab, usual, vec![("2222/statuses", jobs)]), words);
    }
}
