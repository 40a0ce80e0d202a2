//! GitHub never sends a failed webhook again unless it is asked to.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;
use tfleet_ports::{ForgeEvent, ForgeResult, MissedDeliveries};
use tfleet_types::Timestamp;

use super::Dialect;
use crate::api::Api;

/// Includes the original delivery.
const MOST_TRIES: usize = 3;
/// An App's delivery log covers all its repositories, and may be very long.
const MOST_READ: usize = 2000;
const TOO_LARGE: u16 = 413;

#[derive(Deserialize)]
struct Hook {
    id: u64,
    active: bool,
    config: HookConfig,
}

#[derive(Deserialize)]
struct HookConfig {
    #[serde(default)]
    url: String,
}

#[derive(Deserialize)]
struct Attempt {
    id: u64,
    guid: String,
    delivered_at: Timestamp,
    redelivery: bool,
    /// Zero if no answer came.
    status_code: u16,
    repository_id: Option<u64>,
}

impl Attempt {
    /// Whether tfleet accepted the delivery, or would only refuse it again.
    fn is_final(&self) -> bool {
        matches!(self.status_code, 200..300 | 400..500) && !matches!(self.status_code, 408 | 429)
    }
}

pub(super) async fn redeliver(api: &Api, since: Timestamp) -> ForgeResult<MissedDeliveries> {
    let repository = api.repository_id().await?;
    let mut missed = MissedDeliveries::default();
    for url in logs(api).await? {
        // Attempts from before `since` count too, so read back to each event's first attempt.
        let is_enough = |log: &[Attempt]| {
            let has_first = |tries: &Vec<&Attempt>| tries.iter().any(|one| !one.redelivery);
            log.len() >= MOST_READ
                || log.last().is_some_and(|oldest| oldest.delivered_at < since)
                    && failed_deliveries(log, repository, since).iter().all(has_first)
        };
        let log = api.list_until(&url, |page| page, is_enough).await?;
        for tries in failed_deliveries(&log, repository, since) {
            let url = format!("{url}/{}/attempts", tries[0].id);
            api.send(Method::POST, &url, None).await?.check()?;
            missed.redelivered += 1;
        }
        let recent = log.iter().rev().filter(|it| it.delivered_at >= since);
        for attempt in recent.filter(|it| it.repository_id == Some(repository)) {
            if attempt.status_code == TOO_LARGE {
                missed.events.extend(fetch(api, &format!("{url}/{}", attempt.id)).await?);
            }
        }
    }
    Ok(missed)
}

/// Reads the payload of a delivery that was too large to receive. GitHub sends up to 25 MB, and a
/// Lambda function or a proxy accepts less.
async fn fetch(api: &Api, url: &str) -> ForgeResult<Option<ForgeEvent>> {
    let delivery: Value = api.get(url).await?;
    let payload = delivery["request"]["payload"].to_string();
    let event = delivery["event"].as_str().unwrap_or_default();
    Ok(Dialect::GitHub.event(event, payload.as_bytes()).ok())
}

async fn logs(api: &Api) -> ForgeResult<Vec<String>> {
    if api.is_app() {
        return Ok(vec![api.at_root("/app/hook/deliveries")]);
    }
    let hooks: Vec<Hook> = api.list(&api.in_repository("/hooks")).await?;
    let ours = hooks.iter().filter(|h| h.active && h.config.url.ends_with("/webhooks/github"));
    Ok(ours.map(|hook| api.in_repository(&format!("/hooks/{}/deliveries", hook.id))).collect())
}

/// The attempts of each event that should be redelivered, oldest event first.
fn failed_deliveries(log: &[Attempt], repository: u64, since: Timestamp) -> Vec<Vec<&Attempt>> {
    let mut events = BTreeMap::<_, Vec<_>>::new();
    for attempt in log.iter().filter(|attempt| attempt.repository_id == Some(repository)) {
        events.entry(&attempt.guid).or_default().push(attempt);
    }
    let mut failed_deliveries: Vec<_> = events.into_values().collect();
    failed_deliveries.retain(|tries| {
        tries.len() < MOST_TRIES
            && tries.iter().any(|one| one.delivered_at >= since)
            && !tries.iter().any(|one| one.is_final())
    });
    failed_deliveries.sort_by_key(|tries| tries.iter().map(|one| one.id).min());
    failed_deliveries
}
