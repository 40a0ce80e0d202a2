//! The console on Lambda.

use crate::browser::Browser;
use crate::fleet::*;
use crate::plain::Plain;
use crate::support::*;
use serde_json::json;

#[test]
fn console_on_lambda_signs_in_shows_a_plan_and_applies_it() {
    let fleet = Fleet::shared();
    std::fs::create_dir(fleet.path("root")).unwrap();
    fleet.write("root/main.tf", ECHO);
    let plan = format!("/ui/jobs/{}", text(&fleet.json("plan root --workspace reviewed")["id"]));
    let link = text(&fleet.json("ui")["url"]).to_owned();
    let mut visitor = Plain::at(&link);
    visitor.send(reqwest::Method::GET, &link, "", &[("sec-fetch-site", "none")]).is(303, "/ui");

    visitor.get("/ui").is(200, "Pools");
    visitor.get("/ui/assets/console.js").is(200, "addEventListener");
    visitor.get(&plan).is(200, "terraform_data.echo will be created");
    let apply = visitor.post(&format!("{plan}/approve"), "").is(303, "/ui/jobs/");
    let apply = apply.header("location");
    fleet.succeeded(&fleet.json(&apply.replace("/ui/jobs/", "job show ")));
    visitor.get(apply).is(200, "Creation complete");
    visitor.get("/ui/workspaces/reviewed/states/1").is(200, "terraform_data.echo is new");
    visitor.get("/ui/audit?deed=approved").is(200, "reviewed");
}

#[test]
fn main_path_works_in_a_browser_and_drift_that_is_made_in_the_cloud_is_corrected() {
    let (fleet, desk) = (Fleet::shared(), Sandbox::without_engine());
    std::fs::create_dir(fleet.path("root")).unwrap();
    fleet.write("root/main.tf", ECHO);
    let (plan, browser) = (fleet.json("plan root --workspace browsed"), Browser::start(&desk));
    crate::main_path::walk(&browser, text(&fleet.json("ui")["url"]), "browsed", text(&plan["id"]));

    let provider = aws_provider("region = \"us-east-1\"").replace("none", "test");
    let parameter = "resource aws_ssm_parameter it {\n name = \"/drifting\"\n type = \"String\"\n insecure_value = \"ours\"\n}";
    fleet.write("root/main.tf", provider + parameter);
    fleet.json("apply root --workspace tuned --auto-approve");
    let name = json!({"Name": "/drifting"});
    fleet.aws(
        "ssm",
        "AmazonSSM.PutParameter",
        &json!({"Name": name["Name"], "Type": "String", "Value": "theirs", "Overwrite": true}),
    );
    browser.go("workspaces/tuned");
    browser.press("Check now");
    browser.wait_to_see("#drift", "update aws_ssm_parameter.it");
    browser.press("Review the correction");
    browser.press("Approve and apply");
    browser.wait_to_see("#lines", "Modifications complete");
    assert_eq!(fleet.aws("ssm", "AmazonSSM.GetParameter", &name)["Parameter"]["Value"], "ours");
}
