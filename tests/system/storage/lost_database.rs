//! Recovering from a database that is lost, damaged or outdated.

use super::*;

#[test]
fn deleted_database_stops_everything_until_the_states_are_taken_back() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.apply("");
    sandbox.push("accounts", 1);
    sandbox.push("accounts", 2);
    sandbox.json("workspace rename accounts billing");
    fs::remove_file(sandbox.path("../home/tfleet.db")).unwrap();

    let apply = "apply root --workspace w --auto-approve";
    for command in [apply, apply, "serve --listen 127.0.0.1:0", "backup none.tfleet", "doctor"] {
        let said = sandbox.run(command).exits(1).all();
        for part in ["tfleet.db is missing", "default/w: 1 resource", "default/billing"] {
            assert_has(&said, part);
        }
        assert_has(&said, "tfleet restore --without-backup");
    }
    let restored = sandbox.json("restore --without-backup");
    assert_eq!(column(&restored["recovered"], "workspace"), ["billing", "w"]);
    assert_eq!(items(&sandbox.json("state list --workspace billing")).len(), 2);
    sandbox.run(apply).fails("restored from the states on disk");
    sandbox.json("unfreeze --all-teams");
    assert_eq!(changes(&sandbox.apply("")), [0; 3]);
    sandbox.run("restore --without-backup").fails("holds data already");
}

#[test]
fn emptied_damaged_or_outdated_database_is_refused_and_rebuilt() {
    let sandbox = Sandbox::without_engine();
    sandbox.push("w", 1);
    let database = sandbox.whole_database();
    let outdated = fs::read(&database).unwrap();
    let losses: [(&dyn Fn(), _); 4] = [
        (&|| fs::write(&database, &outdated).unwrap(), "is older than the states"),
        (&|| fs::write(&database, "").unwrap(), "is empty"),
        (&|| sandbox.edit_database("DELETE FROM items"), "is empty"),
        (&|| fs::write(&database, [7; 8192]).unwrap(), "is damaged"),
    ];
    for (serial, (lose, fault)) in (2..).zip(losses) {
        sandbox.push("w", serial);
        sandbox.whole_database();
        lose();
        sandbox.run("workspace list").fails(&format!("tfleet.db {fault}"));
        sandbox.json("restore --without-backup");
        assert_eq!(sandbox.json("state pull --workspace w")["serial"], serial);
        assert_eq!(items(&sandbox.json("state list --workspace w")).len() as u64, serial);
    }
}

#[test]
fn backup_restores_in_place_and_the_states_that_are_newer_stay() {
    let sandbox = Sandbox::without_engine();
    sandbox.push("old", 1);
    sandbox.json("team create web");
    sandbox.json("backup all.tfleet");
    sandbox.push("old", 2);
    sandbox.push("new", 1);
    sandbox.json("workspace rename old renamed");
    fs::remove_file(sandbox.path("../home/tfleet.db")).unwrap();
    sandbox.write("../home/secrets/server-key", "another");

    let restored = sandbox.json("restore all.tfleet");
    assert_eq!(column(&restored["recovered"], "workspace"), ["new", "renamed"]);
    assert_eq!(column(&sandbox.json("team list"), "name"), ["default", "web"]);
    assert_eq!(sandbox.json("state pull --workspace renamed")["serial"], 2);
    assert_eq!(sandbox.json("state pull --workspace new")["serial"], 1);
    let replaced = format!("{}/secrets/server-key", text(&restored["replaced"]));
    assert_eq!(fs::read_to_string(replaced).unwrap(), "another");
}

#[test]
fn states_of_format_1_are_named_by_their_jobs_logs() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.unpack_format_1(FORMAT_1);
    let expected = sandbox.stored("blobs/states").len();
    fs::remove_file(sandbox.path("../home/tfleet.db")).unwrap();
    sandbox.run("workspace list").fails("default/w: 1 resource");
    sandbox.json("restore --without-backup");
    assert_eq!(column(&sandbox.json("workspace list"), "name"), ["lost", "w"]);
    let versions = |name| items(&sandbox.json(&format!("state list --workspace {name}"))).len();
    assert_eq!(versions("lost") + versions("w"), expected);
    assert_eq!(changes(&sandbox.json("plan root --workspace w")), [0; 3]);
}

#[test]
fn home_is_not_migrated_under_a_server_of_the_last_release() {
    let sandbox = Sandbox::without_engine();
    sandbox.unpack_format_1(FORMAT_1);
    let server = fs::File::create(sandbox.path("../home/server.lock")).unwrap();
    server.lock().unwrap();
    sandbox.run("workspace list").fails("an older tfleet is running");
    sandbox.json("backup before.tfleet");
    server.unlock().unwrap();
    sandbox.json("backup after.tfleet");
    assert_eq!(items(&sandbox.json("workspace list")).len(), 4);
    sandbox.json("backup migrated.tfleet");

    let format = |name: &str| {
        let backup = zstd::Decoder::new(fs::File::open(sandbox.path(name)).unwrap()).unwrap();
        let mut archive = tar::Archive::new(backup);
        std::io::read_to_string(archive.entries().unwrap().next().unwrap().unwrap()).unwrap()
    };
    assert_eq!(["before.tfleet", "after.tfleet", "migrated.tfleet"].map(format), ["1", "1", "2"]);
}
