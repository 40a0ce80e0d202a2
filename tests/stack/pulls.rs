//! Pull requests with a control plane on AWS.

use std::process::Command;

use tfleet_test_forges::Kind;

use crate::fleet::*;
use crate::project::Project;
use crate::scenario;
use crate::support::*;

impl scenario::Fleet for Fleet {
    fn tfleet(&self, line: &str) -> String {
        self.json(line).to_string()
    }

    fn open(&self, url: &str) -> (u16, String) {
        let flags = ["--silent", "--max-time", "120", "--write-out", "\n%{http_code}", url];
        let answer = Running::start(Command::new("curl").args(flags)).finish().stdout;
        let (page, status) = answer.rsplit_once('\n').unwrap();
        (status.parse().unwrap(), page.to_owned())
    }
}

#[test]
fn pull_request_on_gitea_goes_from_opening_to_merge() {
    let (fleet, project) = (Fleet::alone(), Project::start(Kind::Gitea, &scenario::FILES));
    let url = project.site.clone_url();
    fleet.terraform(&format!("apply -auto-approve -input=false -var gitea_repository={url}"));

    fleet.secret("PUT", "forge-pulls", &format!("{}\n", project.site.credential()));
    let secret = fleet.secret("GET", "webhook-pulls", "");
    project.site.add_webhook(&setting("TFLEET_WEBHOOK_URL"), &secret);

    scenario::from_opening_to_merge(&project, &fleet);
}
