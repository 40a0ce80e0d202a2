//! The real Gitea, driven through its API.

mod identity;
mod server;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::PathBuf;

pub use identity::IdentityProvider;
use parking_lot::Mutex;
use serde_json::{Value, json};
use server::{PASSWORD, Server};
use tokio::runtime::{Builder, Runtime};

use crate::site::{Edit, Host, MergeStyle, Verdict};
use crate::{BOT, PROJECT, SeenStatus, User, eventually, http_client};

const TITLE: &str = "A change";

pub(crate) struct Gitea {
    server: Server,
    runtime: Runtime,
    http: reqwest::Client,
    bot_token: String,
    forks: Mutex<BTreeSet<User>>,
}

impl Gitea {
    pub(crate) fn start() -> Self {
        let mut gitea = Self {
            server: Server::start(),
            runtime: Builder::new_current_thread().enable_all().build().unwrap(),
            http: http_client(),
            bot_token: String::new(),
            forks: Mutex::default(),
        };
        let create = |path, body| gitea.call(User::Admin.login(), "POST", path, &body).unwrap();
        create("/orgs", json!({ "username": "acme" }));
        create(
            "/orgs/acme/repos",
            json!({ "name": "infra", "private": true, "default_branch": "main" }),
        );
        for (login, permission) in [
            (User::Author.login(), "write"),
            (User::Reviewer.login(), "write"),
            (User::Stranger.login(), "read"),
            (BOT, "admin"),
        ] {
            let user = json!({
                "username": login, "email": format!("{login}@example.test"),
                "password": PASSWORD, "must_change_password": false,
            });
            create("/admin/users", user);
            let grant = json!({ "permission": permission });
            gitea.act(User::Admin, "PUT", &format!("/collaborators/{login}"), &grant);
        }
        gitea.bot_token = gitea.token_with(&["write:repository", "write:issue", "read:user"]);
        gitea
    }

    fn call(&self, login: &str, method: &str, path: &str, body: &Value) -> Result<Value, String> {
        let url = format!("http://{}/api/v1{path}", self.server.address);
        let request = self.http.request(method.parse().unwrap(), url);
        let request = if body.is_null() { request } else { request.json(body) };
        let (status, answer) = self.runtime.block_on(async {
            let response = request.basic_auth(login, Some(PASSWORD)).send().await.unwrap();
            (response.status(), response.text().await.unwrap())
        });
        if !status.is_success() {
            return Err(format!("{method} {path} gave {status}: {answer}"));
        }
        Ok(serde_json::from_str(&answer).unwrap_or_default())
    }

    fn try_act(&self, user: User, method: &str, path: &str, body: &Value) -> Result<Value, String> {
        self.call(user.login(), method, &format!("/repos/{PROJECT}{path}"), body)
    }

    fn act(&self, user: User, method: &str, path: &str, body: &Value) -> Value {
        self.try_act(user, method, path, body).unwrap()
    }

    fn get(&self, path: &str) -> Value {
        self.act(User::Admin, "GET", path, &Value::Null)
    }

    /// Waits for Gitea to process a push. It does so in the background, and tests can outrun it.
    fn await_last_push(&self, number: u64) {
        eventually("Gitea to take in a push", || {
            let pull = self.get(&format!("/pulls/{number}"));
            let kept = self.get(&format!("/git/refs/pull/{number}/head"));
            let is_in = pull["state"] != "open" || kept[0]["object"]["sha"] == pull["head"]["sha"];
            if is_in { Ok(()) } else { Err(kept) }
        });
    }

    fn comments_of_bot(&self, number: u64) -> Vec<Value> {
        let all = self.get(&format!("/issues/{number}/comments"));
        items(all).into_iter().filter(|comment| comment["user"]["login"] == BOT).collect()
    }
}

impl Host for Gitea {
    fn address(&self) -> SocketAddr {
        self.server.address
    }

    fn credential(&self) -> String {
        self.bot_token.clone()
    }

    fn token_with(&self, scopes: &[&str]) -> String {
        let request = json!({ "name": scopes.join(" "), "scopes": scopes });
        text(&self.call(BOT, "POST", &format!("/users/{BOT}/tokens"), &request).unwrap()["sha1"])
    }

    fn token(&self, _user: User) -> String {
        PASSWORD.into()
    }

    fn add_webhook(&self, url: &str, secret: &str) {
        let hook = json!({
            "type": "gitea", "active": true, "events": ["push", "pull_request"],
            "config": { "url": url, "content_type": "json", "secret": secret },
        });
        self.act(User::Admin, "POST", "/hooks", &hook);
    }

