//! Choosing and downloading engines.

use std::io::{Cursor, Write};
use std::sync::{Arc, Mutex};

use axum::http::{StatusCode, Uri};
use serde_json::{Value, json};
use tfleet_types::Digest;

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    OtherArchive,
    OtherChecksums,
    NoSignature,
    /// The config does not name the mirror's key, so only the publishers' keys are trusted.
    UnknownKey,
    /// The first request for each file gets a 503.
    Busy,
}

/// A mirror with one release of each engine, and the paths it has been asked for. Each binary is a
/// script that runs the real one.
fn mirror(sandbox: &Sandbox, fault: Option<Fault>) -> Arc<Mutex<Vec<String>>> {
    let mut files = std::collections::BTreeMap::new();
    let mut keys = String::new();
    let index = json!({"versions": {"1.4.0": {}, "1.5.7": {}, "1.6.0-rc1": {}}});
    files.insert("/terraform/index.json".to_owned(), index.to_string().into_bytes());
    files.insert(
        "/tofu/api.json".to_owned(),
        json!({"versions": [{"id": "1.9.1"}]}).to_string().into_bytes(),
    );
    for (engine, folder, version, suffix) in
        [(OLD_TERRAFORM, "1.5.7", "1.5.7", "sig"), (OLD_TOFU, "v1.9.1", "1.9.1", "gpgsig")]
    {
        let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
        archive.start_file(engine.binary, zip::write::SimpleFileOptions::default()).unwrap();
        writeln!(archive, "#!/bin/sh\nexec {:?} \"$@\"", engine.path()).unwrap();
        let archive = archive.finish().unwrap().into_inner();
        let sum =
            Digest::of(if fault == Some(Fault::OtherArchive) { b"other" } else { &archive[..] });
        let (stem, mut sums) = (format!("{}_{version}", engine.binary), String::new());
        for platform in ["linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64"] {
            sums += &format!("{sum}  {stem}_{platform}.zip\n");
            files.insert(
                format!("/{}/{folder}/{stem}_{platform}.zip", engine.binary),
                archive.clone(),
            );
        }
        let path = format!("/{}/{folder}/{stem}_SHA256SUMS", engine.binary);
        let (signature, key) =
            sandbox.sign(if fault == Some(Fault::OtherChecksums) { "other" } else { &sums });
        if fault != Some(Fault::NoSignature) {
            files.insert(format!("{path}.{suffix}"), signature);
        }
        if fault != Some(Fault::UnknownKey) {
            keys += &format!("\n{}_signing_key = {key:?}", engine.binary);
        }
        files.insert(path, sums.into_bytes());
    }
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&asked);
    let url = serve_locally(axum::Router::new().fallback(async move |uri: Uri| {
        let mut log = log.lock().unwrap();
        let is_first = !log.iter().any(|path| path == uri.path());
        log.push(uri.path().to_owned());
        if is_first && fault == Some(Fault::Busy) {
            return Err(StatusCode::SERVICE_UNAVAILABLE);
        }
        files.get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND)
    }));
    let config =
        format!("[engines]\nterraform_mirror = \"{url}/terraform/\"\ntofu_mirror = \"{url}/tofu\"");
    sandbox.write("../home/tfleet.toml", config + &keys);
    asked
}

fn requiring(constraint: &str) -> String {
    format!("terraform {{ required_version = {constraint:?} }}{ECHO}")
}

fn engine_of(job: &Value) -> String {
    format!("{} {}", text(&job["engine"]["kind"]), text(&job["engine"]["version"]))
}

#[test]
fn engine_on_path_is_used_when_it_fits_and_otherwise_one_is_downloaded_once() {
    let sandbox = Sandbox::with_root(TERRAFORM, &requiring(">= 1.5"));
    let asked = mirror(&sandbox, None);
    assert_eq!(engine_of(&sandbox.json("plan root")), "terraform 1.15.5");
    assert_eq!(asked.lock().unwrap().len(), 0);

    // A local module's constraint counts as the root's does.
    sandbox.write("root/call.tf", "module \"m\" { source = \"./m\" }");
    sandbox.write("root/m/main.tf", requiring("< 1.9"));
    let jobs: Vec<_> =
        (0..3).map(|n| sandbox.start(&format!("plan root --workspace w{n} --json"))).collect();
    for job in jobs {
        assert_eq!(engine_of(&job.finish().exits(0).json()), "terraform 1.5.7");
    }
    assert_eq!(asked.lock().unwrap().iter().filter(|path| path.ends_with(".zip")).count(), 1);

    // Another runner gets it from the team's cache.
    std::fs::remove_dir_all(sandbox.path("../home/engines")).unwrap();
    assert_eq!(engine_of(&sandbox.json("plan root")), "terraform 1.5.7");
    assert_eq!(asked.lock().unwrap().iter().filter(|path| path.ends_with(".zip")).count(), 1);

    // A cached copy does not excuse a missing signature.
    std::fs::remove_dir_all(sandbox.path("../home/engines")).unwrap();
    mirror(&sandbox, Some(Fault::NoSignature));
    sandbox.run("plan root").fails("the release has no signature");
}

