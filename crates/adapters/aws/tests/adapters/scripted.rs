use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tfleet_api_types::Content;
use tfleet_aws::{DynamoStore, S3Blobs, S3Secrets, StsRoles};
use tfleet_ports::memory::ManualClock;
use tfleet_ports::*;
use tfleet_types::SecretName;

use crate::services::Script;

fn commit() -> Commit {
    let write = Write { key: Key::new("p", "s"), expect: Expect::Absent, body: Some("x".into()) };
    Commit { id: Version(0xabc), writes: vec![write] }
}

fn refusal(kind: &str) -> (u16, Value) {
    (400, json!({"__type": kind, "message": "in words"}))
}

fn canceled(reasons: &[&str]) -> (u16, Value) {
    let reasons: Vec<_> = reasons.iter().map(|code| json!({"Code": code})).collect();
    (400, json!({"__type": "TransactionCanceledException", "CancellationReasons": reasons}))
}

#[tokio::test]
async fn lost_answer_contention_and_throttling_are_retried_with_one_token() {
    let answers = [
        (500, json!({})),
        refusal("TransactionInProgressException"),
        canceled(&["None", "TransactionConflict"]),
        canceled(&["ThrottlingError"]),
        (200, json!({})),
    ];
    let script = Script::new(answers).await;
    DynamoStore::new(&script.sdk, "t").commit(&commit()).await.unwrap();
    assert_eq!(script.sent("ClientRequestToken"), ["00000000000000000000000000000abc"; 5]);
}

#[tokio::test]
async fn only_a_failed_condition_is_a_lost_race() {
    let script = Script::new([canceled(&["TransactionConflict", "ConditionalCheckFailed"])]).await;
    assert_eq!(
        DynamoStore::new(&script.sdk, "t").commit(&commit()).await,
        Err(StoreError::Conflict)
    );
    assert_eq!(script.requests.lock().len(), 1);

    let script = Script::new([canceled(&["TransactionConflict"])]).await;
    let endless = DynamoStore::new(&script.sdk, "t").commit(&commit()).await;
    assert!(matches!(endless, Err(StoreError::Unavailable(_))), "{endless:?}");
}

#[tokio::test]
async fn missing_permission_is_reported_in_aws_own_words() {
    let script = Script::new([refusal("AccessDeniedException")]).await;
    let error = DynamoStore::new(&script.sdk, "t").get(&Key::new("p", "s")).await.unwrap_err();
    assert_eq!(error.to_string(), "could not read the table: AccessDeniedException: in words");
    assert_eq!(script.sent("ConsistentRead"), [true]);
}

#[tokio::test]
async fn list_goes_on_past_short_and_empty_pages() {
    let key = |sort: &str| json!({"pk": {"S": "p"}, "sk": {"S": sort}});
    let item = |sort: &str| json!({"pk": {"S": "p"}, "sk": {"S": sort}, "ver": {"S": "1"}, "doc": {"S": ""}});
    let pages = [
        json!({"Items": [item("a")], "LastEvaluatedKey": key("a")}),
        json!({"Items": [], "LastEvaluatedKey": key("b")}),
        json!({"Items": [item("c")], "LastEvaluatedKey": key("c")}),
    ];
    let script = Script::new(pages.map(|page| (200, page))).await;
    let items = DynamoStore::new(&script.sdk, "t").list(&Query::new("p", 2)).await.unwrap();
    assert_eq!(items.iter().map(|item| &*item.key.sort).collect::<Vec<_>>(), ["a", "c"]);
    assert_eq!(script.sent("ExclusiveStartKey"), [Value::Null, key("a"), key("b")]);
    assert_eq!(
        (script.sent("Limit"), script.sent("ConsistentRead")),
        (vec![2.into(), 1.into(), 1.into()], vec![true.into(); 3])
    );
}

fn s3_error(status: u16, code: &str) -> (u16, String) {
    (status, format!("<Error><Code>{code}</Code><Message>in words</Message></Error>"))
}

#[tokio::test]
async fn write_that_races_with_its_own_copy_succeeds() {
    let answers = [
        s3_error(409, "ConditionalRequestConflict"),
        s3_error(412, "PreconditionFailed"),
        (200, "same".into()),
    ];
    let script = Script::new(answers).await;
    S3Blobs::new(&script.sdk, "bucket")
        .put(&BlobKey::new("a").unwrap(), "same".into())
        .await
        .unwrap();
    assert_eq!(script.requests.lock().len(), 3);
}

#[tokio::test]
async fn missing_bucket_or_permission_is_not_a_missing_blob() {
    for (status, code) in [(404, "NoSuchBucket"), (403, "AccessDenied")] {
        let script = Script::new([s3_error(status, code)]).await;
        let error =
            S3Blobs::new(&script.sdk, "bucket").get(&BlobKey::new("a").unwrap()).await.unwrap_err();
        assert_eq!(error.to_string(), format!("could not read a: {code}: in words"));
    }
}

