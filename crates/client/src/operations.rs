//! The calls of whoever is on call.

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

    /// Newest first.
    pub async fn audit(
        &self,
        team: &TeamName,
        filter: &AuditFilter,
        most: usize,
    ) -> Result<Page<AuditEntry>> {
        self.pages(&format!("teams/{team}/audit"), filter, most).await
    }

    /// A URL that opens the console as the caller, once.
    pub async fn sign_in_link(&self) -> Result<String> {
        let SignInTicket { ticket, .. } = self.post("tickets", &()).await?;
        let ticket: String =
            url::form_urlencoded::byte_serialize(ticket.expose().as_bytes()).collect();
        Ok(format!("{}ui/sign-in?ticket={ticket}", self.base))
    }
}
