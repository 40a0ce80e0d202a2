//! Jobs that ask for a custom machine shape.

use tfleet_api_types::*;
use tfleet_types::*;

use crate::world::*;

fn shaped(workspace: &str, pairs: &str) -> JobRequest {
    let mut request = request(Operation::Plan, workspace);
    pairs.split(' ').for_each(|pair| request.shape.set(pair).unwrap());
    request
}

fn asked(world: &World) -> Vec<String> {
    world.compute.shapes().iter().map(|shape| shape.asked.to_string()).collect()
}

#[tokio::test]
async fn shaped_job_passes_over_warm_runners_and_its_own_is_not_reused() {
    let world = World::new("[[pools]]\nwarm = 1\nreuse = true\nshapes = {}").await;
    world.after(0).await;
    let job = world.submit(&shaped("a", "cpu=4")).await;
    assert_eq!(asked(&world), ["", "cpu=4"]);
    world.complete(&job).await;
    assert_eq!((world.runners().await.len(), world.compute.launches()), (1, 2));
}

#[tokio::test]
async fn pool_that_is_full_of_warm_runners_gives_up_one_for_a_shaped_job() {
    let world = World::new("[[pools]]\nwarm = 3\nmax = 3\nshapes = {}").await;
    world.after(0).await;
    world.compute.ignore_terminate(true);
    let job = world.submit(&shaped("a", "disk_gib=100")).await;
    world.after(1).await;
    let usual = world.plan("b").await;
    assert!(world.has_runner(&usual).await && !world.has_runner(&job).await);
    let ending = world.runners().await.into_iter().filter(|it| it.status == RunnerStatus::Ending);
    assert_eq!(ending.count(), 1);

    world.compute.ignore_terminate(false);
    world.after(1).await;
    assert!(world.has_runner(&job).await);
    assert_eq!(asked(&world), ["", "", "", "disk_gib=100"]);
}

#[tokio::test]
async fn saved_plan_is_applied_on_its_shape_but_never_on_spot_and_only_while_that_is_allowed() {
    let mut world = World::new("[[pools]]\nshapes.image.allowed = ['ami-*']").await;
    let plan = world.submit(&shaped("a", "image=ami-1 spot=true")).await;
    world.complete(&plan).await;
    let apply = world.submit(&apply_of(&plan)).await;
    assert_eq!(world.job(&apply).await.shape.to_string(), "image=ami-1");

    world.restart("[[pools]]\nshapes = {}").await;
    assert!(refusal(world.enqueue(&apply_of(&plan)).await).message.contains("image.allowed"));
}

#[tokio::test]
async fn shape_that_cannot_be_had_fails_its_job_and_leaves_the_pool_well() {
    let config = "pools = [{ shapes = {}, fallback = ['plain'] }, { name = 'plain' }]";
    let world = World::new(config).await;
    (0..1000).for_each(|_| world.compute.fail_next(LaunchError::NoCapacity("too rare".into())));
    let job = world.submit(&shaped("a", "cpu=999")).await;
    for _ in 0..40 {
        world.after(30).await;
        assert_eq!(world.control.fleet().list_pools(&admin()).await.unwrap()[0].launch_error, None);
    }
    let job = world.job(&job).await;
    assert_eq!((job.status, job.pool.as_str()), (JobStatus::Failed, "default"));
    assert!(job.error.unwrap().message.contains("too rare"));
}

#[tokio::test]
async fn pool_whose_launches_fail_gives_up_no_warm_runner_for_a_shaped_job() {
    let mut world = World::new("[[pools]]\nwarm = 1\nshapes = {}").await;
    world.after(0).await;
    world.restart("[[pools]]\nwarm = 4\nmax = 8\nshapes = {}").await;
    (0..3).for_each(|_| world.compute.fail_next(LaunchError::NoCapacity("none".into())));
    world.after(0).await;
    world.submit(&shaped("a", "cpu=4")).await;
    assert!(world.control.fleet().list_pools(&admin()).await.unwrap()[0].launch_error.is_some());
    assert_eq!((world.runners().await.len(), world.compute.machines().len()), (4, 1));
}
