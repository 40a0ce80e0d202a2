//! Which of its team's variables each job gets.

use serde_json::json;
use tfleet_api_types::*;
use tfleet_types::*;

use crate::world::*;

async fn keep(
    world: &World,
    set: &str,
    kind: &str,
    name: &str,
    value: &str,
) -> Result<(), Problem> {
    let variable = json!({"id": {"kind": kind, "name": name}, "value": value, "secret": true});
    let request = serde_json::from_value(json!({"owner": {"set": set}, "variable": variable}));
    world.control.vault().set_variable(&admin(), &TeamName::default(), &request.unwrap()).await?;
    Ok(())
}

fn names(agent: &Agent) -> Vec<&str> {
    agent.assignment.variable_sets.variables.iter().map(|it| it.id.name.as_str()).collect()
}

#[tokio::test]
async fn set_of_a_repository_is_not_had_by_choosing_a_workspaces_name() {
    let world = World::new(
        "repositories = [{ name = 'infra', url = '/infra' }]
        role_bindings = [{ repository = 'infra', paths = ['**'] }]",
    )
    .await;
    let set = json!({"name": "prod", "reach": {"workspaces": ["prod-*"], "repository": "infra"}});
    let set: SetRequest = serde_json::from_value(set).unwrap();
    world.control.vault().save_set(&admin(), &TeamName::default(), &set).await.unwrap();
    keep(&world, "prod", "env", "KEY", "secret").await.unwrap();

    assert_eq!(names(&world.start(&world.plan("prod-fake").await).await), [""; 0]);
    let mut bound = request(Operation::Plan, "prod-real");
    bound.source = serde_json::from_value(json!({"type": "git", "url": "/infra"})).unwrap();
    assert_eq!(names(&world.start(&world.submit(&bound).await).await), ["KEY"]);
}

#[tokio::test]
async fn apply_of_a_saved_plan_gets_no_git_credential_and_another_team_gets_nothing() {
    let world = World::new("").await;
    keep(&world, "default", "git_token", "git.example.com", "token").await.unwrap();
    keep(&world, "default", "registry_token", "registry.example.com", "token").await.unwrap();
    let plan = world.plan("w").await;
    let agent = world.start(&plan).await;
    assert_eq!(names(&agent), ["git.example.com", "registry.example.com"]);
    world.finish(&agent, Outcome::Succeeded, None).await.unwrap();
    let apply = world.submit(&apply_of(&plan)).await;
    assert_eq!(names(&world.start(&apply).await), ["registry.example.com"]);

    let stranger = Principal { team: "other".parse().unwrap(), ..admin() };
    world
        .control
        .jobs()
        .submit_request(&stranger, &request(Operation::Plan, "w"), None)
        .await
        .unwrap();
    world.settle().await;
    let runner = world.register(&world.compute.machines().pop().unwrap().0, "n").await.unwrap();
    let Claim::Run(theirs) = world.control.agents().claim(&runner).await.unwrap() else {
        panic!("no job")
    };
    assert_eq!((theirs.team, theirs.variable_sets.variables), (stranger.team, vec![]));
}

#[tokio::test]
async fn full_set_refuses_more_by_name_and_keeps_what_it_has() {
    let (world, large) = (World::new("").await, "x".repeat(limits::VARIABLE_BYTES as usize));
    for name in ["A", "B"] {
        keep(&world, "default", "env", name, &large).await.unwrap();
    }
    let refusal = keep(&world, "default", "env", "C", &large).await.unwrap_err();
    assert_eq!(refusal.message, "set default is over the limit of 60 KiB");
    assert_eq!(names(&world.start(&world.plan("w").await).await), ["A", "B"]);
}
