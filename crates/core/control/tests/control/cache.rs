//! Each team's cache.

use tfleet_api_types::*;
use tfleet_ports::{BlobKey, Blobs};
use tfleet_types::*;

use crate::world::*;

const DAY: u64 = 24 * 3600;

fn package(name: &str) -> CacheLabel {
    CacheLabel::Package { name: name.into() }
}

fn modules() -> CacheLabel {
    CacheLabel::Modules { calls: Digest::of("calls") }
}

impl World {
    async fn planning(&self, workspace: &str) -> Agent {
        self.start(&self.plan(workspace).await).await
    }

    async fn cache(&self, agent: &Agent, label: CacheLabel, text: &str) {
        let upload = CacheUpload { label, content: Content::of(text.as_bytes()) };
        self.put(self.control.agents().cache_upload(&agent.lease, &upload).await.unwrap(), text)
            .await;
    }

    async fn finds(
        &self,
        agent: &Agent,
        label: CacheLabel,
        any_of: Option<&[&str]>,
    ) -> Option<Digest> {
        let query =
            CacheQuery { label, digests: any_of.map(|all| all.iter().map(Digest::of).collect()) };
        let answer = self.control.agents().cache_download(&agent.lease, &query).await.unwrap();
        answer.download.map(|download| download.digest)
    }
}

#[tokio::test]
async fn package_serves_its_team_and_platform_and_modules_their_workspace() {
    let world = World::new("").await;
    let (first, same, other) =
        (world.planning("a").await, world.planning("a").await, world.planning("b").await);
    world.cache(&first, package("linux_amd64"), "zip").await;
    world.cache(&first, modules(), "old").await;
    world.cache(&first, modules(), "new").await;

    let pinned = Some(&["for a Mac", "zip"][..]);
    assert_eq!(world.finds(&other, package("linux_amd64"), pinned).await, Some(Digest::of("zip")));
    assert_eq!(world.finds(&other, package("linux_arm64"), pinned).await, None);
    assert_eq!(world.finds(&other, package("linux_amd64"), Some(&["new"])).await, None);
    assert_eq!(world.finds(&same, modules(), None).await, Some(Digest::of("new")));
    assert_eq!(world.finds(&other, modules(), None).await, None);

    let stranger = Principal { team: "web".parse().unwrap(), ..admin() };
    let job = world
        .control
        .jobs()
        .submit_request(&stranger, &request(Operation::Plan, "a"), None)
        .await
        .unwrap()
        .job;
    world.settle().await;
    let runner = world.control.jobs().show_job(&stranger, &job.id).await.unwrap().runner.unwrap();
    let machine =
        world.compute.machines().into_iter().find(|(_, data)| data.runner == runner).unwrap().0;
    let theirs =
        world.claim(machine.clone(), world.register(&machine, "nonce").await.unwrap()).await;
    assert_eq!(world.finds(&theirs, package("linux_amd64"), pinned).await, None);
}

#[tokio::test]
async fn reused_runner_adds_no_modules_and_an_unfinished_upload_is_no_answer() {
    let world = World::new("[[pools]]\nreuse = true").await;
    let agent = world.planning("a").await;
    world.cache(&agent, modules(), "modules").await;
    assert_eq!(world.finds(&agent, modules(), None).await, None);

    let mut upload = CacheUpload { label: package("any"), content: Content::of(b"zip") };
    world.control.agents().cache_upload(&agent.lease, &upload).await.unwrap();
    assert_eq!(world.finds(&agent, package("any"), Some(&["zip"])).await, None);
    upload.content.size = limits::CACHED_ARCHIVE_BYTES + 1;
    assert!(
        refusal(world.control.agents().cache_upload(&agent.lease, &upload).await)
            .message
            .contains("1 GiB")
    );
}

#[tokio::test]
async fn housekeeping_deletes_what_has_lost_its_place_or_is_not_used() {
    let world = World::new("").await;
    let stored = async || world.blobs.list(&BlobKey::new("cache").unwrap()).await.unwrap().len();
    let agent = world.planning("a").await;
    for number in 0..limits::CACHE_ENTRIES + 5 {
        world.cache(&agent, package("any"), &number.to_string()).await;
    }
    world.finish(&agent, Outcome::Succeeded, None).await.unwrap();
    world.after(20 * DAY).await;
    assert_eq!(stored().await, limits::CACHE_ENTRIES);

    let agent = world.planning("a").await;
    assert_eq!(world.finds(&agent, package("any"), Some(&["4", "5"])).await, Some(Digest::of("5")));
    world.finish(&agent, Outcome::Succeeded, None).await.unwrap();
    world.after(20 * DAY).await;
    assert_eq!(stored().await, 1);
    world.after(20 * DAY).await;
    assert_eq!(stored().await, 0);
}
