//! Keys that are missing or changed, and a disk that is nearly full.

use super::*;

#[test]
fn missing_or_different_key_is_refused_until_it_is_back_or_given_up() {
    let sandbox = Sandbox::without_engine();
    sandbox.json("job list");
    for name in ["variables-key", "server-key", "blob-url-key"] {
        let file = format!("../home/secrets/{name}");
        let key = sandbox.read(&file);
        fs::remove_file(sandbox.path(&file)).unwrap();
        let backup = format!("backup {name}.tfleet");
        for command in ["job list", "serve --listen 127.0.0.1:0", "doctor", &backup] {
            assert_has(&sandbox.run(command).exits(1).all(), &format!("`{name}` is missing"));
        }
        assert!(!sandbox.path(&file).exists());
        sandbox.write(&file, "another");
        sandbox.run("job list").fails(&format!("`{name}` is not the key"));
        sandbox.write(&file, format!("\u{feff}{key}\r\n"));
        assert_eq!(sandbox.json(&format!("reset-key {name}"))["reset"], false);

        sandbox.write(&file, "");
        sandbox.run("job list").fails(&format!("tfleet reset-key {name}"));
        assert_eq!(sandbox.json(&format!("reset-key {name}"))["reset"], true);
        assert_has(text(&sandbox.json("audit")[0]["detail"]), name);
    }
    sandbox.run("reset-key admin-token").fails("not one of the fleet's keys");
}

#[test]
fn key_that_went_missing_before_there_were_fingerprints_is_refused_too() {
    for name in ["variables-key", "server-key"] {
        let sandbox = Sandbox::without_engine();
        sandbox.unpack_format_1(include_bytes!("../../fixtures/format-1-secrets.tfleet"));
        fs::remove_file(sandbox.path(&format!("../home/secrets/{name}"))).unwrap();
        sandbox.run("job list").fails(&format!("`{name}` is missing"));
    }
}

#[test]
fn doctor_reports_a_disk_that_is_nearly_full() {
    let sandbox = Sandbox::without_engine();
    let (mount, home) = (on_path("mount"), sandbox.path("../home"));
    let script = format!("{mount:?} -t tmpfs -o size=600k disk {home:?} && exec \"$@\"");
    let tfleet = sandbox.command(&[]).get_program().to_str().unwrap().to_owned();
    let args = ["--map-root-user", "--mount", "sh", "-c", &script, "sh", &tfleet, "doctor"];
    let ran = Running::start(&mut sandbox.program(on_path("unshare"), &args)).finish().exits(1);
    assert_has(&ran.stdout, &format!("the disk of {} has only 0.", home.display()));
}
