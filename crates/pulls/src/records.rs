//! The keys of this feature's records.

use tfleet_control::feature::{Features, Record};
use tfleet_model::{CommitHash, Digest, RepositoryName, WorkspaceName};
use tfleet_ports::{Key, Query};

use crate::agenda::Agenda;
use crate::catch_up::CatchUp;
use crate::holds::Hold;
use crate::limits::WATCHERS;
use crate::review::Review;
use crate::root::Root;
use crate::topic::Topic;

/// Every topic, by when it is next to have a turn.
pub(crate) const AGENDA: &str = "agenda";
pub(crate) const CATCH_UPS: &str = "redeliveries";

fn partition(topic: &Topic) -> String {
    format!("topic#{}", topic.key())
}

pub(crate) fn roots_of(topic: &Topic) -> Query {
    Query::new(partition(topic), usize::MAX).prefix("root#")
}

pub(crate) fn holds_in(repository: &RepositoryName) -> Query {
    Query::new(format!("held#{repository}"), usize::MAX)
}

/// The open pull requests whose statuses are on `commit`.
pub(crate) fn pulls_at(repository: &RepositoryName, commit: &CommitHash) -> Query {
    Query::new(format!("heads#{repository}#{commit}"), WATCHERS)
}

/// The roots that would show a hold on `workspace`.
pub(crate) fn watchers_of(repository: &RepositoryName, workspace: &WorkspaceName) -> Query {
    Query::new(format!("watchers#{repository}#{workspace}"), WATCHERS)
}

impl Record for Agenda {
    type Owner = Features;
    type Id = Topic;

    fn id(&self) -> Topic {
        self.topic.clone()
    }

    fn key(topic: &Topic) -> Key {
        Key::new(partition(topic), "agenda")
    }

    fn indexes(&self) -> Vec<Key> {
        vec![Key::new(AGENDA, format!("{}#{}", self.next_turn().sort_key(), self.topic.key()))]
    }
}

impl Record for Review {
    type Owner = Features;
    type Id = Topic;

    fn id(&self) -> Topic {
        self.topic.clone()
    }

    fn key(topic: &Topic) -> Key {
        Key::new(partition(topic), "review")
    }

    fn indexes(&self) -> Vec<Key> {
        let Self { topic, posted_to, .. } = self;
        let targets = posted_to.iter().filter(|_| topic.pull().is_some());
        targets
            .map(|it| Key::new(pulls_at(&topic.repository, &it.commit).partition, topic.key()))
            .collect()
    }
}

impl Record for Root {
    type Owner = Features;
    type Id = (Topic, String);

    fn id(&self) -> Self::Id {
        (self.topic.clone(), self.found.name.clone())
    }

    fn key((topic, name): &Self::Id) -> Key {
        Key::new(partition(topic), format!("root#{}", Digest::of(name)))
    }

    fn indexes(&self) -> Vec<Key> {
        let Self { topic, workspace, found, .. } = self;
        let sort = format!("{}#{}", topic.key(), Digest::of(&found.name));
        let key = Key::new(watchers_of(&topic.repository, workspace).partition, sort);
        self.watches_holds.then_some(key).into_iter().collect()
    }
}

impl Record for Hold {
    type Owner = Features;
    type Id = (RepositoryName, WorkspaceName);

    fn id(&self) -> Self::Id {
        (self.repository.clone(), self.workspace.clone())
    }

    fn key((repository, workspace): &Self::Id) -> Key {
        Key::new(holds_in(repository).partition, workspace.as_str())
    }
}

impl Record for CatchUp {
    type Owner = Features;
    type Id = RepositoryName;

    fn id(&self) -> RepositoryName {
        self.repository.clone()
    }

    fn key(repository: &RepositoryName) -> Key {
        Key::new(CATCH_UPS, repository.as_str())
    }
}
