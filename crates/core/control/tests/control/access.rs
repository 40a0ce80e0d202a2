//! Roles, teams, tokens, and what a webhook may apply.

use serde_json::json;
use tfleet_api_types::*;
use tfleet_control::Result;
use tfleet_types::*;

use crate::world::*;

const REPOSITORY: &str = r#"
    pools = [{ name = "open" }, { name = "prod", tags = { env = "prod" } }]
    repositories = [
        { name = "infra", url = "/repository", apply_refs = ["main"], tags = { env = "prod" } },
        { name = "other", url = "/other", apply_refs = ["*"] },
    ]"#;

async fn deliver(world: &World, id: &str, payload: serde_json::Value) -> Result<JobView> {
    let payload: WebhookPayload = serde_json::from_str(&payload.to_string()).unwrap();
    let repository = world.control.config().repository(&payload.repository).unwrap();
    Ok(world.control.jobs().submit_webhook(repository, id, payload).await?.job)
}

fn apply(repository: &str, reference: &str, dir: &str) -> serde_json::Value {
    json!({"repository": repository, "operation": "apply", "ref": reference, "dir": dir, "workspace": "w"})
}

#[tokio::test]
async fn each_role_stops_where_it_should() {
    let world = World::new("").await;
    world.push("s", &state("a", 1), false).await.unwrap();
    let (control, name, job) = (&world.control, "s".parse().unwrap(), world.apply("w").await);
    let forbidden =
        |result: Result<()>| result.is_err_and(|e| Problem::from(e).code == ProblemCode::Forbidden);
    for role in [Role::Viewer, Role::Planner, Role::Applier] {
        let user = user(role);
        let plan = control.jobs().submit_request(&user, &request(Operation::Plan, "w"), None).await;
        assert_eq!(forbidden(plan.map(drop)), role < Role::Planner);
        let push =
            StatePush { digest: Digest::of(state("a", 1)), force: false, import: None, root: None };
        for result in [
            control
                .jobs()
                .submit_request(&user, &request(Operation::Destroy, "w"), None)
                .await
                .map(drop),
            control.jobs().cancel_job(&user, &job, false).await.map(drop),
            control.states().pull_state(&user, &name, None).await.map(drop),
            control.states().push_state(&user, &name, &push).await.map(drop),
            control.jobs().download_plan(&user, &job, PlanFormat::Json).await.map(drop),
            control.states().resume_workspace(&user, &name, None).await.map(drop),
        ] {
            assert_eq!(forbidden(result), role < Role::Applier, "{role:?}");
        }
    }
}

#[tokio::test]
async fn another_team_sees_nothing_and_has_its_own_workspace_of_the_same_name() {
    let world = World::new("").await;
    let job = world.apply("w").await;
    let stranger = Principal { team: "other".parse().unwrap(), ..admin() };
    assert_eq!(
        refusal(world.control.jobs().show_job(&stranger, &job).await).code,
        ProblemCode::NotFound
    );
    assert_eq!(world.control.fleet().list_runners(&stranger).await.unwrap()[0].job, None);
    let own = world
        .control
        .jobs()
        .submit_request(&stranger, &request(Operation::Apply, "w"), None)
        .await
        .unwrap();
    assert_eq!(own.job.sequence, Some(1));
}

#[tokio::test]
async fn token_is_stored_hashed_and_stops_working_when_it_expires() {
    let world = World::new("").await;
    let expiry = Some(world.control.now() + std::time::Duration::from_secs(10));
    let token = world
        .control
        .identity()
        .issue_token("ci".parse().unwrap(), user(Role::Viewer), expiry)
        .await
        .unwrap();
    assert_eq!(world.control.identity().authenticate(&token).await.unwrap(), user(Role::Viewer));
    assert!(
        world
            .control
            .identity()
            .authenticate(&format!("{}0", token.expose()).into())
            .await
            .is_err()
    );
    let random = token.expose().rsplit('.').next().unwrap();
    assert!(world.store.items().iter().all(|item| !item.body.contains(random)));

    world.clock.advance(std::time::Duration::from_secs(10));
    assert_eq!(
        refusal(world.control.identity().authenticate(&token).await).code,
        ProblemCode::Unauthenticated
    );
    world.after(0).await;
    let left = Vec::from_iter(world.store.items().into_iter().map(|item| item.key.partition));
    assert_eq!(left, ["all-reported"]);
}

