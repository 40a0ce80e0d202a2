mod scene;
mod stub;

use std::sync::{Arc, LazyLock};

pub(crate) use scene::Scene;
pub(crate) use stub::{Received, Stub, reply};
use tfleet_config::{ForgeAddress, ForgeKind};
use tfleet_ports::memory::MemorySecrets;
use tfleet_ports::{Clock, Forge, ForgeError, ForgeResult, Secrets};
use tokio::runtime::Runtime;

pub(crate) const WEBHOOK_SECRET: &str = "whsec_b25seSBmb3IgdGVzdHM=";

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub(crate) fn wait<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

pub(crate) fn address(kind: ForgeKind, api_url: &str) -> ForgeAddress {
    let (project, secret) = ("acme/infra".into(), "forge-infra".parse().unwrap());
    ForgeAddress { kind, api_url: api_url.into(), project, secret, app_id: None }
}

/// An empty `credential` is one that is not set.
pub(crate) fn connect(
    address: ForgeAddress,
    credential: &str,
    clock: Arc<dyn Clock>,
) -> Arc<dyn Forge> {
    let secrets = Arc::new(MemorySecrets::default());
    if !credential.is_empty() {
        wait(secrets.get_or_create(&address.secret, credential.into())).unwrap();
    }
    tfleet_forge::connect(address, secrets, clock, tfleet_forge::WriteRateLimiter::default())
}

#[track_caller]
pub(crate) fn refusal<T: std::fmt::Debug>(result: ForgeResult<T>) -> String {
    match result {
        Err(ForgeError::Refused(cause)) => cause,
        other => panic!("{other:?} is no refusal"),
    }
}

/// The seconds that an `Unavailable` error asks the caller to wait, if any.
#[track_caller]
pub(crate) fn pause<T: std::fmt::Debug>(result: ForgeResult<T>) -> Option<u64> {
    match result {
        Err(ForgeError::Unavailable { retry_after, .. }) => retry_after.map(|time| time.as_secs()),
        other => panic!("{other:?} is no passing failure"),
    }
}
