//! Which cloud roles a job gets credentials for.

use serde_json::json;
use tfleet_api_types::*;
use tfleet_control::Result;
use tfleet_types::*;

use crate::world::*;

const CONFIG: &str = r#"
    pools = [{}, { name = "prod", reserved = true, tags = { env = "prod" } }]
    repositories = [{ name = "infra", url = "https://example.com/acme/infra.git", apply_refs = ["main"] }]

    [[role_bindings]]
    repository = "infra"
    paths = ["prod/audit"]
    plan_role = "arn:aws:iam::111122223333:role/audit"

    [[role_bindings]]
    repository = "infra"
    paths = ["prod/**"]
    pool = "prod"
    plan_role = "arn:aws:iam::111122223333:role/plan"
    apply_role = "arn:aws:iam::111122223333:role/apply"
    session_tags = true
    profiles.dns.apply_role = "arn:aws:iam::444455556666:role/dns"
"#;

fn on_git(operation: Operation, url: &str, reference: &str, dir: &str) -> JobRequest {
    let source = json!({"type": "git", "url": url, "ref": reference, "dir": dir});
    let mut request = JobRequest::new(operation, serde_json::from_value(source).unwrap());
    request.workspace = Some(dir.replace('/', "-").parse().unwrap());
    request
}

fn on_main(operation: Operation, dir: &str) -> JobRequest {
    on_git(operation, "git@example.com:acme/infra", "main", dir)
}

impl World {
    /// The name of the role whose credentials the agent gets.
    async fn role(&self, agent: &Agent, profile: Option<&str>) -> Result<String> {
        let request = CredentialsRequest { profile: profile.map(|name| name.parse().unwrap()) };
        self.control.agents().credentials(&agent.lease, &request).await?;
        let session = self.roles.sessions().pop().unwrap();
        assert_eq!(session.name, format!("tfleet-{}", agent.assignment.job));
        Ok(session.role.as_str().rsplit('/').next().unwrap().into())
    }

    async fn run(&self, request: &JobRequest) -> Agent {
        self.start(&self.submit(request).await).await
    }
}

#[tokio::test]
async fn plan_and_apply_each_get_their_own_roles_on_the_bound_pool() {
    let world = World::new(CONFIG).await;
    let plan = world.run(&on_main(Operation::Plan, "prod/net")).await;
    assert_eq!(world.role(&plan, None).await.unwrap(), "plan");
    assert!(refusal(world.role(&plan, Some("dns")).await).message.contains("profile `dns`"));
    world.finish(&plan, Outcome::Succeeded, None).await.unwrap();
    assert_eq!(refusal(world.role(&plan, None).await).code, ProblemCode::Fenced);

    let apply = world.run(&apply_of(&plan.assignment.job)).await;
    assert_eq!(world.job(&apply.assignment.job).await.pool.as_str(), "prod");
    assert_eq!(world.role(&apply, None).await.unwrap(), "apply");
    assert_eq!(world.role(&apply, Some("dns")).await.unwrap(), "dns");
    let session = world.roles.sessions().pop().unwrap();
    assert_eq!((&*session.tags["tfleet:operation"], session.source_identity), ("apply", None));
}

#[tokio::test]
async fn first_binding_wins_and_a_root_that_none_covers_gets_nothing() {
    let world = World::new(CONFIG).await;
    let look_alike =
        on_git(Operation::Plan, "https://example.com/other/infra.git", "main", "prod/net");
    for request in
        [on_main(Operation::Apply, "prod/audit"), on_main(Operation::Plan, "dev"), look_alike]
    {
        let agent = world.run(&request).await;
        assert_eq!(agent.assignment.access, Some(Access::default()));
        assert_eq!(refusal(world.role(&agent, None).await).code, ProblemCode::Forbidden);
        assert_eq!(world.job(&agent.assignment.job).await.pool.as_str(), "default");
    }
    assert_eq!(world.roles.sessions(), []);

    let mut tagged = request(Operation::Plan, "w");
    tagged.tags.insert("env".into(), "prod".into());
    assert!(refusal(world.enqueue(&tagged).await).message.contains("no pool has the tags"));
}

