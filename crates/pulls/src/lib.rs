//! Plans and applies pull requests, and pushes to tracked branches. Each of those is a **topic**.
//!
//! A webhook, or the end of a job, only puts its topic on the [agenda]. The reporter then gives the
//! topic a [turn]: it reads the forge and the jobs as they are now, [decides](decide), starts jobs
//! and [publishes](publish). So deliveries may come late, twice or out of order, and whatever a
//! forge fails to take is sent at the next turn.

mod agenda;
mod catch_up;
mod command;
mod decide;
mod errands;
#[cfg(test)]
mod fixture;
mod holds;
mod limits;
mod markdown;
mod news;
mod publish;
mod records;
mod render;
mod review;
mod root;
mod routes;
mod topic;
mod turn;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
pub use holds::Holds;
pub use routes::{api, links, openapi, webhooks};
use tfleet_control::feature::Db;
use tfleet_control::{Control, Error, Feature, Result, Subscriber};
use tfleet_model::{Event, GitLogin, Job, Problem, RepositoryName, Source};
use tfleet_ports::{Forge, ForgeError, Ports, Unavailable};

use crate::topic::Topic;

pub struct Pulls {
    ports: Ports,
    db: Db,
    forges: BTreeMap<RepositoryName, Arc<dyn Forge>>,
}

impl Pulls {
    /// `forges` has one for each repository whose config names one.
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
        let topic = event.topic.as_deref().filter(|_| event.status.is_final());
        let Some(topic) = topic.and_then(Topic::parse) else { return Ok(()) };
        let stirred = self.stir(&topic, |_| Ok(())).await;
        stirred.map(drop).map_err(|error| Unavailable::because(format!("stir {topic}"), error))
    }
}

#[async_trait]
impl Feature for Pulls {
    async fn work(&self, control: &Control) -> Result<()> {
        let (turns, caught_up) = tokio::join!(self.give_turns(control), self.catch_up(control));
        turns.and(caught_up)
    }

    /// Only for the repository's own address: any other may be planned in its workspaces too.
    async fn git_login(&self, control: &Control, job: &Job) -> Result<Option<GitLogin>> {
        let Source::Git(git) = &job.spec.source else { return Ok(None) };
        let bound_to = job.spec.binding.as_ref().map(|binding| binding.repository.clone());
        let name = Topic::of(job).map(|topic| topic.repository).or(bound_to);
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
