//! Detects that the machine is about to shut down.

use std::time::Duration;

use reqwest::StatusCode;
use tfleet_types::Problem;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::Result;

/// A spot notice comes two minutes before the shutdown.
const NOTICE_POLL: Duration = Duration::from_secs(5);

/// Turns true on a signal, or on a spot notice from the EC2 metadata service at `metadata_url`.
pub(crate) fn listen(metadata_url: Option<String>) -> Result<watch::Receiver<bool>> {
    let listen = |kind| signal(kind).map_err(|error| Problem::failed(error.to_string()));
    let (mut terminate, mut interrupt) =
        (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let (tell, shutdown) = watch::channel(false);
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            Some(()) = spot_notice(metadata_url) => eprintln!("this spot instance is being taken back"),
        }
        tell.send_replace(true);
    });
    Ok(shutdown)
}

async fn spot_notice(metadata_url: Option<String>) -> Option<()> {
    let url = metadata_url?;
    let http = reqwest::Client::builder().no_proxy().timeout(NOTICE_POLL).build().ok()?;
    let ask = async || {
        let token = http.put(format!("{url}/latest/api/token"));
        let token = token.header("x-aws-ec2-metadata-token-ttl-seconds", 60).send().await?;
        let notice = http.get(format!("{url}/latest/meta-data/spot/instance-action"));
        notice.header("x-aws-ec2-metadata-token", token.text().await?).send().await
    };
    while !ask().await.is_ok_and(|answer| answer.status() == StatusCode::OK) {
        tokio::time::sleep(NOTICE_POLL).await;
    }
    Some(())
}
