//! Plans and applies pull requests, and pushes to tracked branches. A pull request or a tracked
//! branch is called a **subject**.
//!
//! A webhook, or the end of a job, only marks the subject's [inbox] as due. The reporter then runs
//! a [reconcile] pass: it reads the forge and the jobs as they are now, [decides](decide), starts
//! jobs and [publishes](publish). So deliveries may come late, twice or out of order, and a write
//! to the forge that fails is retried in the next pass.

mod catch_up;
mod command;
mod decide;
mod event;
#[cfg(test)]
mod fixture;
mod holds;
mod inbox;
mod limits;
mod markdown;
mod new_jobs;
mod publish;
mod pull_record;
mod reconcile;
mod records;
mod render;
mod root;
mod routes;
mod subject;

use crate::pull_record::PullRecord;
use crate::root::{Root, Step};
use std::collections::BTreeMap;
use std::sync::Arc;
use tfleet_dependencies::PullRequests;
use tfleet_types::Workspace;

use async_trait::async_trait;
pub use event::Receipt;
pub use holds::Holds;
pub use routes::{api, links, openapi, webhooks};
use tfleet_control::feature::Db;
use tfleet_control::{Control, Error, Feature, Result, Subscriber};
use tfleet_ports::{Forge, ForgeError, Ports, Unavailable};
use tfleet_types::{Event, GitLogin, Job, Problem, RepositoryName, Source};

use crate::subject::VcsSubject;

pub struct Pulls {
    ports: Ports,
    db: Db,
    forges: BTreeMap<RepositoryName, Arc<dyn Forge>>,
}

impl Pulls {
    /// `forges` has an entry for each repository whose config names a forge.
    pub fn new(ports: &Ports, forges: BTreeMap<RepositoryName, Arc<dyn Forge>>) -> Self {
        Self { db: Db::new(ports), ports: ports.clone(), forges }
    }
}

#[async_trait]
impl Subscriber for Pulls {
    fn name(&self) -> &'static str {
        "pulls"
    }

    async fn handle(&self, event: &Event) -> Result<(), Unavailable> {
        let subject = event.subject.as_deref().filter(|_| event.status.is_final());
        let Some(subject) = subject.and_then(VcsSubject::parse) else { return Ok(()) };
        let marked_due = self.mark_due(&subject, |_| Ok(())).await;
        marked_due.map(drop).map_err(|error| {
            Unavailable::because(format!("schedule an update of {subject}"), error)
        })
    }
}

#[async_trait]
impl PullRequests for Pulls {
    async fn has_settled(&self, subject: &str, reader: &Workspace) -> Result<Option<bool>> {
        let Some(subject) = VcsSubject::parse(subject) else { return Ok(None) };
        let is_live =
            self.db.get::<PullRecord>(&subject).await?.is_some_and(|it| it.live_round().is_some());
        let roots = self.db.list::<Root>(&records::roots_of(&subject)).await?;
        let is_bound =
            reader.binding.as_ref().is_some_and(|it| it.repository == subject.repository);
        let root = roots
            .iter()
            .find(|it| is_bound && it.workspace == reader.name && it.step != Step::Unasked);
        Ok(root.and_then(|root| match root.is_settled() {
            true => Some(true),
            // Nobody can comment on a branch, so only what is under way there will be applied.
            false if subject.pull().is_none() => {
                (root.apply_request.is_some() || root.outdated).then_some(false)
            }
            false => (is_live || root.is_applying()).then_some(false),
        }))
    }
}

#[async_trait]
impl Feature for Pulls {
    async fn work(&self, control: &Control) -> Result<()> {
        let (reconciled, caught_up) =
            tokio::join!(self.reconcile_due(control), self.catch_up(control));
        reconciled.and(caught_up)
    }

    /// Gives a login only for the repository's own URL, since a job in one of its workspaces may
    /// fetch from any other URL.
    async fn git_login(&self, control: &Control, job: &Job) -> Result<Option<GitLogin>> {
        let Source::Git(git) = &job.spec.source else { return Ok(None) };
        let bound_to = job.spec.binding.as_ref().map(|binding| binding.repository.clone());
        let name = VcsSubject::of(job).map(|subject| subject.repository).or(bound_to);
        let repository = name.and_then(|name| control.config().repository(&name));
        let repository = repository.filter(|it| it.url == git.url && it.team == job.team);
        let forge = repository.and_then(|it| self.forges.get(&it.name));
        let Some(forge) = forge.filter(|_| git.url.as_str().starts_with("http")) else {
            return Ok(None);
        };
        forge.git_login().await.map(Some).map_err(|error| match error {
            ForgeError::Unavailable { cause, .. } => Error::Unavailable(Unavailable(cause)),
            _ => Problem::failed(format!("the forge gave no token to fetch with: {error}")).into(),
        })
    }
}
