//! The calls for operators: status, forge checks, the audit log and sign-in links.

use tfleet_api_types::{AuditFilter, ForgeCheck, Page, SignInTicket, StatusView};
use tfleet_types::{AuditEntry, TeamName};

use crate::{Client, Result};

impl Client {
    pub async fn status(&self) -> Result<StatusView> {
        self.get("status", &()).await
    }

    pub async fn check_forges(&self) -> Result<Vec<ForgeCheck>> {
        self.get("forges", &()).await
    }

    /// Returns up to `most` audit entries, newest first.
    pub async fn audit(
        &self,
        team: &TeamName,
        filter: &AuditFilter,
        most: usize,
    ) -> Result<Page<AuditEntry>> {
        self.pages(&format!("teams/{team}/audit"), filter, most).await
    }

    /// Returns a single-use URL that signs the caller in to the console.
    pub async fn sign_in_link(&self) -> Result<String> {
        let SignInTicket { ticket, .. } = self.post("tickets", &()).await?;
        let ticket: String =
            url::form_urlencoded::byte_serialize(ticket.expose().as_bytes()).collect();
        Ok(format!("{}ui/sign-in?ticket={ticket}", self.base))
    }
}
