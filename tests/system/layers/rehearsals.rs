//! `rehearse`.

use serde_json::json;

use super::Estate;
use crate::support::*;

#[test]
fn only_the_plans_that_differ_or_fail_under_opentofu_are_reported() {
    let pinned = format!("terraform {{ required_version = \"~> 1.15.0\" }}\n{ECHO}");
    let estate = Estate::start(
        TERRAFORM,
        &[("differs", ECHO), ("fails", ECHO), ("pending", ECHO), ("same", &pinned)],
    );
    // Only OpenTofu reads a `.tofu` file.
    estate.write("differs/more.tofu", "resource \"terraform_data\" \"more\" {}");
    estate.write("fails/more.tofu", "output \"broken\" { value = var.missing }");
    estate.write(
        "pending/more.tf",
        "resource \"terraform_data\" \"always\" { input = plantimestamp() == \"\" }",
    );
    for dir in ["differs", "fails", "pending", "same"] {
        estate.apply(dir, "--engine terraform --var value=given");
    }
    estate.json("state rm terraform_data.always --dir pending --workspace pending");
    estate.write("imported.json", estate.state_of("same").to_string());
    estate.json("state push imported.json --workspace never-applied");
    estate.install("tofu", &TOFU.path());
    let before = estate.json("workspace list");

    let report = estate.run("rehearse --engine tofu --json").exits(2).json();
    assert_eq!(report["same"], 2, "{report:#}");
    assert_eq!(column(&report["others"], "workspace"), ["differs", "fails", "never-applied"]);
    assert_eq!(column(&report["others"], "result"), ["differs", "failed", "not_compared"]);
    assert_eq!(
        report["others"][0]["details"],
        json!(["terraform_data.more: create instead of no change"])
    );
    let job = estate.json(&format!("job show {}", text(&report["others"][0]["job"])));
    assert_eq!([&job["priority"], &job["engine"]["kind"]], ["low", "tofu"]);
    estate.run(&format!("apply --plan {}", text(&job["id"]))).fails("saved no plan");
    assert_eq!(estate.json("workspace list"), before);
    estate.run("rehearse s* --engine tofu").exits(0).says("1 of 1 plans are the same");
    estate.run("rehearse typo --upgrade").fails("matches `typo`");
}

#[test]
fn newer_providers_are_tried_past_the_lock_file_and_the_constraint() {
    let estate = Estate::start(TERRAFORM, &[]);
    let (mirror, real) =
        (estate.path("../mirror"), tool("engines/plugins/registry.terraform.io/hashicorp"));
    // Version 2 of this provider is another one altogether, which lacks the resource type.
    let publish = |version: &str, provider: &str| {
        let file = walkdir::WalkDir::new(real.join(provider))
            .into_iter()
            .flatten()
            .find(|it| it.path().is_file())
            .unwrap();
        let platform = file.path().parent().unwrap().file_name().unwrap().display();
        let name = format!(
            "../mirror/registry.terraform.io/hashicorp/null/{version}/{platform}/terraform-provider-null"
        );
        estate.write_script(&name, &format!("exec {:?}", file.path()));
    };
    publish("1.0.0", "null");
    estate.take_providers_from(&mirror);
    let requirement = "terraform {\n required_providers {\n null = { source = \"hashicorp/null\", version = \"~> 1.0\" }\n}\n}\n";
    estate.write("app/main.tf", format!("{requirement}resource \"null_resource\" \"it\" {{}}"));
    estate.by_hand("terraform", "app", &["init"]);
    estate.apply("app", "");
    publish("1.1.0", "null");
    publish("2.0.0", "random");

    estate.run("rehearse --upgrade").exits(0);
    assert_has(&estate.log(text(&estate.json("job list")[0]["id"])), "v1.1.0");
    estate.run("rehearse --provider null=2.0.0").exits(2).says("app fails").says("null_resource");
    estate.run("rehearse --provider nul1=2.0.0").says("known to use a provider `nul1`");
}
