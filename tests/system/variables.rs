//! Variable sets and secrets.

use crate::support::*;

impl Sandbox {
    #[track_caller]
    pub(crate) fn keep_secret(&self, flags: &str, value: &str) {
        self.write("../secret", value);
        let mut command =
            self.command(&format!("secret set {flags}").split(' ').collect::<Vec<_>>());
        command.stdin(std::fs::File::open(self.path("../secret")).unwrap());
        Running::start(&mut command).finish().exits(0);
    }
}

fn nearest_value_wins_and_secrets_reach_only_the_jobs_that_they_are_for(engine: Engine) {
    let root = r#"
        variable "region" {}
        variable "size" {}
        variable "login" { type = object({ password = string }) }
        output "seen" { value = "${var.region} ${var.size}" }"#;
    let says = "echo ${var.login.password} $CLOUD_KEY; test $CLOUD_KEY = key-that-writes";
    let mut sandbox =
        Sandbox::with_root(engine, &format!("{root}\n{}", provisioned("r", says, "")));
    let hooks = "hooks = [
        { name = 'early', when = 'after_parse', run = 'test -z \"$CLOUD_KEY\"' },
        { name = 'late', when = 'before_plan', run = 'echo key ${CLOUD_KEY##*-}' }]";
    let server = sandbox.serve(hooks);
    sandbox.run("var set size 2 --set typo").fails("tfleet varset save typo");
    sandbox.run("var set size [1, --hcl").fails("the value of `size` is not an HCL expression");
    for line in [
        "var set region everywhere",
        "var set size 1",
        "var set undeclared 1",
        "varset save a-near --workspaces w*",
        "var set region near --set a-near",
        "var set size 2 --set a-near",
        "varset save far --workspaces prod-*",
        "var set region far --set far",
        "var set size 3 --workspace w",
    ] {
        sandbox.json(line);
    }
    sandbox.keep_secret("login", "\u{feff}{ password = \"open-sesame\" }\r\n");
    sandbox.keep_secret("CLOUD_KEY --kind env", "key-that-reads\n");
    sandbox.keep_secret("CLOUD_KEY --kind env --only apply", "key-that-writes\n");

    let plan = sandbox.plan("");
    assert_has(&sandbox.log(&plan), "Variables: set default, set a-near, workspace w");
    assert_has(&sandbox.log(&plan), "key reads");
    let job = sandbox.json(&format!("apply --plan {plan}"));
    assert_eq!(job["outputs"]["seen"]["value"], "near 3");
    assert_has(&sandbox.log(text(&job["id"])), "): *** ***");
    assert_eq!(sandbox.apply("--var size=4")["outputs"]["seen"]["value"], "near 4");
    sandbox.json("var unset size --workspace w");
    sandbox.run("var unset size --workspace w").fails("there is no terraform \"size\"");
    sandbox.json("varset delete a-near");
    assert_eq!(sandbox.apply("")["outputs"]["seen"]["value"], "everywhere 1");

    let listed = sandbox.run("var list").stdout + &sandbox.json("secret list").to_string();
    assert_has(&listed, "(secret)");
    let (logs, said) =
        (sandbox.log(text(&job["id"])), server.end(nix::sys::signal::Signal::SIGTERM));
    let stored =
        ["tfleet.db", "tfleet.db-wal"].map(|it| std::fs::read(sandbox.path("../home").join(it)));
    let stored =
        String::from_utf8_lossy(&stored.into_iter().flatten().flatten().collect::<Vec<_>>())
            .into_owned();
    assert_has(&stored, "CLOUD_KEY");
    for secret in ["open-sesame", "key-that-"] {
        assert!(![&listed, &logs, &said, &stored].iter().any(|text| text.contains(secret)));
    }
}

on_both_engines!(nearest_value_wins_and_secrets_reach_only_the_jobs_that_they_are_for);

#[test]
fn secret_whose_key_is_lost_fails_the_job_by_name_until_it_is_set_again() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.keep_secret("value", "first-secret");
    std::fs::remove_file(sandbox.path("../home/secrets/variables-key")).unwrap();
    sandbox.run("plan root").fails("`variables-key` is missing");
    sandbox.json("reset-key variables-key");
    sandbox.run("plan root").fails("secret `value` of set default cannot be decrypted");
    sandbox.keep_secret("value", "second-secret");
    assert_has(&sandbox.run("plan root").exits(0).all(), "input  = \"***\"");
    assert_eq!(
        sandbox.apply("")["outputs"]["value"],
        serde_json::json!({"value": null, "sensitive": true})
    );
}

#[test]
fn set_is_widened_only_on_request() {
    let sandbox = Sandbox::without_engine();
    sandbox.write("../home/tfleet.toml", "repositories = [{ name = 'infra', url = '/infra' }]");
    sandbox.json("varset save prod --workspaces prod-* --repository infra");
    sandbox.run("varset save prod").exits(64);
    sandbox.run("varset save prod --workspaces prod-*,stage-*").exits(64);
    assert_eq!(sandbox.json("varset save prod --workspaces *")["reach"]["repository"], "infra");
    let reach = &sandbox.json("varset save prod --workspaces * --any-repository")["reach"];
    assert_eq!(*reach, serde_json::json!({"workspaces": [], "repository": null}));
}
