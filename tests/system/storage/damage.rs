//! Stored states that are damaged or missing.

use std::path::Path;

use super::*;

/// Both commands must fail, and name `file`.
#[track_caller]
fn assert_reported(sandbox: &Sandbox, file: &Path, what: &str) {
    let _ = fs::remove_file(sandbox.path("damaged.tfleet"));
    for command in ["doctor", "backup damaged.tfleet"] {
        let said = sandbox.run(command).exits(1).all();
        assert_has(&said, file.to_str().unwrap());
        assert_has(&said, what);
    }
    assert!(sandbox.path("damaged.tfleet").exists());
}

#[test]
fn damaged_state_is_named_stops_no_other_and_is_repaired_by_a_push() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.apply("");
    let file = sandbox.stored_states().pop().unwrap();
    sandbox.write("good.tfstate", sandbox.run("state pull --workspace w").stdout);
    sandbox.push("zone", 1);
    let what = "version 1 of the state of workspace `w`";

    flip_a_bit(&file);
    assert_reported(&sandbox, &file, what);
    for command in ["state pull --workspace w", "plan root --workspace w"] {
        assert_has(&sandbox.run(command).exits(1).all(), &format!("{what} is damaged"));
    }
    sandbox.run("export all").fails("default/w");
    assert_eq!(sandbox.read("all/default/zone.tfstate"), sandbox.read("state.json"));
    sandbox.json("state push good.tfstate --workspace w");
    sandbox.run("doctor").exits(0);

    // Now the pushed copy is stored too, and must also be verified.
    sandbox.stored_states().iter().for_each(flip_a_bit);
    sandbox.json("state push state.json --workspace zone");
    fs::remove_file(&file).unwrap();
    assert_reported(&sandbox, &file, "is missing");
    sandbox.json("state push good.tfstate --workspace w --force");
    sandbox.json("backup whole.tfleet");
    assert_eq!(changes(&sandbox.json("plan root --workspace w")), [0; 3]);
}

#[test]
fn earlier_version_is_repaired_without_becoming_current_or_is_given_up() {
    let sandbox = Sandbox::without_engine();
    sandbox.push("w", 1);
    let (file, first) = (sandbox.stored_states().remove(0), sandbox.read("state.json"));
    sandbox.push("w", 2);
    flip_a_bit(&file);
    assert_reported(&sandbox, &file, "version 1");
    sandbox.run("state rollback 1 --workspace w").fails("is damaged");
    sandbox.write("first.json", &first);
    sandbox.run("state push first.json --workspace w").fails("serial is 1");
    assert_eq!(sandbox.run("state pull --workspace w --version 1").exits(0).stdout, first);

    fs::remove_file(file).unwrap();
    assert_has(&sandbox.run("doctor").exits(0).stdout, "is missing");
}

#[test]
fn damaged_bundle_log_and_plan_are_named_and_stop_no_new_job() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let job = sandbox.plan("");
    let [bundle, log] = ["blobs/bundles", "blobs/logs"].map(|dir| sandbox.stored(dir).remove(0));
    let artifacts = sandbox.stored("blobs/artifacts");
    sandbox.json("backup good.tfleet");
    artifacts.iter().chain([&bundle, &log]).for_each(flip_a_bit);
    for file in [&bundle, &log, &artifacts[0]] {
        assert_reported(&sandbox, file, &job);
    }
    let damaged_log = format!("logs/default/{job}/1/0 is damaged");
    assert_has(&sandbox.run(&format!("job logs {job}")).all(), &damaged_log);
    sandbox.run(&format!("job plan {job}")).fails("is damaged");

    sandbox.apply("");
    assert!(!sandbox.run("doctor").exits(1).stdout.contains("blobs/bundles"));
    let backup = zstd::Decoder::new(fs::File::open(sandbox.path("good.tfleet")).unwrap()).unwrap();
    for entry in tar::Archive::new(backup).entries().unwrap() {
        let mut entry = entry.unwrap();
        if entry.path().unwrap().to_str().unwrap().contains(&job) {
            entry.unpack_in(sandbox.path("../home")).unwrap();
        }
    }
    sandbox.run("doctor").exits(0);
}

#[test]
fn damaged_cache_is_named_and_fetched_again() {
    let root =
        "module m {\n source = \"registry.example.test/acme/leaf/null\"\n version = \"1.0.0\"\n}";
    let sandbox = Sandbox::with_root(TERRAFORM, root);
    let registry = Registry::start(&sandbox);
    registry.publish_module("leaf", "output it { value = 1 }");
    sandbox.plan("");
    sandbox.stored("blobs/cache").iter().for_each(flip_a_bit);
    assert_has(&sandbox.run("doctor").exits(0).stdout, "a cached download is damaged");
    assert_has(&sandbox.run("plan root --workspace w").exits(0).all(), "is damaged");
    assert_eq!(registry.downloads(), 2);
    sandbox.plan("");
    assert_eq!(registry.downloads(), 0);
}

#[test]
fn changed_byte_in_a_record_is_noticed() {
    let sandbox = Sandbox::without_engine();
    sandbox.push("billing", 7);
    let database = sandbox.whole_database();
    let mut bytes = fs::read(&database).unwrap();
    let serial = br#""serial":7"#;
    while let Some(at) = bytes.windows(serial.len()).position(|it| it == serial) {
        bytes[at + serial.len() - 1] = b'6';
    }
    fs::write(&database, bytes).unwrap();
    sandbox.run("state list --workspace billing").fails("the database is damaged");
    assert_reported(&sandbox, &database, "fails its checksum");
    sandbox.push("healthy", 1);
    sandbox.json("restore --without-backup");
    assert_eq!(sandbox.json("state list --workspace billing")[0]["serial"], 7);
}
