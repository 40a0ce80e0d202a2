//! Checks for `tfleet doctor` that a forge credential and webhook have the access they need.

use reqwest::Method;
use serde_json::json;
use tfleet_api_types::ForgeGap;
use tfleet_ports::{ForgeError, ForgeResult};

use crate::api::Api;

pub(crate) fn required(lacks: &str, needed_to: &str) -> ForgeGap {
    ForgeGap { lacks: lacks.into(), needed_to: needed_to.into(), is_required: true }
}

pub(crate) fn optional(lacks: &str, needed_to: &str) -> ForgeGap {
    ForgeGap { is_required: false, ..required(lacks, needed_to) }
}

impl Api {
    /// Tries each probe, and returns the gaps of those that are forbidden. A write is tried with an
    /// empty body: forges check the permission first, and then refuse the body.
    pub(crate) async fn forbidden(
        &self,
        probes: impl IntoIterator<Item = (Method, String, ForgeGap)>,
    ) -> ForgeResult<Vec<ForgeGap>> {
        let mut gaps = Vec::new();
        for (method, url, gap) in probes {
            let body = (method == Method::POST).then(|| json!({}));
            let answer = self.send(method, &url, body.as_ref()).await?;
            match (answer.status.as_u16(), answer.check()) {
                // GitHub's answer for an empty repository.
                (409, _) => {}
                (_, Err(error @ ForgeError::Unavailable { .. })) => return Err(error),
                (403 | 404, _) => gaps.push(gap),
                _ => {}
            }
        }
        Ok(gaps)
    }
}