    fn fork(&self, user: User) {
        if self.forks.lock().insert(user) {
            self.act(user, "POST", "/forks", &json!({}));
        }
    }

    fn open(&self, user: User, branch: &str, base: &str, is_draft: bool) -> u64 {
        let has_fork = self.forks.lock().contains(&user);
        let head = if has_fork { format!("{}:{branch}", user.login()) } else { branch.into() };
        let title = if is_draft { format!("WIP: {TITLE}") } else { TITLE.into() };
        let request = json!({ "head": head, "base": base, "title": title });
        let pull = eventually("opening", || self.try_act(user, "POST", "/pulls", &request));
        pull["number"].as_u64().unwrap()
    }

    fn edit(&self, number: u64, edit: Edit<'_>) {
        self.await_last_push(number);
        let change = match edit {
            Edit::Close => json!({ "state": "closed" }),
            Edit::Reopen => json!({ "state": "open" }),
            Edit::Ready => json!({ "title": TITLE }),
            Edit::Base(base) => json!({ "base": base }),
        };
        self.act(User::Admin, "PATCH", &format!("/pulls/{number}"), &change);
    }

    fn comment(&self, user: User, number: u64, text: &str) {
        self.await_last_push(number);
        self.act(user, "POST", &format!("/issues/{number}/comments"), &json!({ "body": text }));
    }

    fn review(&self, user: User, number: u64, verdict: Verdict) {
        self.await_last_push(number);
        let event = if verdict == Verdict::Approve { "APPROVED" } else { "REQUEST_CHANGES" };
        let review = json!({ "event": event, "body": "I have read it." });
        self.act(user, "POST", &format!("/pulls/{number}/reviews"), &review);
    }

    fn try_merge(&self, number: u64, style: MergeStyle) -> Result<(), String> {
        self.await_last_push(number);
        let name = match style {
            MergeStyle::Commit => "merge",
            MergeStyle::Squash => "squash",
            MergeStyle::RebaseAndCommit => "rebase-merge",
            MergeStyle::Rebase => "rebase",
            MergeStyle::FastForward => "fast-forward-only",
        };
        let how = json!({ "Do": name });
        self.try_act(User::Reviewer, "POST", &format!("/pulls/{number}/merge"), &how).map(drop)
    }

    fn repository_dir(&self) -> PathBuf {
        self.server.repositories().join(format!("{PROJECT}.git"))
    }

    fn require_statuses(&self, names: &[&str]) {
        let rule = json!({
            "rule_name": "main", "enable_status_check": true, "status_check_contexts": names,
            "enable_push": true, "enable_push_whitelist": true,
            "push_whitelist_usernames": [User::Admin.login()],
        });
        if self.try_act(User::Admin, "PATCH", "/branch_protections/main", &rule).is_err() {
            self.act(User::Admin, "POST", "/branch_protections", &rule);
        }
    }

    fn set_status(&self, commit: &str, name: &str, state: &str) {
        let status = json!({ "context": name, "state": state });
        self.act(User::Admin, "POST", &format!("/statuses/{commit}"), &status);
    }

    fn bot_comments(&self, number: u64) -> Vec<String> {
        self.comments_of_bot(number).iter().map(|comment| text(&comment["body"])).collect()
    }

    fn delete_bot_comments(&self, number: u64) {
        for comment in self.comments_of_bot(number) {
            let path = format!("/issues/comments/{}", comment["id"]);
            self.act(User::Admin, "DELETE", &path, &Value::Null);
        }
    }

    fn statuses(&self, commit: &str) -> BTreeMap<String, SeenStatus> {
        let page =
            |page| items(self.get(&format!("/statuses/{commit}?sort=highestindex&page={page}")));
        let mut history: Vec<_> = (1..).map(page).take_while(|p| !p.is_empty()).flatten().collect();
        history.sort_by_key(|status| status["id"].as_u64());
        let seen = |status: &Value| SeenStatus {
            state: text(&status["status"]),
            description: text(&status["description"]),
            url: Some(text(&status["target_url"])).filter(|url| !url.is_empty()),
        };
        history.iter().map(|status| (text(&status["context"]), seen(status))).collect()
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

fn items(list: Value) -> Vec<Value> {
    serde_json::from_value::<Option<_>>(list).unwrap().unwrap_or_default()
}
