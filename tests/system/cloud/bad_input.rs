//! Requests that no engine would send, and those that it sends twice.

use std::io::Write;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use flate2::write::GzEncoder;
use md5::{Digest, Md5};
use serde_json::{Value, json};
use tar::{EntryType, Header};

use super::team::*;
use crate::support::*;

/// `entries` have a name, a type and a content or a link's target. Their size may be a lie.
fn archive(entries: &[(&str, EntryType, &str)], size: Option<u64>) -> Vec<u8> {
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    for (name, kind, content) in entries {
        let (mut header, content) = (Header::new_gnu(), content.as_bytes());
        let (body, target) = if kind.is_file() { (content, &[][..]) } else { (&[][..], content) };
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target);
        header.set_entry_type(*kind);
        header.set_mode(0o644);
        header.set_size(size.unwrap_or(body.len() as u64));
        header.set_cksum();
        let padding = vec![0; body.len().next_multiple_of(512) - body.len()];
        gzip.write_all(&[header.as_bytes(), body, &padding].concat()).unwrap();
    }
    gzip.write_all(&[0; 1024]).unwrap();
    gzip.finish().unwrap()
}

fn state(lineage: &str, serial: u64) -> Vec<u8> {
    json!({"version": 4, "lineage": lineage, "serial": serial, "resources": []}).to_string().into()
}

fn md5(bytes: &[u8]) -> String {
    hex::encode(Md5::digest(bytes))
}

impl Team {
    /// A team with the workspace `w`, and its id.
    fn with_workspace() -> (Self, String) {
        let team = Self::start(TERRAFORM);
        team.call("POST organizations/default/workspaces", &json!({"attributes": {"name": "w"}}));
        let id = team.workspace_id("w");
        (team, id)
    }

    /// Uploads files, and returns the request for a run of them.
    fn run_of(&self, workspace: &str, files: Vec<u8>) -> Value {
        let version =
            self.call(&format!("POST workspaces/{workspace}/configuration-versions"), &json!({}));
        self.put(&version["attributes"]["upload-url"], files);
        json!({"relationships": {
            "workspace": {"data": {"id": workspace}},
            "configuration-version": {"data": {"id": version["id"]}},
        }})
    }

    /// Sends a state in two steps, or with `is_inline` as Terraform 1.5 does.
    fn send_state(
        &self,
        workspace: &str,
        (state, md5): (Vec<u8>, String),
        is_inline: bool,
    ) -> (u16, Value) {
        let (create, token) =
            (format!("POST workspaces/{workspace}/state-versions"), &self.server.token);
        if is_inline {
            let attributes = json!({"md5": md5, "state": STANDARD.encode(state)});
            return self.call_as(token, &create, &json!({"attributes": attributes}));
        }
        let pending = self.call(&create, &json!({"attributes": {"md5": md5}}));
        self.put(&pending["attributes"]["hosted-state-upload-url"], state);
        self.call_as(token, &format!("GET state-versions/{}", text(&pending["id"])), &Value::Null)
    }
}

#[track_caller]
fn assert_refused((status, answer): (u16, Value), expected: u16, cause: &str) {
    assert_eq!(status, expected, "{answer}");
    assert_has(text(&answer["errors"][0]["title"]), cause);
}

#[test]
fn archive_that_escapes_or_passes_a_limit_makes_no_run() {
    use EntryType::{Link, Regular, Symlink};
    let (team, id) = Team::with_workspace();
    let whole = archive(&[("main.tf", Regular, ECHO)], None);
    for (files, status, cause) in [
        (archive(&[("../main.tf", Regular, "")], None), 422, "outside its directory"),
        (archive(&[("/main.tf", Regular, "")], None), 422, "outside its directory"),
        (
            archive(&[("up", Symlink, ".."), ("./up/x", Regular, "")], None),
            422,
            "outside its directory",
        ),
        (archive(&[("hard", Link, "../x")], None), 422, "is not a file"),
        (archive(&[("huge", Regular, "")], Some(1 << 40)), 413, "the unpacked archive"),
        (whole[..whole.len() - 4].to_vec(), 422, "not a .tar.gz"),
        (b"PK\x03\x04".to_vec(), 422, "not a .tar.gz"),
    ] {
        assert_refused(
            team.call_as(&team.server.token, "POST runs", &team.run_of(&id, files)),
            status,
            cause,
        );
    }
    assert_eq!(team.jobs("w").len(), 0);
}