#[test]
fn version_files_choose_the_engine_and_its_version() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    mirror(&sandbox, None);
    sandbox.write(".terraform-version", "\u{feff}1.5.7\r\n");
    sandbox.commit("");
    assert_eq!(engine_of(&sandbox.json("plan root")), "terraform 1.5.7");
    sandbox.write("root/.opentofu-version", "latest\n");
    assert_eq!(engine_of(&sandbox.json("plan root")), "tofu 1.9.1");
}

#[test]
fn files_of_asdf_and_mise_choose_the_version_also_outside_a_repository() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.write(".tool-versions", "terraform 1.9.8\n");
    sandbox.run("plan root").fails("no usable engine for Terraform 1.9.8 by .tool-versions");
    mirror(&sandbox, None);
    sandbox.write(".tool-versions", "nodejs 22\nterraform 1.9.8 1.5.7 system\n");
    let ran = sandbox.run("plan root --json").exits(0);
    assert_eq!(engine_of(&ran.json()), "terraform 1.5.7");
    assert_has(&ran.stderr, "Trying Terraform 1.5.7 by .tool-versions");
    sandbox.write("root/mise.toml", "[tools]\nopentofu = 'sub-0.0:latest'");
    assert_eq!(engine_of(&sandbox.json("plan root")), "tofu 1.9.1");
}

#[test]
fn saved_plan_and_workspace_keep_their_engine_whatever_path_offers_later() {
    let sandbox = Sandbox::with_root(OLD_TOFU, ECHO);
    let plan = sandbox.plan("");
    sandbox.install("tofu", &TOFU.path());
    sandbox.install("terraform", &TERRAFORM.path());
    sandbox.run(&format!("apply --plan {plan}")).fails("OpenTofu 1.9.1, which made the plan");

    mirror(&sandbox, None);
    assert_eq!(engine_of(&sandbox.json(&format!("apply --plan {plan}"))), "tofu 1.9.1");
    assert_eq!(engine_of(&sandbox.apply("")), "tofu 1.11.5");
}

#[test]
fn download_is_tried_again_when_the_mirror_is_busy() {
    let sandbox = Sandbox::without_engine();
    sandbox.write("root/main.tf", ECHO);
    let asked = mirror(&sandbox, Some(Fault::Busy));
    assert_eq!(changes(&sandbox.json("plan root --engine terraform")), [1, 0, 0]);
    assert_eq!(asked.lock().unwrap().len(), 2 * ["index", "sums", "signature", "archive"].len());
}

#[test]
fn download_that_the_trusted_key_did_not_sign_is_neither_run_nor_kept() {
    let sandbox = Sandbox::without_engine();
    sandbox.write("root/main.tf", ECHO);
    for (fault, engine, cause) in [
        (Fault::UnknownKey, "terraform", "SHA256SUMS.sig is not a signature of the checksums"),
        (Fault::UnknownKey, "tofu", "SHA256SUMS.gpgsig is not a signature of the checksums"),
        (Fault::OtherChecksums, "terraform", "is not a signature of the checksums"),
        (Fault::NoSignature, "terraform", "the release has no signature"),
        (Fault::OtherArchive, "terraform", "the checksum of terraform_1.5.7_"),
    ] {
        mirror(&sandbox, Some(fault));
        sandbox.run(&format!("plan root --engine {engine}")).fails(cause);
    }
    for binary in ["terraform/1.5.7/terraform", "tofu/1.9.1/tofu"] {
        assert!(!sandbox.path(&format!("../home/engines/{binary}")).exists());
    }
}

#[test]
fn no_usable_engine_says_what_was_needed_and_what_was_found() {
    let sandbox = Sandbox::with_root(TERRAFORM, &requiring("~> 1.1.0"));
    mirror(&sandbox, None);
    let ran = sandbox.run("plan root").fails("no usable engine for Terraform ~> 1.1.0");
    assert_has(
        &ran.stderr,
        "bin/terraform is 1.15.5, and no supported release (1.5.0 or later) matches",
    );
}

#[test]
fn lock_file_of_opentofu_chooses_it() {
    let sandbox = Sandbox::with_root(TOFU, "resource \"null_resource\" \"a\" {}");
    sandbox.by_hand("tofu", "root", &["init"]);
    sandbox.install("terraform", &TERRAFORM.path());
    assert_eq!(engine_of(&sandbox.json("plan root")), "tofu 1.11.5");
}
