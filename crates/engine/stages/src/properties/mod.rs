//! Properties that the parsers must keep for any input. Each check panics if its property fails.
//! The seeded tests here and the fuzz targets in `tests/fuzz` supply the inputs.
#![allow(clippy::unwrap_used, reason = "a check fails by panicking")]

#[cfg(test)]
mod seeded;

use std::fs;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tfleet_log::Log;
use tfleet_log::mask::SplitSecret;
use tfleet_sources::unpack;
use tfleet_topology::dot::Dependencies;
use tfleet_types::{Edge, Resource, limits};
use walkdir::WalkDir;

use crate::events::Events;

/// Separates the fields of an input. This byte never occurs in UTF-8.
const SEPARATOR: u8 = 0xff;
/// Stands for [`SECRET`] in an engine's output.
const PLACEHOLDER: &str = "@@";
const SECRET: &str = "Zq7-kept-Secret";

fn fields(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.split(|&byte| byte == SEPARATOR)
}

fn log_that_hides(secret: &str) -> (Log, Arc<Mutex<Vec<String>>>) {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let sink = Arc::clone(&lines);
    let log = Log::new(move |_, line, _| sink.lock().push(line.to_owned()));
    log.hide(&secret.into());
    (log, lines)
}

/// The input is a DOT graph, then addresses. Checks that edges are sorted and unique, and that none
/// joins a resource to itself.
pub fn dot(input: &[u8]) -> Vec<Edge> {
    let mut fields = fields(input);
    let graph = Dependencies::read(fields.next().unwrap_or_default());
    let resource = |address| Resource {
        address: String::from_utf8_lossy(address).into_owned(),
        kind: String::new(),
        name: String::new(),
    };
    let resources: Vec<_> = fields.map(resource).collect();
    let edges = graph.map(|graph| graph.edges_between(&resources)).unwrap_or_default();
    assert!(edges.is_sorted_by(|a, b| a < b) && edges.iter().all(|edge| edge.from != edge.to));
    assert!(edges.len() <= resources.len().pow(2));
    edges
}

/// The input is an engine's output. Checks that log lines and errors are bounded, and hold no
/// secret or terminal code.
pub fn events(input: &[u8]) -> Vec<String> {
    let output = String::from_utf8_lossy(input).replace(PLACEHOLDER, SECRET);
    let (log, lines) = log_that_hides(SECRET);
    let mut events = Events::new(&log, &[], true);
    // Only the keys of an address are masked, so skip events that may have the secret in one.
    let has_secret_address = |line: &&str| {
        let event: Value = serde_json::from_str(line).unwrap_or_default();
        event["hook"]["resource"]["addr"].as_str().is_some_and(|address| address.contains('Z'))
    };
    output.lines().filter(|line| !has_secret_address(line)).for_each(|line| events.read(line));

    let (errors, lines) = (events.finish().errors, lines.lock().clone());
    let quoted = errors.iter().filter_map(|error| error.place.as_ref()?.snippet.as_ref());
    let said = errors.iter().flat_map(|error| [&error.summary, &error.detail]).chain(quoted);
    for text in said.chain(&lines) {
        assert!(!text.contains(SECRET) && text.len() <= limits::LOG_LINE_BYTES, "{text:?}");
        assert!(!text.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')), "{text:?}");
    }
    lines
}

/// The input is a secret, then a program's lines. Checks that the masked lines do not reveal the
/// secret, even when joined.
pub fn masking(input: &[u8]) -> Vec<String> {
    let mut fields = fields(input).map(String::from_utf8_lossy);
    let secret = fields.next().unwrap_or_default();
    let ((log, _), mut cut) = (log_that_hides(&secret), SplitSecret::default());
    let lines: Vec<_> = fields.map(|line| log.clean_next(&mut cut, &line)).collect();
    let is_maskable = secret.len() > "false".len() && secret.trim() == secret;
    if is_maskable && !secret.contains(['*', '\n']) {
        assert!(!lines.concat().replace('\n', "").contains(&*secret), "{lines:?}");
    }
    lines
}

/// The input is a bundle, a tar, or entries as `KIND NAME`, `CONTENT`. Checks that unpacking writes
/// nothing outside the target.
pub fn bundle(input: &[u8]) -> bool {
    let compressed = |tar: &[u8]| zstd::encode_all(tar, 1).unwrap();
    let bytes = match input {
        [b'z', bundle @ ..] => bundle.to_vec(),
        [b't', tar @ ..] => compressed(tar),
        entries => compressed(&forge(entries)),
    };
    let base = tempfile::tempdir().unwrap();
    let (file, target) = (base.path().join("bundle"), base.path().join("a/b/target"));
    fs::write(&file, &bytes).unwrap();
    fs::create_dir_all(&target).unwrap();
    let around = || {
        let entries = WalkDir::new(base.path()).sort_by_file_name().into_iter();
        let outside = entries.filter_entry(|entry| entry.path() != target).map(Result::unwrap);
        outside.map(|it| (it.metadata().unwrap().permissions(), it.into_path())).collect::<Vec<_>>()
    };
    let before = around();
    let unpacked = unpack(&file, &target);
    assert!(around() == before && fs::read(&file).unwrap() == bytes);
    unpacked.is_ok()
}

/// Builds a tar with valid checksums, which random input seldom has, and skips the
/// builder's checks.
fn forge(entries: &[u8]) -> Vec<u8> {
    let (mut archive, mut fields) = (tar::Builder::new(Vec::new()), fields(entries));
    while let (Some([kind, name @ ..]), Some(content)) = (fields.next(), fields.next()) {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::new(*kind));
        let is_link = header.entry_type().is_symlink() || header.entry_type().is_hard_link();
        let (link, content) = if is_link { (content, &[][..]) } else { (&[][..], content) };
        // If the unpacker's guard fails, the damage must stay in this check's temporary directory.
        let is_near = |path: &[u8]| {
            !path.starts_with(b"/") && path.windows(2).filter(|pair| pair == b"..").count() < 2
        };
        if is_near(name) && is_near(link) {
            let raw = header.as_old_mut();
            raw.name.iter_mut().zip(name).for_each(|(slot, byte)| *slot = *byte);
            raw.linkname.iter_mut().zip(link).for_each(|(slot, byte)| *slot = *byte);
            header.set_mode(0o751);
            header.set_size(content.len() as u64);
            header.set_cksum();
            archive.append(&header, content).unwrap();
        }
    }
    archive.into_inner().unwrap()
}
