//! The console on Lambda.

use crate::fleet::*;
use crate::plain::Plain;
use crate::support::*;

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
