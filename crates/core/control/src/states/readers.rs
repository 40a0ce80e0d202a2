//! The part of a state that each kind of reader gets.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tfleet_types::{
    AuditAction, Binding, Job, Principal, Problem, ProblemCode, Role, RootId, TeamName, Workspace,
    json_texts, limits,
};

use crate::{AuditEvent, Error, Result, StateFile, States};

pub enum Reader {
    User(Principal),
    /// A job that holds its lease.
    Job(Box<Job>),
}

impl Reader {
    pub fn team(&self) -> &TeamName {
        match self {
            Self::User(user) => &user.team,
            Self::Job(job) => &job.team,
        }
    }
}

/// An output as a state file holds it.
#[derive(Serialize, Deserialize)]
pub struct StateOutput {
    pub value: Option<Box<RawValue>>,
    #[serde(rename = "type", default)]
    pub kind: Value,
    #[serde(default)]
    pub sensitive: bool,
}

/// A state without the attributes of its resources.
#[derive(Serialize, Deserialize)]
pub struct StateOutline {
    version: u64,
    #[serde(default)]
    terraform_version: String,
    serial: u64,
    lineage: String,
    #[serde(default)]
    pub outputs: BTreeMap<String, StateOutput>,
    #[serde(default)]
    resources: Vec<ResourceOutline>,
}

#[derive(Serialize, Deserialize)]
struct ResourceOutline {
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    name: String,
    provider: Option<String>,
    #[serde(default)]
    instances: Vec<InstanceOutline>,
}

#[derive(Serialize, Deserialize)]
struct InstanceOutline {
    #[serde(skip_serializing_if = "Option::is_none")]
    index_key: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deposed: Option<String>,
    #[serde(default)]
    schema_version: u64,
    #[serde(skip_deserializing)]
    attributes: BTreeMap<String, Value>,
}

impl States {
    /// A job may read the outputs of its own repository's workspaces, and of those that grant it.
    pub async fn check_may_read_outputs(&self, job: &Job, of: &Workspace) -> Result<()> {
        let own = self.workspaces().workspace_by_key(&job.workspace_key()).await?;
        let repository = |binding: Option<&Binding>, root: Option<&RootId>| match binding {
            Some(binding) => Some(self.config().repository(&binding.repository)?.url.identity()),
            None => Some(root?.repository.clone()).filter(|it| !it.is_empty()),
        };
        let ours =
            repository(job.spec.binding.as_ref(), job.spec.root.as_ref().or(own.root.as_ref()));
        let is_neighbour = own.team == of.team
            && ours.is_some()
            && ours == repository(of.binding.as_ref(), of.root.as_ref());
        if own.key() == of.key() || of.grants(&own.key()) || is_neighbour {
            return Ok(());
        }
        let (own, of) = (own.name_for(&of.team), &of.name);
        let message = format!("workspace `{own}` may not read the outputs of workspace `{of}`");
        let hint = format!(
            "an admin grants that with `tfleet workspace set {of} --share-outputs-with {own}`"
        );
        Err(Problem::new(ProblemCode::Forbidden, message).hint(hint).into())
    }

    /// What `reader` may see of the current state, or `None` if there is no state. A job gets only
    /// the outputs. A user below the applier role gets no secret output.
    pub async fn outline_for(
        &self,
        reader: &Reader,
        workspace: &Workspace,
    ) -> Result<Option<StateOutline>> {
        workspace.check_state_is_here()?;
        if let Reader::Job(job) = reader {
            self.check_may_read_outputs(job, workspace).await?;
        }
        let Some(state) = &workspace.state else { return Ok(None) };
        if state.about.header.resources.is_none() {
            let message = format!("the state of workspace `{}` is encrypted", workspace.name);
            return Err(Problem::invalid(message).into());
        }
        let StateFile { json, about } = self.read_state(state.clone(), limits::STATE_BYTES).await?;
        // Serde's own message could quote a secret.
        let unreadable = |_| Error::from(Problem::invalid("the state's outputs cannot be read"));
        let mut outline: StateOutline = serde_json::from_slice(&json).map_err(unreadable)?;
        // With another lineage, an outline that is pushed by mistake cannot replace the state.
        outline.lineage = "redacted".into();
        let masked = match &about.job {
            Some(job) => {
                self.jobs().masked_values_of(&workspace.team, job).await?.unwrap_or_default()
            }
            None => Default::default(),
        };
        for output in outline.outputs.values_mut() {
            let json = output.value.as_ref().map_or("", |json| json.get());
            output.sensitive |= json_texts(json).any(|text| masked.contains(&text));
        }
        match reader {
            Reader::Job(_) => outline.resources.clear(),
            Reader::User(user) if user.role >= Role::Applier => {
                let event = AuditEvent::new(AuditAction::ReadState, "the outputs");
                self.audit_log().audit(user, event.in_workspace(&workspace.name)).await?;
            }
            Reader::User(_) => {
                for output in outline.outputs.values_mut().filter(|output| output.sensitive) {
                    (output.value, output.kind) = (None, json!("string"));
                }
            }
        }
        Ok(Some(outline))
    }
}
