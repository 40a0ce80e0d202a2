//! Copying a workspace's state history, oldest first.

use serde::Deserialize;
use tfleet_api_types::{SettingsRequest, StateImport};
use tfleet_client::Payload;
use tfleet_types::{
    Problem, ProblemCode, Result, StateHeader, StateVersion, Timestamp, WorkspaceName, limits,
};

use crate::hcp::Resource;
use crate::{Migration, SourceWorkspace};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct SourceState {
    created_at: Timestamp,
    hosted_state_download_url: Option<String>,
}

impl Migration<'_> {
    /// The source's versions after `last`, newest first.
    pub(crate) async fn new_states(
        &self,
        workspace: &SourceWorkspace,
        last: Option<&StateVersion>,
    ) -> Result<Vec<Resource<SourceState>>> {
        let path = format!(
            "state-versions?filter%5Borganization%5D%5Bname%5D={}&filter%5Bworkspace%5D%5Bname%5D={}&filter%5Bstatus%5D=finalized",
            self.organization,
            workspace.name()
        );
        // The time covers a last version that the source has dropped since.
        let is_known = |it: &Resource<SourceState>| {
            last.is_some_and(|last| {
                last.imported_id.as_ref() == Some(&it.id)
                    || it.attributes.created_at < last.created_at
            })
        };
        Ok(self
            .source
            .list_until(&path, is_known)
            .await?
            .into_iter()
            .take_while(|it| !is_known(it))
            .collect())
    }

    pub(crate) async fn copy_states(
        &self,
        workspace: &SourceWorkspace,
        name: &WorkspaceName,
        last: Option<&StateVersion>,
    ) -> Result<()> {
        let new = self.new_states(workspace, last).await?;
        if self.options.dry_run || new.is_empty() {
            self.report.lock().state_versions += new.len();
            return Ok(());
        }
        let importing = SettingsRequest { importing: Some(true), ..SettingsRequest::default() };
        self.client.change_settings(name, &importing).await?;
        let mut previous = last.and_then(|it| it.imported_id.clone());
        for (age, Resource { id, attributes, .. }) in new.into_iter().enumerate().rev() {
            let json = match self.read_state(&attributes).await {
                // The source deletes old versions, and the oldest may be from before Terraform 0.12.
                Err(Problem { code: ProblemCode::NotFound | ProblemCode::Invalid, .. })
                    if age > 0 =>
                {
                    self.note(format!(
                        "{name} has old state versions that are gone or cannot be read"
                    ));
                    continue;
                }
                json => json?,
            };
            let import = StateImport {
                previous: previous.replace(id.clone()),
                id,
                created_at: attributes.created_at,
            };
            self.client.import_state(name, &Payload::Bytes(json.into()), import).await?;
            self.report.lock().state_versions += 1;
        }
        Ok(())
    }

    pub(crate) async fn read_state(&self, state: &SourceState) -> Result<Vec<u8>> {
        let url = state.hosted_state_download_url.as_ref().filter(|url| !url.is_empty());
        let url = url.ok_or_else(|| {
            Problem::not_found("the source does not offer its state for download")
        })?;
        let json = self.source.download(url, limits::STATE_BYTES).await?;
        StateHeader::parse(&json)
            .map_err(|error| Problem::invalid(format!("its state cannot be used: {error}")))?;
        Ok(json)
    }
}
