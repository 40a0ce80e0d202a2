//! What the webhooks of all forges share.

use hmac::{Hmac, KeyInit, Mac};
use serde::de::DeserializeOwned;
use sha2::Sha256;
use tfleet_ports::ForgeEvent;
use tfleet_types::{CommitHash, GitRef, Problem, shorten};

/// Compares in constant time. An empty key never matches, since anyone can sign with it.
pub(crate) fn is_hmac(signature: &[u8], key: &[u8], parts: &[&[u8]]) -> bool {
    let Ok(mac) = Hmac::<Sha256>::new_from_slice(key) else { return false };
    let mac = parts.iter().fold(mac, Mac::chain_update);
    !key.is_empty() && mac.verify_slice(signature).is_ok()
}

pub(crate) fn parse<T: DeserializeOwned>(payload: &[u8]) -> Result<T, Problem> {
    serde_json::from_slice(payload).map_err(|error| malformed(&error.to_string()))
}

pub(crate) fn malformed(cause: &str) -> Problem {
    Problem::invalid(format!("the webhook makes no sense: {}", shorten(cause, 200)))
}

/// `name` comes from the sender and ends up in logs, so it is shortened and escaped.
pub(crate) fn ignored(what: &str, name: &str) -> ForgeEvent {
    ForgeEvent::Ignored(format!("{what} {:?}", shorten(name, 100)))
}

#[derive(serde::Deserialize)]
pub(crate) struct Push {
    #[serde(rename = "ref")]
    pub(crate) reference: String,
    pub(crate) before: CommitHash,
    pub(crate) after: CommitHash,
}

impl From<Push> for ForgeEvent {
    fn from(Push { reference, before, after }: Push) -> Self {
        let is_real = |commit: &CommitHash| commit.as_str().bytes().any(|digit| digit != b'0');
        match reference.parse::<GitRef>() {
            Ok(branch) if crate::branch_name(&branch).is_none() => {
                ignored("a push to the non-branch ref", &reference)
            }
            Ok(_) if !is_real(&after) => ignored("the deletion of", &reference),
            Ok(branch) => Self::Push { branch, before: Some(before).filter(is_real) },
            Err(_) => ignored("a push to the unusable name", &reference),
        }
    }
}
