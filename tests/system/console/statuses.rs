//! Pages show what has happened, and not what was planned.

use serde_json::json;

use crate::support::*;

#[test]
fn canceled_apply_shows_what_was_made_tainted_and_not_begun_and_a_killed_one_is_recovered() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let slow = provisioned("slow", &sandbox.gate(), "depends_on = [terraform_data.first]");
    let root = "resource terraform_data first { count = 20 }\n\
                resource terraform_data later {\n count = 39\n depends_on = [terraform_data.slow]\n}\n";
    sandbox.write("root/main.tf", slow + root);
    let _server = sandbox.serve_plainly();
    let (apply, browser) =
        (sandbox.detach("apply root --workspace w --auto-approve"), sandbox.browse());
    sandbox.wait_at_gate();
    browser.go(&format!("jobs/{apply}"));
    browser.press("Cancel");
    browser.wait_to_see("#status", "canceled");
    assert_eq!(browser.texts("#head .counts"), ["+20 ~0 -0 of +60 ~0 -0"]);
    assert_eq!(browser.texts("#outcomes h2"), ["tainted 1", "not begun 39", "done 20"]);
    browser.look_over("outcome");
    browser.press("Graph");
    browser.wait_to_see(".graph .skipped", "not begun ×39");
    browser.wait_to_see(".graph .bad", "tainted");
    browser.look_over("graph-of-a-canceled-apply");
    browser.press("w");
    browser.wait_to_see("#status", "partly applied");
    sandbox.run("job list").says("+20 ~0 -0 of +60 ~0 -0");
    sandbox.run("workspace list").says("partly applied");

    let again = sandbox.detach("apply root --workspace w --auto-approve");
    browser.go(&format!("jobs/{again}"));
    browser.wait_to_see("#lines", "Provisioning with");
    sandbox.json(&format!("job cancel {again} --force"));
    browser.wait_to_see("#status", "canceled");
    // Following the log has scrolled the notice under the title.
    browser.evaluate("scrollTo(0, 0)");
    browser.press("recover it");
    browser.wait_to_see("#status", "needs recovery");
    browser.wait_to_see("#outcomes", "terraform_data.slow");
    browser.look_over("recovery");
    browser.press("Allow applies again");
    browser.wait_to_see("#status", "partly applied");
    assert!(sandbox.json("workspace show w")["interrupted"].is_null());
}

#[test]
fn plan_says_whether_it_is_approved_stale_or_blocked_and_is_approved_once() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let server = sandbox.serve_plainly();
    let (plan, other, browser) =
        (sandbox.plan(""), sandbox.plan("--var value=other"), sandbox.browse());
    assert_eq!(browser.texts(".figures dd")[0], "2");
    sandbox.json("freeze w --reason migration");
    browser.go(&format!("jobs/{plan}"));
    browser.wait_to_see(".notice", "migration");
    assert!(!browser.has_button("Approve and apply"));
    browser.press("frozen");
    browser.look_over("freezes");
    browser.press("Lift");
    browser.wait_to_see(".empty", "Nothing is frozen");

    sandbox.json("pool pause default");
    browser.go(&format!("jobs/{plan}"));
    let mut colleague = super::plain::Plain::signed_in(&server, &sandbox.token_of("cy", "applier"));
    let page = colleague.get(&format!("/ui/jobs/{plan}"));
    let apply = colleague.submit(&page.form("Approve and apply"), "").is(303, "/ui/jobs/");
    let apply = apply.header("location").trim_start_matches("/ui/jobs/");
    browser.press("Discard");
    browser.wait_to_see("[role=alert]", "someone has approved it");
    assert_eq!(
        (browser.texts("#status"), browser.texts("[role=alert] a")),
        (vec!["approved".into()], vec![apply.into()])
    );
    sandbox.run(&format!("apply --plan {plan}")).fails("cy has already approved the plan");
    assert_eq!(items(&sandbox.json("job list")).len(), 3);

    browser.press("Jobs");
    browser.wait_to_see("#jobs", "paused");
    sandbox.json("pool resume default");
    browser.wait_to_see("#jobs", "stale");
    browser.wait_to_see("#jobs", "succeeded");
    sandbox.run(&format!("job show {other}")).says("stale");
    browser.fill("text", &format!("{}{}", &other[12..], fantoccini::key::Key::Enter));
    wait_until("one job is left", || browser.texts("tbody tr").len() == 1);
    browser.evaluate("document.querySelector('time').focus()");
    assert_has(
        text(&browser.evaluate("getComputedStyle(document.activeElement, '::after').content")),
        "Z)",
    );
}

#[test]
fn fleet_page_follows_the_queue_and_lists_the_last_job_to_end() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let _server = sandbox.serve_plainly();
    sandbox.json("pool pause default");
    let browser = sandbox.browse();
    let jobs = [(); 7].map(|()| sandbox.detach("apply root --workspace w --auto-approve"));
    browser.wait_to_see("#history", "at most 7 jobs");
    let ready = sandbox.json("job list");
    assert_eq!(items(&ready).iter().filter(|it| it["ready_at"].is_string()).count(), 1);
    sandbox.json(&format!("job cancel {}", jobs[0]));
    browser.wait_to_see("#ended", &jobs[0]);
}

