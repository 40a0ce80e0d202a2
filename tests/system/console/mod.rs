//! The console, in Chromium and Firefox, and by plain HTTP.

mod administration;
mod browser;
mod forms;
mod guards;
mod journeys;
mod main_path;
mod other_ports;
pub(crate) mod plain;
mod single_sign_on;
mod statuses;
mod team_work;
mod templates;
mod what_changed;

use std::path::Path;

use crate::support::*;

use self::browser::Browser;

const TAG: &str = "<script>alert(1)</script>";

impl Sandbox {
    fn serve_plainly(&mut self) -> Server {
        let pool = self.pool(Isolation::Process, "");
        self.serve(&pool)
    }

    pub(crate) fn token_of(&self, user: &str, role: &str) -> String {
        text(&self.json(&format!("token create {user} --role {role}"))["token"]).to_owned()
    }

    /// A browser that is signed in as the admin.
    fn browse(&self) -> Browser {
        let browser = Browser::start(self);
        browser.open(&self.sign_in_link());
        browser
    }

    fn sign_in_link(&self) -> String {
        text(&self.json("ui")["url"]).to_owned()
    }

    fn copy_example(&self, name: &str) {
        for file in std::fs::read_dir(
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name),
        )
        .unwrap()
        {
            let file = file.unwrap();
            self.write(
                &format!("{name}/{}", file.file_name().display()),
                std::fs::read(file.path()).unwrap(),
            );
        }
    }
}
