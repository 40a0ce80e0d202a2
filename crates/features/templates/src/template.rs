//! A template and its versions, as they are stored.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tfleet_api_types::{TemplateAccess, TemplateView, VersionStatus, VersionView};
use tfleet_types::{
    Binding, Digest, JobId, Problem, Source, Tags, TeamName, TemplateName, Timestamp,
};

use crate::stock::PrebuildPool;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct TemplateRef {
    pub(crate) team: TeamName,
    pub(crate) name: TemplateName,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Template {
    pub(crate) at: TemplateRef,
    pub(crate) created_at: Timestamp,
    pub(crate) versions: u32,
    pub(crate) active: Option<u32>,
    /// Versions up to this number are not promoted when their import ends, because a later push or
    /// promotion has won.
    chosen_after: u32,
    pub(crate) archived: bool,
    #[serde(default)]
    pub(crate) access: Option<TemplateAccess>,
    /// The versions whose import has not been settled.
    pub(crate) importing: Vec<u32>,
    pub(crate) stock: PrebuildPool,
    /// When the reporter next processes the template.
    pub(crate) due: Option<Timestamp>,
    /// When the lease of a running pass expires.
    pub(crate) busy_until: Option<Timestamp>,
}

impl Template {
    pub(crate) fn new(at: TemplateRef, now: Timestamp) -> Self {
        Self {
            at,
            created_at: now,
            versions: 0,
            active: None,
            chosen_after: 0,
            archived: false,
            access: None,
            importing: Vec::new(),
            stock: PrebuildPool::default(),
            due: None,
            busy_until: None,
        }
    }

    pub(crate) fn mark_due_by(&mut self, time: Timestamp) {
        self.due = Some(self.due.map_or(time, |due| due.min(time)));
    }

    pub(crate) fn next_due(&self) -> Option<Timestamp> {
        self.due.map(|due| self.busy_until.map_or(due, |busy| due.max(busy)))
    }

    pub(crate) fn promote(&mut self, version: u32, now: Timestamp) {
        self.activate(version, self.versions, now);
    }

    /// Imports end in any order, and the one that was pushed last wins.
    pub(crate) fn offer(&mut self, version: u32, now: Timestamp) {
        if version > self.chosen_after {
            self.activate(version, version, now);
        }
    }

    fn activate(&mut self, version: u32, chosen_after: u32, now: Timestamp) {
        if self.active != Some(version) {
            self.stock = PrebuildPool::default();
        }
        (self.active, self.chosen_after) = (Some(version), chosen_after);
        self.mark_due_by(now);
    }

    pub(crate) fn active_version(&self) -> Result<u32, Problem> {
        let name = &self.at.name;
        self.active.ok_or_else(|| {
            Problem::conflict(format!("template `{name}` has no active version"))
                .hint(format!("see `tfleet template show {name}`"))
        })
    }

    pub(crate) fn view(&self) -> TemplateView {
        TemplateView {
            name: self.at.name.clone(),
            created_at: self.created_at,
            versions: self.versions,
            active_version: self.active,
            archived: self.archived,
            access: self.access.clone(),
            prebuilds: self.stock.counts.clone(),
            prebuild_error: self.stock.error.clone(),
        }
    }
}

/// A template version. Once its import has ended, only `archived` changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub(crate) template: TemplateRef,
    pub(crate) number: u32,
    pub(crate) message: String,
    pub(crate) actor: String,
    pub(crate) created_at: Timestamp,
    pub(crate) source: Source,
    pub(crate) binding: Option<Binding>,
    pub(crate) tags: Tags,
    /// The variables' values, encrypted, since any may be secret.
    pub(crate) variables: Option<String>,
    /// The names of the variables that were pushed as sensitive.
    #[serde(default)]
    pub(crate) sensitive: BTreeSet<String>,
    pub(crate) job: JobId,
    pub(crate) wants_promotion: bool,
    pub(crate) import: Import,
    pub(crate) archived: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub(crate) enum Import {
    Running,
    Failed {
        error: Problem,
    },
    Ready {
        blueprint: Digest,
        /// The source that builds run in. It is always an upload.
        files: Source,
    },
}

impl Version {
    /// The version's blueprint and files. Fails unless the import has succeeded.
    pub(crate) fn ready(&self) -> Result<(&Digest, &Source), Problem> {
        let why = match &self.import {
            Import::Ready { blueprint, files } => return Ok((blueprint, files)),
            Import::Running => "is still being imported",
            Import::Failed { .. } => "failed its import",
        };
        Err(self.refuse(why).hint(format!("see `tfleet job logs {}`", self.job)))
    }

    pub(crate) fn check_not_archived(&self) -> Result<(), Problem> {
        let undo = format!(
            "tfleet template archive {} --version {} --undo",
            self.template.name, self.number
        );
        if self.archived {
            Err(self.refuse("is archived").hint(format!("`{undo}` brings it back")))
        } else {
            Ok(())
        }
    }

    pub(crate) fn refuse(&self, why: &str) -> Problem {
        Problem::conflict(format!(
            "version {} of template `{}` {why}",
            self.number, self.template.name
        ))
    }

    pub(crate) fn view(&self, template: &Template) -> VersionView {
        let (status, error) = match &self.import {
            Import::Running => (VersionStatus::Importing, None),
            Import::Failed { error } => (VersionStatus::Failed, Some(error.clone())),
            Import::Ready { .. } if template.active == Some(self.number) => {
                (VersionStatus::Active, None)
            }
            Import::Ready { .. } => (VersionStatus::Ready, None),
        };
        VersionView {
            template: self.template.name.clone(),
            version: self.number,
            status: if self.archived { VersionStatus::Archived } else { status },
            message: self.message.clone(),
            actor: self.actor.clone(),
            created_at: self.created_at,
            source: self.source.clone(),
            binding: self.binding.clone(),
            tags: self.tags.clone(),
            job: self.job.clone(),
            error,
            contents: None,
        }
    }
}
