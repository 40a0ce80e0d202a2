//! Deliveries that the test forges do not send.

use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;
use tfleet_config::ForgeKind;
use tfleet_config::ForgeKind::{GitHub, GitLab, Gitea};
use tfleet_ports::{Forge, ForgeEvent, SystemClock, WebhookEvent};
use tfleet_types::Problem;

use crate::support::{Received, WEBHOOK_SECRET, address, connect};

/// With no credential, since reading needs none.
fn reader(kind: ForgeKind) -> Arc<dyn Forge> {
    connect(address(kind, "http://forge.test"), "", Arc::new(SystemClock))
}

pub(crate) fn read(kind: ForgeKind, event: &str, body: &[u8]) -> Result<WebhookEvent, Problem> {
    let received = Received::webhook(&[("x-github-event", event), ("x-gitea-event", event)], body);
    reader(kind).read(&received.delivery())
}

fn event(kind: ForgeKind, event: &str, body: &Value) -> ForgeEvent {
    read(kind, event, body.to_string().as_bytes()).unwrap().event
}

fn is_signed(kind: ForgeKind, headers: &[(&str, &str)], body: &str, secret: &str) -> bool {
    reader(kind).is_signed(&Received::webhook(headers, body).delivery(), &secret.into())
}

fn hmac(key: &str, text: &str) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).unwrap();
    mac.chain_update(text).finalize().into_bytes().to_vec()
}

fn note(attributes: &[(&str, Value)]) -> Value {
    let mut note = json!({
        "object_kind": "note", "user": { "username": "a" }, "merge_request": { "iid": 1 },
        "object_attributes": {
            "id": 1, "note": "hi", "author_id": 1, "created_at": "2026-01-01T00:00:00Z",
        },
    });
    attributes.iter().for_each(|(name, value)| note["object_attributes"][name] = value.clone());
    note
}

#[test]
fn form_is_signed_whole_by_github_and_by_its_payload_by_gitea() {
    let json = r#"{"action": "opened", "number": 7}"#;
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    let form = form.append_pair("payload", json).finish();
    let [whole, inner] = [&form, json].map(|text| hex::encode(hmac(WEBHOOK_SECRET, text)));
    for (kind, header, prefix, right, wrong) in [
        (GitHub, "x-hub-signature-256", "sha256=", &whole, &inner),
        (Gitea, "x-gitea-signature", "", &inner, &whole),
        (Gitea, "x-forgejo-signature", "", &inner, &whole),
    ] {
        let saved = format!("{WEBHOOK_SECRET}\r\n");
        let signs =
            |hex: &str| is_signed(kind, &[(header, &format!("{prefix}{hex}"))], &form, &saved);
        assert!(signs(right));
        assert!([wrong, &right[..32], "", "é"].into_iter().all(|hex| !signs(hex)));
        let event = read(kind, "pull_request", form.as_bytes()).unwrap().event;
        assert_eq!(event, ForgeEvent::Pull { number: 7 });
    }
}

#[test]
fn gitlab_is_believed_by_its_token_or_its_signature_alone() {
    let signature = format!("v1,b2xk v1,{}", STANDARD.encode(hmac("only for tests", "id.17.{}")));
    let signed = |id, body| {
        let headers =
            [("webhook-id", id), ("webhook-timestamp", "17"), ("webhook-signature", &signature)];
        is_signed(GitLab, &headers, body, WEBHOOK_SECRET)
    };
    assert!(signed("id", "{}") && !signed("other", "{}") && !signed("id", "{ }"));
    let has = |token| is_signed(GitLab, &[("x-gitlab-token", token)], "{}", WEBHOOK_SECRET);
    assert!(has(WEBHOOK_SECRET) && !has("whsec_"));
}

#[test]
fn no_proof_or_an_empty_secret_is_never_signed() {
    let hex = hex::encode(hmac("", "{}"));
    let prefixed = format!("sha256={hex}");
    let headers =
        [("x-gitea-signature", &*hex), ("x-hub-signature-256", &prefixed), ("x-gitlab-token", "")];
    for kind in [GitHub, GitLab, Gitea] {
        assert!(
            !is_signed(kind, &[], "{}", WEBHOOK_SECRET) && !is_signed(kind, &headers, "{}", "\n")
        );
    }
}

#[test]
fn change_that_moves_nothing_is_ignored() {
    let edit = |field: &str| json!({ "action": "edited", "number": 1, "changes": { field: {} } });
    let labelled = json!({
        "object_kind": "merge_request", "changes": { "labels": {} },
        "object_attributes": { "iid": 1, "action": "update", "oldrev": null },
    });
    for (kind, body) in [
        (GitHub, edit("title")),
        (GitHub, json!({ "action": "labeled", "number": 1 })),
        (Gitea, edit("body")),
        (GitLab, labelled),
        (GitLab, note(&[("system", json!(true))])),
        (GitLab, note(&[("action", json!("update"))])),
    ] {
        assert!(matches!(event(kind, "pull_request", &body), ForgeEvent::Ignored(_)), "{body}");
    }
}

#[test]
fn event_of_a_whole_app_has_no_project() {
    assert_eq!(read(GitHub, "installation", br#"{"action":"created"}"#).unwrap().project, None);
}

#[test]
fn each_of_gitlabs_ways_to_write_a_time_is_read() {
    for time in ["2026-03-04 05:06:07 UTC", "2026-03-04 07:06:07 +0200", "2026-03-04T05:06:07.000Z"]
    {
        let found = event(GitLab, "", &note(&[("created_at", json!(time))]));
        let ForgeEvent::Comment { comment, .. } = found else { panic!("{found:?}") };
        assert_eq!(comment.written_at.to_string(), "2026-03-04T05:06:07Z");
    }
}

#[test]
fn nonsense_is_a_short_problem() {
    let long = json!({ "object_kind": "push", "repository": "é".repeat(9000) }).to_string();
    let deep = "[".repeat(100_000);
    let bodies: [&[u8]; 8] = [
        b"",
        b"null",
        b"{}",
        b"\xff\xfe",
        b"payload=%zz%ff",
        br#"{"object_kind":"push","ref":"refs/heads/a","before":"x","after":1,"number":-1}"#,
        long.as_bytes(),
        deep.as_bytes(),
    ];
    for kind in [GitHub, GitLab, Gitea] {
        for event in ["push", "pull_request", "issue_comment"] {
            for body in bodies {
                assert!(read(kind, event, body).unwrap_err().message.len() < 300);
            }
        }
    }
}
