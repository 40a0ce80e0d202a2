//! The HTTP API, as a third-party client would call it.

use std::os::unix::fs::PermissionsExt;

use reqwest::Method;
use serde_json::{Value, json};
use tfleet_api_types::Content;

use crate::support::*;

#[test]
fn every_described_route_but_health_needs_a_token_or_a_signature() {
    let mut sandbox = Sandbox::without_engine();
    let server = sandbox.serve("");
    let document = server.get("openapi.json");
    let mut routes = 0;
    for (path, operations) in document["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            let request = || {
                server
                    .request(method.to_uppercase().parse().unwrap(), &path.replace(['{', '}'], ""))
            };
            let expected = if matches!(&**path, "/healthz" | "/readyz") { 200 } else { 401 };
            assert_eq!(server.send(request()).0, expected, "{method} {path}");
            assert_eq!(
                server.send(request().bearer_auth("tfleet.default.admin.0")).0,
                expected,
                "{method} {path}"
            );
            if path.contains("/agent/") {
                assert_eq!(
                    server.send(request().bearer_auth(&server.token)).0,
                    401,
                    "{method} {path}"
                );
            }
            routes += 1;
        }
    }
    assert!(routes > 20, "only {routes} routes are described");

    for name in document
        .to_string()
        .split("#/components/schemas/")
        .skip(1)
        .filter_map(|rest| rest.split('"').next())
    {
        assert!(document["components"]["schemas"][name].is_object(), "{name} is not described");
    }
    let mode = std::fs::metadata(sandbox.path("../home/admin.token")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
}

#[test]
fn malformed_requests_get_an_error_document_that_names_the_cause() {
    let mut sandbox = Sandbox::without_engine();
    let server = sandbox.serve("");
    let unknown_bundle = json!({"operation": "plan", "workspace": "w", "source": {"type": "upload", "bundle": "0".repeat(64)}});
    for (method, path, body, status, cause) in [
        (Method::POST, "jobs", "{".to_owned(), 400, "EOF"),
        (
            Method::POST,
            "jobs",
            r#"{"operation": "explode"}"#.to_owned(),
            400,
            "unknown variant `explode`",
        ),
        (Method::POST, "jobs", unknown_bundle.to_string(), 400, "was not uploaded"),
        (Method::POST, "jobs", " ".repeat((4 << 20) + 1), 413, "limit of 4 MiB"),
        (Method::GET, "jobs?limit=0", String::new(), 400, "from 1 to 200"),
        (Method::GET, "jobs/a%2Fb", String::new(), 400, "not a valid job id"),
        (Method::GET, "jobs/none", String::new(), 404, "no job `none`"),
        (Method::GET, "nothing", String::new(), 404, "no GET /api/v1/nothing"),
        (Method::DELETE, "jobs", String::new(), 405, "no DELETE /api/v1/jobs"),
    ] {
        let request = server.request(method, &format!("/api/v1/{path}")).bearer_auth(&server.token);
        let (answered, body) = server.send(request.body(body));
        assert_eq!(answered, status, "{path}: {body}");
        assert_has(text(&body["error"]["message"]), cause);
    }
}

#[test]
fn uploaded_bundle_that_would_escape_fails_its_job_and_writes_nothing() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let server = sandbox.serve("");
    let mut archive = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_size(0);
    header.set_mode(0o644);
    archive.append_data(&mut header.clone(), "main.tf", &[][..]).unwrap();
    let mut link = header.clone();
    link.set_entry_type(tar::EntryType::Symlink);
    archive.append_link(&mut link, "door", sandbox.path("")).unwrap();
    archive.append_data(&mut header, "door/planted", &[][..]).unwrap();
    let bundle = zstd::encode_all(&archive.into_inner().unwrap()[..], 0).unwrap();

    let post = |path: &str, body: Value| {
        let request =
            server.request(Method::POST, &format!("/api/v1/{path}")).bearer_auth(&server.token);
        server.send(request.header("idempotency-key", "once").json(&body))
    };
    let content = Content::of(&bundle);
    let (_, answer) = post("uploads", json!({"kind": "bundle", "content": content}));
    assert_eq!(
        server
            .send(
                server
                    .request(Method::PUT, &format!("/{}", text(&answer["upload"]["url"])))
                    .body(bundle)
            )
            .0,
        200
    );
    assert_eq!(
        post("uploads", json!({"kind": "bundle", "content": content})).1["upload"],
        Value::Null
    );

    let request = json!({"operation": "plan", "workspace": "w", "source": {"type": "upload", "bundle": content.digest}});
    let (first, again) = (post("jobs", request.clone()), post("jobs", request));
    assert_eq!((first.0, again.0, &first.1["id"]), (202, 200, &again.1["id"]));
    sandbox
        .run(&format!("job wait {}", text(&first.1["id"])))
        .fails("would write outside its directory");
    assert!(!sandbox.path("planted").exists());
}