#[tokio::test]
async fn listing_follows_every_page() {
    let page = |key: &str, more: &str| {
        format!("<ListBucketResult><Contents><Key>{key}</Key></Contents>{more}</ListBucketResult>")
    };
    let more = "<IsTruncated>true</IsTruncated><NextContinuationToken>next</NextContinuationToken>";
    let script = Script::new([(200, page("p/1", more)), (200, page("p/2", ""))]).await;
    let keys = S3Blobs::new(&script.sdk, "bucket").list(&BlobKey::new("p").unwrap()).await.unwrap();
    assert_eq!(keys.iter().map(BlobKey::as_str).collect::<Vec<_>>(), ["p/1", "p/2"]);
}

#[tokio::test]
async fn upload_url_signs_the_size_the_hash_and_the_single_write() {
    let script = Script::new([(500, "")]).await;
    let blobs = S3Blobs::new(&script.sdk, "bucket");
    let signed = blobs.upload_url(&BlobKey::new("a").unwrap(), &Content::of(b"abc")).await.unwrap();
    let covered =
        "X-Amz-SignedHeaders=content-length%3Bhost%3Bif-none-match%3Bx-amz-checksum-sha256";
    assert!(signed.url.contains(covered), "{signed:?}");
    assert_eq!(
        signed.headers["x-amz-checksum-sha256"],
        "ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0="
    );
}

#[tokio::test]
async fn secret_is_read_once_in_five_minutes_and_a_racing_creator_takes_the_winners() {
    let (value, missing) = (|text: &str| (200, text.to_owned()), || s3_error(404, "NoSuchKey"));
    let taken = s3_error(412, "PreconditionFailed");
    let saved_on_windows = value("\u{feff}rotated\r\n");
    let answers = [
        missing(),
        missing(),
        missing(),
        taken,
        value("winner"),
        missing(),
        value("winner"),
        saved_on_windows,
    ];
    let (script, clock) = (Script::new(answers).await, Arc::new(ManualClock::default()));
    let (secrets, name) =
        (S3Secrets::new(&script.sdk, "bucket", clock.clone()), SecretName::server_key());
    assert_eq!(secrets.get_or_create(&name, "loser".into()).await, Ok("winner".into()));
    for (seconds, expected) in [(299, "winner"), (1, "rotated")] {
        clock.advance(Duration::from_secs(seconds));
        assert_eq!(secrets.get(&name).await, Ok(Some(expected.into())));
    }
    assert_eq!(script.requests.lock().len(), 8);
}

#[tokio::test]
async fn config_that_a_newly_versioned_bucket_misses_is_read_again() {
    let script = Script::new([s3_error(404, "NoSuchKey"), (200, "{}".into())]).await;
    assert_eq!(
        S3Blobs::new(&script.sdk, "bucket").get_version("config", "null").await.unwrap(),
        "{}"
    );
}

#[tokio::test]
async fn blobs_are_deleted_a_thousand_at_a_time_and_a_failure_within_a_success_is_reported() {
    let refused =
        "<DeleteResult><Error><Key>a</Key><Code>AccessDenied</Code></Error></DeleteResult>";
    let script = Script::new([(200, "<DeleteResult/>"), (200, refused)]).await;
    let keys: Vec<_> = (0..1001).map(|it| BlobKey::new(format!("logs/{it}")).unwrap()).collect();
    let error = S3Blobs::new(&script.sdk, "bucket").delete_all(&keys).await.unwrap_err();
    assert!(error.to_string().ends_with("AccessDenied"), "{error}");
    let sizes: Vec<_> =
        script.requests.lock().iter().map(|it| it.body.matches("<Key>").count()).collect();
    assert_eq!(sizes, [1000, 1]);
}

#[tokio::test]
async fn role_is_asked_for_an_hour_and_a_throttle_is_no_refusal() {
    let error = |code| {
        format!(
            "<ErrorResponse><Error><Code>{code}</Code><Message>in words</Message></Error></ErrorResponse>"
        )
    };
    let session = Session {
        role: "arn:aws:iam::111122223333:role/apply".parse().unwrap(),
        name: "tfleet-job-1".into(),
        external_id: Some("external".into()),
        source_identity: Some("job-1".into()),
        tags: [("tfleet:workspace".into(), "w".into())].into(),
    };
    let script = Script::new([(403, error("AccessDenied"))]).await;
    let refused = StsRoles::new(&script.sdk).assume(&session).await;
    assert_eq!(refused, Err(RoleError::Refused("AccessDenied: in words".into())));
    let expected = json!({
        "Action": "AssumeRole", "Version": "2011-06-15", "RoleArn": session.role,
        "RoleSessionName": "tfleet-job-1", "DurationSeconds": "3600", "ExternalId": "external",
        "SourceIdentity": "job-1", "Tags.member.1.Key": "tfleet:workspace", "Tags.member.1.Value": "w",
    });
    assert_eq!(script.requests.lock()[0].fields(), expected);

    let script = Script::new([(400, error("Throttling"))]).await;
    let throttled = StsRoles::new(&script.sdk).assume(&session).await;
    assert!(matches!(throttled, Err(RoleError::Unavailable(_))), "{throttled:?}");
}