#[tokio::test]
async fn roles_come_only_with_the_repositorys_rules_and_address() {
    let world = World::new(CONFIG).await;
    let other_port = "ssh://example.com:2222/acme/infra";
    let branch = on_git(Operation::Apply, other_port, "feature", "prod");
    assert_eq!(refusal(world.enqueue(&branch).await).code, ProblemCode::Forbidden);

    let agent = world.run(&on_git(Operation::Apply, other_port, "main", "prod")).await;
    let Source::Git(git) = agent.assignment.source else { panic!() };
    assert_eq!(git.url.as_str(), "https://example.com/acme/infra.git");
}

#[tokio::test]
async fn apply_that_was_admitted_before_its_workspace_was_bound_gets_no_role() {
    let world = World::new(CONFIG).await;
    let early = world.enqueue(&request(Operation::Apply, "prod")).await.unwrap();
    world.submit(&on_main(Operation::Plan, "prod")).await;
    assert!(world.workspace("prod").await.binding.is_some());
    let agent = world.start(&early).await;
    assert_eq!(refusal(world.role(&agent, None).await).code, ProblemCode::Forbidden);
}

#[tokio::test]
async fn renewals_last_as_long_as_the_apply_and_the_config_allow() {
    let mut world = World::new(CONFIG).await;
    let agent = world.run(&on_main(Operation::Apply, "prod")).await;
    world.permit(&agent, "nonce").await.unwrap();
    for _half_hour in 0..6 {
        world.after(1800).await;
        assert_eq!(world.role(&agent, None).await.unwrap(), "apply");
    }
    world.roles.refuse("arn:aws:iam::111122223333:role/apply".parse().unwrap());
    let refused = refusal(world.role(&agent, None).await).message;
    assert_eq!(refused, "could not assume arn:aws:iam::111122223333:role/apply: AccessDenied");

    world.restart(&CONFIG.replace("prod/**", "other")).await;
    assert!(refusal(world.role(&agent, Some("dns")).await).message.contains("has no role"));
}

#[tokio::test]
async fn running_job_keeps_its_role_when_its_pool_moves_and_never_gets_another() {
    let mut world = World::new(CONFIG).await;
    let agent = world.run(&on_main(Operation::Apply, "prod")).await;
    world.role(&agent, None).await.unwrap();

    world.restart(&CONFIG.replace("pool = \"prod\"", "")).await;
    assert_eq!(world.role(&agent, None).await.unwrap(), "apply");
    assert_eq!(refusal(world.role(&agent, Some("dns")).await).code, ProblemCode::Forbidden);

    world.restart(&CONFIG.replace("role/apply", "role/elsewhere")).await;
    assert_eq!(refusal(world.role(&agent, None).await).code, ProblemCode::Forbidden);
}

#[tokio::test]
async fn new_roles_do_not_follow_a_plan_or_a_job_to_its_old_pool_or_team() {
    let moves = [
        CONFIG.replace("pool = \"prod\"", ""),
        CONFIG.replace("apply_refs", "team = \"other\", apply_refs"),
    ];
    for moved in moves {
        let mut world = World::new(CONFIG).await;
        let plan = world.submit(&on_main(Operation::Plan, "prod/a")).await;
        world.complete(&plan).await;
        let queued = world.submit(&on_main(Operation::Apply, "prod/b")).await;

        world.restart(&moved).await;
        assert!(matches!(
            refusal(world.enqueue(&apply_of(&plan)).await).code,
            ProblemCode::Stale | ProblemCode::Forbidden
        ));
        let agent = world.start(&queued).await;
        assert_eq!(agent.assignment.access, Some(Access::default()));
        assert_eq!(refusal(world.role(&agent, None).await).code, ProblemCode::Forbidden);
    }
}

#[tokio::test]
async fn plan_of_one_directory_cannot_be_applied_with_the_roles_of_another() {
    let world = World::new(CONFIG).await;
    let in_w =
        |operation, dir| JobRequest { workspace: "w".parse().ok(), ..on_main(operation, dir) };
    let holder = world.enqueue(&in_w(Operation::Apply, "prod/net")).await.unwrap();
    let plan = world.enqueue(&in_w(Operation::Plan, "prod/audit")).await.unwrap();
    world.control.jobs().cancel_job(&admin(), &holder, false).await.unwrap();
    world.settle().await;
    world.complete(&plan).await;
    world.submit(&in_w(Operation::Plan, "prod/audit")).await;
    assert_eq!(refusal(world.enqueue(&apply_of(&plan)).await).code, ProblemCode::Stale);
}
