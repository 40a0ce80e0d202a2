//! The symmetric scheme of Standard Webhooks: HMAC-SHA256 over `id.timestamp.body`.

use std::time::Duration;

use axum::http::HeaderMap;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tfleet_types::{Problem, ProblemCode, Secret, Timestamp};

/// How far a delivery's timestamp may be from our clock, either way.
const TOLERANCE: Duration = Duration::from_secs(300);
/// The shortest key that the standard allows.
const MIN_KEY_BYTES: usize = 24;

/// The key in a `whsec_` secret.
pub struct SigningKey(Hmac<Sha256>);

impl SigningKey {
    /// Returns `None` unless the secret is at least 24 bytes in base64. `whsec_` is optional.
    pub fn parse(secret: &Secret) -> Option<Self> {
        let text = secret.expose().trim();
        let encoded = text.strip_prefix("whsec_").unwrap_or(text).trim_end_matches('=');
        let key = STANDARD_NO_PAD.decode(encoded).ok().filter(|key| key.len() >= MIN_KEY_BYTES)?;
        Hmac::new_from_slice(&key).ok().map(Self)
    }

    fn mac(&self, id: &str, timestamp: &str, body: &[u8]) -> Hmac<Sha256> {
        self.0.clone().chain_update(format!("{id}.{timestamp}.")).chain_update(body)
    }

    /// The value of the `webhook-signature` header.
    pub fn sign(&self, id: &str, timestamp: &str, body: &[u8]) -> String {
        format!("v1,{}", STANDARD.encode(self.mac(id, timestamp, body).finalize().into_bytes()))
    }
}

/// The three headers of a delivery.
pub struct Delivery<'a> {
    pub id: &'a str,
    timestamp: &'a str,
    signatures: &'a str,
}

fn refuse(message: impl Into<String>) -> Problem {
    Problem::new(ProblemCode::Unauthenticated, message)
}

impl<'a> Delivery<'a> {
    pub fn read(headers: &'a HeaderMap) -> Result<Self, Problem> {
        let header = |name| {
            let value = headers.get(name).and_then(|value| value.to_str().ok());
            value.ok_or_else(|| refuse(format!("the signature needs the header `{name}`")))
        };
        Ok(Self {
            id: header("webhook-id")?,
            timestamp: header("webhook-timestamp")?,
            signatures: header("webhook-signature")?,
        })
    }

    pub fn verify(&self, key: &SigningKey, body: &[u8], now: Timestamp) -> Result<(), Problem> {
        let expected = key.mac(self.id, self.timestamp, body);
        // A sender that is rotating its secret signs with both the old and the new one.
        let mut signatures = self
            .signatures
            .split(' ')
            .filter_map(|entry| STANDARD.decode(entry.strip_prefix("v1,")?).ok());
        if !signatures.any(|signature| expected.clone().verify_slice(&signature).is_ok()) {
            return Err(refuse("the webhook's signature does not match")
                .hint("sign `ID.TIMESTAMP.BODY` with the base64-decoded secret, less `whsec_`"));
        }
        let sent = self.timestamp.parse::<u64>().map(|seconds| seconds.saturating_mul(1000));
        match sent.map(Timestamp::from_millis) {
            Ok(sent) if sent.since(now).max(now.since(sent)) <= TOLERANCE => Ok(()),
            _ => Err(refuse("the webhook's timestamp is more than five minutes from now")
                .hint("send the current time in seconds since 1970")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // The test vector that the standard's reference libraries share.
    const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";
    const BODY: &[u8] = br#"{"test": 2432232314}"#;
    const SIGNATURE: &str = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=";
    const SENT: u64 = 1_614_265_330;

    fn verify(signatures: &str, body: &[u8], now: u64) -> Result<(), String> {
        let timestamp = &SENT.to_string();
        Delivery { id: "msg_p5jXN8AQM9LWM0D4loKWxJek", timestamp, signatures }
            .verify(
                &SigningKey::parse(&SECRET.into()).unwrap(),
                body,
                Timestamp::from_millis(now * 1000),
            )
            .map_err(|problem| problem.message)
    }

    #[test]
    fn reference_signature_is_accepted_among_others() {
        assert_eq!(verify(&format!("v2,x v1,AAAA {SIGNATURE}"), BODY, SENT), Ok(()));
    }

    #[test]
    fn changed_body_or_version_is_refused() {
        assert!(verify(SIGNATURE, b"{}", SENT).unwrap_err().contains("signature"));
        assert!(verify(&SIGNATURE.replace("v1,", "v2,"), BODY, SENT).is_err());
        assert!(verify("v1,", BODY, SENT).is_err());
    }

    #[test]
    fn timestamp_may_be_five_minutes_off_and_no_more() {
        for (now, accepted) in [(SENT + 300, true), (SENT + 301, false), (SENT - 301, false)] {
            assert_eq!(verify(SIGNATURE, BODY, now).is_ok(), accepted, "{now}");
        }
    }

    #[test]
    fn short_secret_is_no_key() {
        assert!(SigningKey::parse(&"whsec_".into()).is_none());
        assert!(SigningKey::parse(&"whsec_aHVudGVyMg==".into()).is_none());
    }
}
