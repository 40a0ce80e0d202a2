//! A contract test suite for each port. An adapter's tests call the suite with an empty instance,
//! and the suite panics on the first violation.
#![allow(clippy::unwrap_used, reason = "these are tests, which other crates run")]

mod blobs;
mod compute;
mod store;

pub use blobs::{Transfer, blobs};
pub use compute::{compute, eventually};
pub use store::store;
use tfleet_types::{RoleArn, Secret, SecretName};

use crate::{
    Clock, Function, MAX_SECRET_BYTES, Queue, RoleError, Roles, SESSION_LIFETIME, SecretError,
    Secrets, Session,
};

/// `woken` waits for a wake-up, and returns the functions woken since its last call.
pub async fn queue(queue: &dyn Queue, mut woken: impl AsyncFnMut() -> Vec<Function>) {
    for function in Function::ALL {
        queue.wake(function).await.unwrap();
        assert_eq!(woken().await, [function], "a wake-up reaches its own function alone");
    }
}

pub async fn secrets(secrets: &dyn Secrets) {
    let name: SecretName = "contract".parse().unwrap();
    let (first, second) = (Secret::from("line 1\nlíne 2"), Secret::from("other"));
    assert_eq!(secrets.get(&name).await, Ok(None));

    let (a, b) = futures_util::join!(
        secrets.get_or_create(&name, first.clone()),
        secrets.get_or_create(&name, second.clone())
    );
    let winner = a.unwrap();
    assert_eq!(b.unwrap(), winner, "racing creators agree");
    assert!(winner == first || winner == second);
    assert_eq!(secrets.get(&name).await, Ok(Some(winner)));

    for _ in 0..2 {
        secrets.delete(&name).await.unwrap();
    }
    for size in [0, MAX_SECRET_BYTES + 1] {
        let refused = secrets.get_or_create(&name, "x".repeat(size).into()).await;
        assert_eq!(refused, Err(SecretError::Size(name.clone())));
    }
    secrets.get_or_create(&name, first.clone()).await.unwrap();
    assert_eq!(secrets.get(&name).await, Ok(Some(first)));
}

/// `trusting` is a role that the adapter may assume, and `distrusting` one that it may not.
pub async fn roles(roles: &dyn Roles, trusting: RoleArn, distrusting: RoleArn, clock: &dyn Clock) {
    let session = |role| Session {
        role,
        name: "tfleet-contract".into(),
        external_id: None,
        source_identity: None,
        tags: Default::default(),
    };
    let first = roles.assume(&session(trusting.clone())).await.unwrap();
    let left = first.expires_at.since(clock.now());
    assert!(left <= SESSION_LIFETIME && left > SESSION_LIFETIME / 2, "{left:?} is left");
    let second = roles.assume(&session(trusting)).await.unwrap();
    assert_ne!(second.session_token, first.session_token, "a renewal gives new credentials");

    let refused = roles.assume(&session(distrusting)).await;
    assert!(matches!(refused, Err(RoleError::Refused(_))), "{refused:?}");
}