#[test]
fn repeated_posts_make_one_run_and_one_apply() {
    let (team, id) = Team::with_workspace();
    let request = team.run_of(&id, archive(&[("main.tf", EntryType::Regular, ECHO)], None));
    let at_once = |line: &str| {
        std::thread::scope(|scope| {
            [(); 4]
                .map(|()| scope.spawn(|| team.call(line, &request)["id"].take()))
                .map(|it| it.join().unwrap())
        })
    };
    let runs = at_once("POST runs");
    assert!(runs.iter().all(|run| *run == runs[0]), "{runs:?}");
    team.ended(&team.jobs("w")[0]);
    let confirm = format!("POST runs/{}/actions/apply", text(&runs[0]));
    at_once(&confirm);
    team.ended(&team.jobs("w")[0]);
    team.call(&confirm, &Value::Null);
    assert_eq!(team.call("POST runs", &request)["attributes"]["status"], "applied");
    assert_eq!(column(&team.jobs("w").into(), "operation"), ["apply", "plan"]);
}

#[test]
fn damaged_state_changes_nothing_and_an_intact_one_is_kept_aside() {
    for is_inline in [true, false] {
        let (team, id) = Team::with_workspace();
        let send = |state: Vec<u8>| team.send_state(&id, (state.clone(), md5(&state)), is_inline);
        let versions = || items(&team.json("state list --workspace w")).len();
        assert_refused(send(state("one", 1)), 409, "not locked");
        team.call(&format!("POST workspaces/{id}/actions/lock"), &Value::Null);
        for _ in 0..2 {
            assert_eq!(send(state("one", 5)).1["data"]["attributes"]["status"], "finalized");
        }
        assert_eq!(versions(), 2);

        assert_refused(team.send_state(&id, (state("one", 6), md5(b"")), is_inline), 422, "MD5");
        assert_refused(send(b"{\"version\": 4".to_vec()), 422, "state");
        assert_eq!(versions(), 2);
        assert_refused(send(state("other", 6)), 409, "lineage");
        assert_refused(send(state("one", 4)), 409, "serial");
        assert_eq!((versions(), &team.state_of("w")["serial"]), (4, &json!(5)));
        assert_eq!(
            team.run("state pull --workspace w --version 3").exits(0).json()["lineage"],
            "other"
        );
    }
}

#[test]
fn another_teams_ids_find_nothing() {
    let (team, id) = Team::with_workspace();
    let request = team.run_of(&id, archive(&[("main.tf", EntryType::Regular, ECHO)], None));
    let run = text(&team.call("POST runs", &request)["id"]).to_owned();
    team.ended(&team.jobs("w")[0]);
    team.call(&format!("POST runs/{run}/actions/apply"), &Value::Null);
    team.ended(&team.jobs("w")[0]);
    let get = |route: &str| team.call(&format!("GET workspaces/{id}/{route}"), &Value::Null);
    let (version, outputs) = (get("current-state-version"), get("current-state-version-outputs"));
    let files = &request["relationships"]["configuration-version"]["data"]["id"];

    team.json("team create theirs");
    let stranger = team.token("eve --role admin --team theirs");
    let same_name = json!({"attributes": {"name": "w"}});
    assert_eq!(team.call_as(&stranger, "POST organizations/theirs/workspaces", &same_name).0, 201);
    for line in [
        format!("GET workspaces/{id}"),
        format!("DELETE workspaces/{id}"),
        format!("GET workspaces/{id}/vars"),
        format!("GET workspaces/{id}/current-state-version"),
        format!("POST workspaces/{id}/actions/lock"),
        format!("POST workspaces/{id}/actions/force-unlock"),
        format!("POST workspaces/{id}/state-versions"),
        format!("GET state-versions/{}/download", text(&version["id"])),
        format!("GET state-version-outputs/{}", text(&outputs[0]["id"])),
        format!("GET configuration-versions/{}", text(files)),
        format!("GET runs/{run}"),
        format!("POST runs/{run}/actions/cancel"),
        format!("GET plans/{}/json-output", run.replace("run-", "plan-")),
        "POST runs".into(),
    ] {
        let (status, answer) = team.call_as(&stranger, &line, &request);
        assert!(
            status == 404 && answer["errors"][0]["title"].is_string(),
            "{line}: {status} {answer}"
        );
    }
    assert_refused(
        team.call_as(&stranger, "GET organizations/default/workspaces", &request),
        403,
        "team `theirs`",
    );
    assert_eq!(team.call_as("wrong", &format!("GET workspaces/{id}"), &request).0, 401);
    assert_eq!(team.jobs("w").len(), 2);
}
