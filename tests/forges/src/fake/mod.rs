//! Fakes of GitHub and GitLab over real git repositories.

mod changes;
mod git;
mod github;
mod gitlab;
mod hooks;
mod server;
mod world;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
pub(crate) use github::APP_ID;
use hooks::{Hook, Hooks, Log};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use world::{Actor, Status, World};

use crate::site::{Edit, Host, MergeStyle, Verdict};
use crate::{Kind, SeenStatus, User};

pub(crate) struct Fake {
    runtime: Runtime,
    address: SocketAddr,
    pub(crate) world: Arc<Mutex<World>>,
}

impl Fake {
    pub(crate) fn start(kind: Kind) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (log, (queue, queued)) = (Log::default(), tokio::sync::mpsc::unbounded_channel());
        runtime.spawn(hooks::deliver(queued, log.clone()));
        let world = Arc::new(Mutex::new(World::new(kind, Hooks::new(log, queue))));
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let routes = Router::new().fallback(server::handle).with_state(world.clone());
        runtime.spawn(axum::serve(listener, routes).into_future());
        Self { runtime, address, world }
    }

    pub(crate) fn replay_deliveries(&self) {
        let (messages, http) = (self.world.lock().hooks.messages.clone(), crate::http_client());
        for message in messages.iter().rev() {
            let status = self.runtime.block_on(message.send(&http));
            assert_ne!(status, 0, "{} did not answer", message.url);
        }
    }
}

impl Host for Fake {
    fn address(&self) -> SocketAddr {
        self.address
    }

    fn credential(&self) -> String {
        self.world.lock().app.as_ref().map_or_else(|| Actor::Bot.token(), |app| app.pem.clone())
    }

    fn token(&self, user: User) -> String {
        Actor::Person(user).token()
    }

    fn add_webhook(&self, url: &str, secret: &str) {
        let mut world = self.world.lock();
        world.hooks.all.push(Hook { url: url.into(), secret: secret.into() });
    }

    fn fork(&self, user: User) {
        let mut world = self.world.lock();
        if world.forks.insert(user) {
            let path = world.repositories.path(&user.fork());
            world.repositories.git(&["clone", "--bare", ".", &path]).unwrap();
        }
    }

    fn open(&self, user: User, branch: &str, base: &str, is_draft: bool) -> u64 {
        self.world.lock().open(user, branch, base, is_draft)
    }

    fn edit(&self, number: u64, edit: Edit<'_>) {
        self.world.lock().edit(number, &edit);
    }

    fn comment(&self, user: User, number: u64, text: &str) {
        self.world.lock().add_comment(Actor::Person(user), number, text);
    }

    fn review(&self, user: User, number: u64, verdict: Verdict) {
        self.world.lock().review(user, number, verdict);
    }

    fn try_merge(&self, number: u64, style: MergeStyle) -> Result<(), String> {
        self.world.lock().merge(number, style)
    }

    fn require_statuses(&self, names: &[&str]) {
        self.world.lock().required = Some(names.iter().map(|&name| name.into()).collect());
    }

    fn set_status(&self, commit: &str, name: &str, state: &str) {
        let seen = SeenStatus { state: state.into(), description: String::new(), url: None };
        let mut world = self.world.lock();
        let pipeline = (world.kind == Kind::GitLab).then(|| world.pipeline_for(commit));
        world.statuses.push(Status { commit: commit.into(), name: name.into(), seen, pipeline });
    }

    fn bot_comments(&self, number: u64) -> Vec<String> {
        let world = self.world.lock();
        let ours = world.comments_on(number).filter(|comment| comment.author == Actor::Bot);
        ours.map(|comment| comment.body.clone()).collect()
    }

    fn delete_bot_comments(&self, number: u64) {
        self.world.lock().comments.retain(|one| one.number != number || one.author != Actor::Bot);
    }

    fn statuses(&self, commit: &str) -> BTreeMap<String, SeenStatus> {
        let mut all = self.world.lock().latest_statuses(commit);
        for seen in all.values_mut().filter(|seen| seen.state == "running") {
            seen.state = "pending".into();
        }
        all
    }

    fn as_fake(&self) -> &Fake {
        self
    }
}
