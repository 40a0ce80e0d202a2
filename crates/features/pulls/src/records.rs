//! The keys of this feature's records.

use crate::reconcile::Previews;
use tfleet_control::feature::{Features, Record};
use tfleet_ports::{Key, Query};
use tfleet_types::{CommitHash, Digest, RepositoryName, WorkspaceName};

use crate::catch_up::CatchUp;
use crate::holds::Hold;
use crate::inbox::Inbox;
use crate::limits::WATCHERS;
use crate::pull_record::PullRecord;
use crate::root::Root;
use crate::subject::VcsSubject;

/// The index of all inboxes, sorted by the time of their next reconcile pass.
pub(crate) const INBOXES: &str = "agenda";
pub(crate) const CATCH_UPS: &str = "redeliveries";

fn partition(subject: &VcsSubject) -> String {
    format!("topic#{}", subject.key())
}

pub(crate) fn roots_of(subject: &VcsSubject) -> Query {
    Query::new(partition(subject), usize::MAX).prefix("root#")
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

impl Record for Inbox {
    type Owner = Features;
    type Id = VcsSubject;

    fn id(&self) -> VcsSubject {
        self.subject.clone()
    }

    fn key(subject: &VcsSubject) -> Key {
        Key::new(partition(subject), "agenda")
    }

    fn indexes(&self) -> Vec<Key> {
        vec![Key::new(INBOXES, format!("{}#{}", self.next_pass().sort_key(), self.subject.key()))]
    }
}

impl Record for PullRecord {
    type Owner = Features;
    type Id = VcsSubject;

    fn id(&self) -> VcsSubject {
        self.subject.clone()
    }

    fn key(subject: &VcsSubject) -> Key {
        Key::new(partition(subject), "review")
    }

    fn indexes(&self) -> Vec<Key> {
        let Self { subject, posted_to, .. } = self;
        let targets = posted_to.iter().filter(|_| subject.pull().is_some());
        targets
            .map(|it| Key::new(pulls_at(&subject.repository, &it.commit).partition, subject.key()))
            .collect()
    }
}

impl Record for Root {
    type Owner = Features;
    type Id = (VcsSubject, String);

    fn id(&self) -> Self::Id {
        (self.subject.clone(), self.found.name.clone())
    }

    fn key((subject, name): &Self::Id) -> Key {
        Key::new(partition(subject), format!("root#{}", Digest::of(name)))
    }

    fn indexes(&self) -> Vec<Key> {
        let Self { subject, workspace, found, .. } = self;
        let sort = format!("{}#{}", subject.key(), Digest::of(&found.name));
        let key = Key::new(watchers_of(&subject.repository, workspace).partition, sort);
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

impl Record for Previews {
    type Owner = Features;
    type Id = VcsSubject;

    fn id(&self) -> VcsSubject {
        self.subject.clone()
    }

    fn key(subject: &VcsSubject) -> Key {
        Key::new(partition(subject), "previews")
    }
}