#[tokio::test]
async fn no_token_of_the_fleet_passes_for_another_kind() {
    let world = World::new("").await;
    let job_token = world.start(&world.plan("w").await).await.assignment.job_token;
    let launch_token = world.compute.machines().remove(0).1.launch_token;
    for token in [&job_token, &launch_token] {
        assert!(world.control.identity().authenticate(token).await.is_err());
        assert!(world.control.identity().authenticate_runner(token).await.is_err());
    }
    assert!(world.control.identity().authenticate_job(&launch_token).await.is_err());
}

#[tokio::test]
async fn variables_reach_the_agent_but_no_record_and_are_sealed_until_the_plan_expires() {
    let world = World::new("").await;
    let mut request = request(Operation::Plan, "w");
    request
        .inputs
        .variables
        .push(VariableInput::Text { name: "password".into(), value: "hunter2".into() });
    let agent = world.start(&world.submit(&request).await).await;
    assert_eq!(agent.assignment.inputs, request.inputs);
    assert!(!format!("{:?} {:?}", world.store.items(), agent.assignment).contains("hunter2"));
    world.finish(&agent, Outcome::Succeeded, None).await.unwrap();
    let [sealed] = &world.blobs.keys()[..] else { panic!("not one blob") };
    let sealed = tfleet_ports::Blobs::get(&*world.blobs, sealed).await.unwrap().unwrap();
    assert!(!String::from_utf8_lossy(&sealed).contains("hunter2"));
    // One pass of housekeeping forgets the job, and the next finds its inputs.
    world.after(31 * 24 * 3600).await;
    world.after(3600).await;
    assert_eq!(world.blobs.keys(), []);
}

#[tokio::test]
async fn webhook_applies_only_the_refs_that_the_config_lists() {
    let world = World::new(REPOSITORY).await;
    for reference in ["feature", "refs/tags/main"] {
        assert_eq!(
            refusal(deliver(&world, reference, apply("infra", reference, "")).await).code,
            ProblemCode::Forbidden
        );
    }
    deliver(&world, "1", json!({"repository": "infra", "ref": "feature"})).await.unwrap();
    let job = deliver(&world, "2", apply("infra", "main", "")).await.unwrap();
    let Source::Git(git) = job.source else { panic!() };
    assert_eq!((git.reference.unwrap().as_str(), job.pool.as_str()), ("refs/heads/main", "prod"));
}

#[tokio::test]
async fn bound_workspace_takes_no_other_root_and_an_upload_only_plans_on_its_pool() {
    let world = World::new(REPOSITORY).await;
    let job = deliver(&world, "1", apply("infra", "main", "prod")).await.unwrap();
    world.settle().await;
    world.complete(&job.id).await;
    for payload in [apply("other", "main", "prod"), apply("infra", "main", "staging")] {
        assert!(refusal(deliver(&world, "2", payload).await).message.contains("belongs to `prod`"));
    }

    let bundle = world.user_upload(UploadKind::Bundle, "files").await;
    let mut upload = request(Operation::Apply, "w");
    upload.source =
        Source::Upload { bundle, dir: Default::default(), location: Default::default() };
    assert_eq!(refusal(world.enqueue(&upload).await).code, ProblemCode::Forbidden);
    upload.operation = Operation::Plan;
    upload.tags.insert("gpu".into(), "yes".into());
    assert!(
        refusal(world.enqueue(&upload).await)
            .message
            .ends_with("takes its tags from its repository")
    );
    upload.tags.clear();
    let plan = world.submit(&upload).await;
    assert_eq!(world.job(&plan).await.pool.as_str(), "prod");
    world.complete(&plan).await;
    assert_eq!(refusal(world.enqueue(&apply_of(&plan)).await).code, ProblemCode::Forbidden);
}
