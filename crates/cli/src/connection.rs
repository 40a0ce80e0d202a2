//! Finds a control plane: the server that `TFLEET_URL` or a login names, or else an embedded one.

use tfleet_affected::RepositoryConfig;
use tfleet_client::Client;
use tfleet_embedded::OneShot;
use tfleet_types::{ADMIN_TOKEN_HINT, Problem, Secret};

use crate::failure::Failure;
use crate::login::Login;

/// An environment variable, where empty counts as unset.
pub(crate) fn setting(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

pub(crate) fn server_url() -> Option<String> {
    setting("TFLEET_URL").or_else(|| Some(Login::read().ok()??.url))
}

/// The client for the configured server. Returns `None` if each command runs its own fleet.
pub(crate) fn server() -> Result<Option<Client>, Problem> {
    let (url, token) = (setting("TFLEET_URL"), setting("TFLEET_TOKEN").map(Secret::from));
    let (url, token) = match (url, token) {
        (Some(url), Some(token)) => (url, token),
        (Some(url), None) => {
            // Send a saved token only to the server that it was saved for.
            let login = Login::read()?.filter(|login| login.url == url.trim_end_matches('/'));
            let missing = || Problem::invalid("TFLEET_URL is set, and TFLEET_TOKEN is not");
            (url, login.ok_or_else(|| missing().hint(ADMIN_TOKEN_HINT))?.token)
        }
        (None, token) => match Login::read()? {
            Some(login) => (login.url, token.unwrap_or(login.token)),
            None => return Ok(None),
        },
    };
    Client::new(&url, token).map(Some)
}

/// Runs `work` against the server, or else against an embedded fleet that is stopped afterwards.
pub(crate) async fn with_client<T>(
    work: impl AsyncFnOnce(&Client) -> Result<T, Failure>,
) -> Result<T, Failure> {
    if let Some(client) = server()? {
        return work(&client).await;
    }
    if let Ok(here) = std::env::current_dir() {
        let top = here.ancestors().find(|dir| dir.join(".git").exists());
        RepositoryConfig::around(&here, top.unwrap_or(&here))?.check_no_server()?;
    }
    let fleet = OneShot::start().await?;
    let result = work(fleet.client()).await;
    fleet.stop().await;
    result
}
