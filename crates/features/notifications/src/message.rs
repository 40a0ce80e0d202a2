//! A notification's content, formatted for a webhook or for Slack.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tfleet_config::NoticeKind;
use tfleet_types::BreakGlass;
use tfleet_types::JobId;
use tfleet_types::TeamName;
use tfleet_types::Workspace;
use tfleet_types::{Changes, Job, PlannedChange, Timestamp, WorkspaceName, shorten};

const RESOURCES_IN_SLACK: usize = 10;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub(crate) kind: NoticeKind,
    #[serde(rename = "job")]
    pub(crate) about: About,
    pub(crate) at: Timestamp,
    workspace: WorkspaceName,
    text: String,
    changes: Option<Changes>,
    resources: Vec<PlannedChange>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct About {
    pub(crate) team: TeamName,
    #[serde(rename = "id")]
    job: Option<JobId>,
}

impl Message {
    pub(crate) fn break_glass(
        workspace: &Workspace,
        BreakGlass { cause, until }: &BreakGlass,
        at: Timestamp,
    ) -> Self {
        let Workspace { team, name, .. } = workspace;
        Self {
            kind: NoticeKind::BreakGlass,
            about: About { team: team.clone(), job: None },
            at,
            workspace: name.clone(),
            text: format!(
                "Workspace {name} of team {team}: {} broke the glass, and needs no approval until {until}: {}",
                cause.by, cause.reason
            ),
            changes: None,
            resources: Vec::new(),
        }
    }

    fn new(kind: NoticeKind, job: &Job, at: Timestamp, text: &str) -> Self {
        Self {
            kind,
            about: About { team: job.team.clone(), job: Some(job.id.clone()) },
            at,
            workspace: job.workspace.clone(),
            text: format!(
                "Workspace {} of team {}: {}",
                job.workspace,
                job.team,
                shorten(text, 2000)
            ),
            changes: job.plan_summary().map(|plan| plan.changes),
            resources: Vec::new(),
        }
    }

    pub(crate) fn failure(job: &Job, at: Timestamp) -> Self {
        let error = job.ending().and_then(|ending| ending.error.as_ref());
        let (operation, status) = (job.spec.kind.operation().as_str(), job.status().as_str());
        let cause = error.map(|error| format!(": {error}")).unwrap_or_default();
        Self::new(NoticeKind::Failure, job, at, &format!("{operation} {} {status}{cause}", job.id))
    }

    pub fn approval(plan: &Job, at: Timestamp) -> Self {
        let changes = plan.progress.plan.as_ref().map(|it| it.changes).unwrap_or_default();
        let command = if plan.review.lacks_approval { "approve" } else { "apply --plan" };
        let text = format!("a plan awaits approval ({changes}). Run: tfleet {command} {}", plan.id);
        Self::new(NoticeKind::Approval, plan, at, &text)
    }

    /// `sequel` is a sentence that says whether the drift is being corrected.
    pub fn drift(check: &Job, at: Timestamp, resources: &[PlannedChange], sequel: &str) -> Self {
        let changes = check.progress.plan.as_ref().map(|it| it.changes).unwrap_or_default();
        let text = format!("{} found drift ({changes}). {sequel}", check.id);
        Self { resources: resources.to_vec(), ..Self::new(NoticeKind::Drift, check, at, &text) }
    }

    fn event(&self) -> &'static str {
        match self.kind {
            NoticeKind::Drift => "workspace.drifted",
            NoticeKind::Failure => "job.failed",
            NoticeKind::Approval => "plan.awaiting_approval",
            NoticeKind::BreakGlass => "workspace.glass_broken",
        }
    }

    /// The id is the same in every attempt, so that a receiver can drop duplicates.
    pub(crate) fn id(&self) -> String {
        // Standard Webhooks joins the id to the timestamp with a dot, so the id may contain none.
        let of_workspace = || format!("{}-{}", self.workspace, self.at.as_millis());
        format!(
            "{}-{}",
            self.about.job.as_ref().map_or_else(of_workspace, ToString::to_string),
            self.event()
        )
        .replace('.', "-")
    }

    pub(crate) fn for_webhook(&self) -> Value {
        let Self { about, at, workspace, text, changes, resources, .. } = self;
        json!({
            "type": self.event(),
            "timestamp": at,
            "data": {
                "team": about.team,
                "workspace": workspace,
                "job": about.job,
                "text": text,
                "changes": changes,
                "resources": resources,
            },
        })
    }

    pub(crate) fn for_slack(&self) -> Value {
        let mut text = self.text.clone();
        for PlannedChange { address, action, .. } in self.resources.iter().take(RESOURCES_IN_SLACK)
        {
            text += &format!("\n• {} {address}", action.as_str());
        }
        if self.resources.len() > RESOURCES_IN_SLACK {
            text += "\n• and more";
        }
        // Slack reads `<!channel>` and links even where it reads no other markup.
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        json!({"text": text, "mrkdwn": false, "unfurl_links": false})
    }
}
