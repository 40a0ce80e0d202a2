//! A Workspace's outputs, in its status and in its Secret.

use std::collections::BTreeMap;

use serde_json::Value;
use tfleet_types::{Problem, WorkspaceName};

use crate::Result;
use crate::connection::Connection;
use crate::kinds::Workspace;
use crate::managed::Pass;
use crate::values::Secrets;

/// The size limit for outputs in the status. The controller holds every status in memory.
const SHOWN_BYTES: usize = 64 * 1024;

impl Pass<'_, Workspace> {
    /// Fetches the outputs only if the workspace, the resource or its Secret has changed, because
    /// the server reads the whole state to answer.
    pub(super) async fn publish_outputs(
        &mut self,
        name: &WorkspaceName,
        secrets: &Secrets,
    ) -> Result<()> {
        let workspace = self.fleet.workspace(name).await?;
        let mut connection = match &self.resource.spec.write_connection_secret_to_ref {
            Some(secret) => {
                Some(Connection::open(self.namespace, self.resource, &secret.name).await?)
            }
            None => None,
        };
        let stamp = |connection: &Option<Connection<'_>>| {
            let secret =
                connection.as_ref().map(|it| it.version().unwrap_or_else(|| "none".into()));
            let resource = self.resource.metadata.generation.unwrap_or_default();
            Some(format!("{}/{resource}/{}", workspace.generation, secret.unwrap_or_default()))
        };
        // Halfway through an apply, the state may lack some outputs.
        let is_midway = workspace.held_by.is_some() && workspace.held_by == workspace.applied_by;
        if is_midway && self.seen.outputs_stamp.is_some()
            || self.seen.outputs_stamp == stamp(&connection)
        {
            return Ok(());
        }

        let (mut shown, mut hidden, mut room) = (BTreeMap::new(), Vec::new(), SHOWN_BYTES);
        let (mut data, mut in_json) = (BTreeMap::new(), Vec::new());
        for (key, output) in self.fleet.outputs(name).await? {
            let json = output.value.as_ref().map_or("null", |json| json.get());
            let value: Value = serde_json::from_str(json).map_err(|_| {
                Problem::failed(format!(
                    "output `{key}` is nested too deeply, or has too large a number"
                ))
            })?;
            // A number stays as the engine wrote it.
            let text = match &value {
                Value::String(text) => text.clone(),
                Value::Array(_) | Value::Object(_) => value.to_string(),
                _ => json.to_owned(),
            };
            in_json.extend((!value.is_string()).then(|| key.clone()));
            match room.checked_sub(key.len() + text.len()) {
                // Kubernetes would drop a null.
                Some(left) if !output.sensitive && !value.is_null() && !secrets.are_in(&value) => {
                    room = left;
                    shown.insert(key.clone(), value);
                }
                _ => hidden.push(key.clone()),
            }
            data.insert(key, text);
        }
        if let Some(connection) = &mut connection {
            connection.write(data, &in_json).await?;
        }
        let stamp = stamp(&connection);
        (self.seen.outputs, self.seen.hidden_outputs, self.seen.outputs_stamp) =
            (shown, hidden, stamp);
        Ok(())
    }
}
