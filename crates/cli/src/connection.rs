//! Finding a control plane: the server that `TFLEET_URL` names, or one of our own.

use std::path::PathBuf;

use tfleet_client::Client;
use tfleet_model::{ADMIN_TOKEN_HINT, Problem};

use crate::embedded::OneShot;
use crate::failure::Failure;

/// An environment variable, where empty counts as unset.
pub(crate) fn setting(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

pub(crate) fn server_url() -> Option<String> {
    setting("TFLEET_URL")
}

pub(crate) fn home_path() -> Result<PathBuf, Problem> {
    let named = std::env::var_os("TFLEET_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    named.or_else(|| Some(std::env::home_dir()?.join(".tfleet"))).ok_or_else(|| {
        Problem::invalid("there is no home directory to keep data in").hint("set TFLEET_HOME")
    })
}

/// Runs `work` against the control plane, and winds our own down afterwards.
pub(crate) async fn with_client<T>(
    work: impl AsyncFnOnce(&Client) -> Result<T, Failure>,
) -> Result<T, Failure> {
    if let Some(url) = server_url() {
        let token = setting("TFLEET_TOKEN").ok_or_else(|| {
            Problem::invalid("TFLEET_URL is set, and TFLEET_TOKEN is not").hint(ADMIN_TOKEN_HINT)
        })?;
        return work(&Client::new(&url, token.into())?).await;
    }
    let fleet = OneShot::start().await?;
    let result = work(fleet.client()).await;
    fleet.stop().await;
    result
}
