//! A project with a server of its own.

use std::ops::Deref;

use tfleet_test_forges::Kind;

use super::project::{Files, Project};
use super::scenario::Fleet;
use crate::support::*;

/// Rules with no apply requirements and no jobs on push, for tests that are about something else.
pub(super) const LAX: &str = "require = []\non_push = 'ignore'";

pub(super) struct World {
    pub(super) server: Server,
    pub(super) sandbox: Sandbox,
    pub(super) project: Project,
}

impl Deref for World {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl World {
    pub(super) fn start(kind: Kind, rules: &str, files: &Files<'_>) -> Self {
        let project = Project::start(kind, files);
        let config = project.config(rules);
        Self::serve(project, &config)
    }

    pub(super) fn serve(project: Project, config: &str) -> Self {
        Self::serve_in(Sandbox::new(TERRAFORM), project, config)
    }

    pub(super) fn serve_in(mut sandbox: Sandbox, project: Project, config: &str) -> Self {
        let server = sandbox.serve(config);
        sandbox.write("../home/secrets/forge-infra", project.site.credential() + "\n");
        project.site.add_webhook(&server.url, sandbox.read("../home/secrets/webhook-infra").trim());
        Self { server, sandbox, project }
    }
}

impl Fleet for World {
    fn tfleet(&self, line: &str) -> String {
        self.sandbox.run(&format!("{line} --json")).exits(0).stdout
    }

    fn open(&self, url: &str) -> (u16, String) {
        self.server.text(url.strip_prefix(&self.server.url).unwrap())
    }
}
