//! How fast one user's token may call. The count is this process's own: keeping it in the store
//! would make every read a write.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tfleet_model::limits::{CALLS_AT_ONCE, CALLS_PER_SECOND};
use tfleet_model::{Digest, Problem, ProblemCode, Timestamp};

/// Past this many, the tokens that have caught up are forgotten.
const REMEMBERED_TOKENS: usize = 10_000;

/// For each token, when its calls so far will have been paid for.
#[derive(Default)]
pub(crate) struct Rates(Mutex<HashMap<Digest, Timestamp>>);

impl Rates {
    pub(crate) fn admit(&self, token: Digest, now: Timestamp) -> Result<(), Problem> {
        let (mut tokens, price) = (self.0.lock(), Duration::from_secs(1) / CALLS_PER_SECOND);
        if tokens.len() > REMEMBERED_TOKENS {
            tokens.retain(|_, paid_at| *paid_at > now);
        }
        let paid_at = tokens.entry(token).or_insert(now);
        if paid_at.since(now) >= price * CALLS_AT_ONCE {
            let message =
                format!("this token is over the limit of {CALLS_PER_SECOND} calls a second");
            return Err(Problem::new(ProblemCode::RateLimited, message).hint("wait a second"));
        }
        *paid_at = now.max(*paid_at) + price;
        Ok(())
    }
}