#[test]
fn review_shows_failed_checks_targets_moves_and_what_forces_a_replacement() {
    let root = |count, name: &str, trigger| {
        format!(
            "resource terraform_data many {{ count = {count} }}\nresource terraform_data {name} {{}}\n\
             resource terraform_data keyed {{ triggers_replace = {trigger} }}\n"
        )
    };
    let mut sandbox = Sandbox::with_root(TERRAFORM, &root(180, "old", 1));
    let _server = sandbox.serve_plainly();
    sandbox.apply("");
    let browser = sandbox.browse();
    let show = |root: String, flags| {
        sandbox.write("root/main.tf", root);
        browser.go(&format!("jobs/{}", sandbox.plan(flags)));
    };
    show(
        root(180, "new", 1) + "moved {\n from = terraform_data.old\n to = terraform_data.new\n}",
        "",
    );
    assert_eq!(browser.texts("#head .counts"), ["1 moved"]);
    let removed = "removed {\n from = terraform_data.old\n lifecycle { destroy = false }\n}";
    show(root(180, "old", 1).replace("resource terraform_data old {}", removed), "");
    assert_eq!(browser.texts("#head .counts"), ["1 forgotten"]);
    show(root(180, "old", 2), "--target terraform_data.keyed");
    browser.wait_to_see("#head .notice", "covers only terraform_data.keyed");
    assert_eq!(browser.texts(".cause"), ["Replaced because this changes: triggers_replace"]);
    let check = "check size {\n assert {\n condition = length(terraform_data.many) > 179\n error_message = \"few\"\n }\n}";
    show(root(178, "old", 1) + check, "");
    browser.wait_to_see("#head .notice", "A check fails: check.size");
    browser.press("Graph");
    browser.wait_to_see(".graph .destroy", "many (180)");
    browser.wait_to_see(".graph .destroy", "destroy ×2");
}

#[test]
fn outputs_come_from_the_state_and_a_long_value_shows_where_it_changed() {
    let root = "variable word {}\nvariable fails { default = false }\n\
        locals { long = \"${join(\"\", [for n in range(700) : \"ab\"])}${var.word}\" }\n\
        resource terraform_data it { input = local.long }\n\
        resource terraform_data last {\n count = var.fails ? 1 : 0\n \
          provisioner local-exec { command = \"n=0; while [ $n -lt 900 ]; do n=$((n+1)); echo line $n; done; echo the cause; false\" }\n}\n\
        output word { value = \"<${var.word}>\\r\\n\" }\noutput long { value = local.long }\n\
        output key {\n value = \"key-${var.word}\"\n sensitive = true\n}";
    let mut sandbox = Sandbox::with_root(TERRAFORM, root);
    let server = sandbox.serve_plainly();
    sandbox.apply("--var word=one");
    let first = sandbox.json("workspace show w")["state"]["version"].take();
    sandbox.apply("--var word=two");
    let browser = sandbox.browse();
    browser.go("workspaces/w");
    browser.press("Check now");
    browser.wait_to_see("#drift", "in sync");
    browser.press("What changed");
    browser.wait_to_see(".diff", "abone\" → …");
    browser.wait_to_see(".diff", "abtwo\"");
    browser.wait_to_see(".facts", &format!("version {first}"));

    let failed = sandbox
        .run("apply root --workspace w --auto-approve --var word=three --var fails=true --json")
        .exits(1)
        .json();
    browser.go(&format!("jobs/{}", text(&failed["id"])));
    let error = browser.texts("[role=alert]").concat();
    assert!(
        error.trim_end().ends_with("the cause") && error.matches("provisioner error").count() == 1,
        "{error}"
    );
    browser.press("w");
    assert_eq!(browser.copy("word"), "<three>\r\n");

    sandbox.json(&format!("state rollback {first} --workspace w"));
    browser.reload();
    assert_eq!(browser.copy("word"), "<one>\r\n");
    browser.press("Show all");
    assert_eq!(browser.copy("long"), json!("ab".repeat(700) + "one"));
    browser.back();
    browser.press("Reveal");
    browser.wait_to_see("#output", "key-one");
    browser.look_over("output");
    let mut viewer = super::plain::Plain::signed_in(&server, &sandbox.token_of("vic", "viewer"));
    assert!(!viewer.get("/ui/workspaces/w").is(200, "&lt;one&gt;").body.contains("key-one"));
    viewer.get("/ui/workspaces/w?output=key").is(403, "may be secret");
}

#[test]
fn check_that_finds_a_changed_output_is_drift_and_an_expired_job_is_no_link() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    sandbox.write("outside", "one");
    sandbox.write(
        "root/main.tf",
        format!("output it {{ value = file({:?}) }}", sandbox.path("outside")),
    );
    let mut server = sandbox.serve("jobs.retention = '1s'");
    let first = sandbox.apply("");
    sandbox.write("outside", "two");
    sandbox.apply("");
    wait_until("the first job has expired", || {
        sandbox.reload(&mut server, "jobs.retention = '1s'", "reloaded");
        sandbox.run(&format!("job show {}", text(&first["id"]))).code != Some(0)
    });
    sandbox.reload(&mut server, "", "reloaded");
    sandbox.write("outside", "three");
    let browser = sandbox.browse();
    browser.go("workspaces/w");
    browser.wait_to_see("td", &format!("{} expired", text(&first["id"])));
    browser.press("Check now");
    browser.wait_to_see("#drift", "drifted");
    browser.wait_to_see("#drift", "would change the output it");
    browser.press("Review the correction");
    browser.wait_to_see("#head .counts", "outputs only");
}
