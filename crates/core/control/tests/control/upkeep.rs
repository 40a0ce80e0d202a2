//! Event delivery, housekeeping and retention.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tfleet_api_types::*;
use tfleet_control::{Extensions, Subscriber};
use tfleet_ports::{BlobKey, Blobs, Commit, Expect, Secrets, Store, Unavailable, Version, Write};
use tfleet_types::JobStatus::{Queued, Running, Succeeded};
use tfleet_types::*;

use crate::world::*;

struct Listener {
    name: &'static str,
    down: Mutex<bool>,
    heard: Mutex<Vec<JobStatus>>,
}

#[async_trait]
impl Subscriber for Listener {
    fn name(&self) -> &'static str {
        self.name
    }

    async fn handle(&self, event: &Event) -> Result<(), Unavailable> {
        if *self.down.lock() {
            return Err(Unavailable("down".into()));
        }
        self.heard.lock().push(event.status);
        Ok(())
    }
}

#[tokio::test]
async fn subscriber_that_was_down_misses_nothing_and_others_get_each_event_once() {
    let listener =
        |name, down: bool| Arc::new(Listener { name, down: down.into(), heard: Mutex::default() });
    let (flaky, steady) = (listener("flaky", true), listener("steady", false));
    let subscribers: Vec<Arc<dyn Subscriber>> = vec![flaky.clone(), steady.clone()];
    let world = World::with("", Extensions { subscribers, ..Default::default() }).await;
    world.complete(&world.plan("w").await).await;
    *flaky.down.lock() = false;
    for _ in 0..2 {
        world.after(60).await;
    }
    for listener in [flaky, steady] {
        assert_eq!(*listener.heard.lock(), [Queued, Running, Succeeded]);
    }
}

#[tokio::test]
async fn housekeeping_leaves_only_the_workspace_its_state_and_its_last_apply() {
    const DAY: u64 = 24 * 3600;
    let world = World::new("").await;
    let bundle = world.user_upload(UploadKind::Bundle, "files").await;
    let mut request = request(Operation::Apply, "w");
    request.source =
        Source::Upload { bundle, dir: Default::default(), location: Default::default() };
    let job =
        world.control.jobs().submit_request(&admin(), &request, Some("key")).await.unwrap().job.id;
    world.settle().await;
    let agent = world.start(&job).await;
    world.permit(&agent, "nonce").await.unwrap();
    for kind in [JobUploadKind::Artifact, JobUploadKind::Log { chunk: 0 }] {
        world.upload(&agent, kind, "content").await.unwrap();
    }
    world.finish(&agent, Outcome::Succeeded, Some(&state("a", 1))).await.unwrap();

    let last = world.apply("w").await;
    world.complete(&last).await;

    world.after(29 * DAY).await;
    assert_eq!(world.status(&job).await, Succeeded);
    world.after(DAY).await;
    let partitions =
        || -> Vec<_> { world.store.items().into_iter().map(|item| item.key.partition).collect() };
    let last = format!("job#default#{last}");
    let lasting = [
        "all-reported",
        "fingerprints",
        "finished",
        &last,
        "jobs#default",
        "jobs#default#w",
        "roots#default",
        "states#default#w",
        "workspace#default#w",
        "workspaces#default",
    ];
    assert!(!partitions().contains(&format!("job#default#{job}")));
    world.after(369 * DAY).await;
    assert_eq!(partitions(), [&lasting[..1], &["audit#default"; 2], &lasting[1..]].concat());
    world.after(2 * DAY).await;
    assert_eq!(partitions(), lasting);
    assert!(matches!(&world.blobs.keys()[..], [only] if only.as_str().starts_with("states/")));
}

#[tokio::test]
async fn lost_job_is_kept_until_someone_has_looked() {
    let world = World::new("[jobs]\nretention = \"1h\"").await;
    let (job, agent) = world.applying("w").await;
    world.compute.stop(&agent.machine);
    for seconds in [0, 7200] {
        world.after(seconds).await;
    }
    assert_eq!(world.status(&job).await, JobStatus::Lost);
}

#[tokio::test]
async fn record_from_a_newer_format_is_refused_and_left_alone() {
    let world = World::new("").await;
    let job = world.plan("w").await;
    let item = world.store.items().into_iter().find(|item| item.key.sort == "job").unwrap();
    let body = Some(item.body.replace(r#"{"format":2,"#, r#"{"format":3,"#));
    let writes = vec![Write { key: item.key, expect: Expect::Any, body }];
    world.store.commit(&Commit { id: Version(0), writes }).await.unwrap();

    let before = world.store.items();
    let error = world.control.jobs().cancel_job(&admin(), &job, false).await.unwrap_err();
    assert!(error.to_string().contains("newer tfleet"));
    assert_eq!(world.store.items(), before);
}

#[tokio::test]
async fn webhook_secret_goes_a_month_after_its_repository_unless_a_person_made_it() {
    const DAY: u64 = 24 * 3600;
    let config = "repositories = [{ name = 'made', url = '/a' }, { name = 'given', url = '/b' }]";
    let mut world = World::new(config).await;
    let [made, given] = ["webhook-made", "webhook-given"].map(|name| name.parse().unwrap());
    world.secrets.get_or_create(&given, "a person's".into()).await.unwrap();
    for repository in &world.control.config().repositories {
        world.control.vault().ensure_webhook_secret(repository).await.unwrap();
    }
    for (config, days, kept) in [("", 29, true), (config, 60, true), ("", 29, true), ("", 1, false)]
    {
        world.restart(config).await;
        world.after(0).await;
        world.after(days * DAY).await;
        assert_eq!(world.secrets.get(&made).await.unwrap().is_some(), kept);
    }
    assert!(world.secrets.get(&given).await.unwrap().is_some());
}

#[tokio::test]
async fn deleting_the_admin_secret_replaces_the_token() {
    let (world, name) = (World::new("").await, SecretName::admin_token());
    let token = async || {
        world.control.identity().ensure_admin_token().await.unwrap();
        world.secrets.get(&name).await.unwrap().unwrap()
    };
    let first = token().await;
    assert_eq!(token().await, first);
    assert_eq!(world.control.identity().authenticate(&first).await, Ok(Principal::admin()));

    world.secrets.delete(&name).await.unwrap();
    assert!(world.control.identity().authenticate(&token().await).await.is_ok());
    assert_eq!(
        refusal(world.control.identity().authenticate(&first).await).code,
        ProblemCode::Unauthenticated
    );

    world.secrets.delete(&name).await.unwrap();
    world.secrets.get_or_create(&name, "password".into()).await.unwrap();
    assert!(
        refusal(world.control.identity().ensure_admin_token().await)
            .message
            .contains("admin-token")
    );
}

/// The idle cost in `docs/guides/aws.md` depends on these counts. Each extra provider adds one read
/// to scale-down.
#[tokio::test]
async fn idle_sweeps_make_a_few_reads_and_wake_nobody() {
    use tfleet_ports::Function::{Housekeeping, JobRetry, Reporter, ScaleDown};
    let world = World::new("").await;
    world.complete(&world.apply("w").await).await;
    let items = world.store.items();
    for (function, reads) in [(ScaleDown, 3), (JobRetry, 5), (Reporter, 3), (Housekeeping, 13)] {
        let before = world.store.calls();
        world.control.fleet().run(function).await.unwrap();
        assert_eq!(world.store.calls() - before, reads, "{function:?}");
    }
    assert_eq!((world.store.items(), world.queue.take().len()), (items, 0));
}

#[tokio::test]
async fn files_that_are_kept_with_their_job_follow_a_longer_retention() {
    const DAY: u64 = 24 * 3600;
    let mut world = World::new("").await;
    let (team, bundle) = (admin().team, world.user_upload(UploadKind::Bundle, "files").await);
    let retention = world.control.config().jobs.retention;
    world.control.storage().keep_bundle_for(retention, &team, &bundle).await.unwrap();
    world.restart("[jobs]\nretention = '90d'").await;
    for (days, is_kept) in [(40, true), (50, true), (2, false)] {
        world.after(days * DAY).await;
        assert_eq!(world.control.storage().has_bundle(&team, &bundle).await.unwrap(), is_kept);
    }
}

#[tokio::test]
async fn pass_that_is_cut_off_in_the_history_has_deleted_the_orphaned_inputs() {
    let world = World::new("[jobs]\nretention = '1h'").await;
    let job = world.plan("w").await;
    world.upload(&world.start(&job).await, JobUploadKind::Log { chunk: 0 }, "log").await.unwrap();
    world.control.jobs().cancel_job(&admin(), &job, true).await.unwrap();
    world.after(600).await;
    let orphan = format!("inputs/default/{}", JobId::generate(world.job(&job).await.created_at, 1));
    world.blobs.put(&BlobKey::new(orphan).unwrap(), "secret".into()).await.unwrap();

    world.clock.advance(std::time::Duration::from_secs(7200));
    world.blobs.hang_on_deleting("logs/");
    let pass = world.control.fleet().run(tfleet_ports::Function::Housekeeping);
    assert!(futures_util::FutureExt::now_or_never(pass).is_none());
    assert!(matches!(&world.blobs.keys()[..], [only] if only.as_str().starts_with("logs/")));
}
