//! A team whose engines reach a server in place of another host.

use std::ops::Deref;

use reqwest::Method;
use serde_json::Value;

use crate::support::*;

pub(super) const HOST: &str = "tfe.example.test";
pub(super) const BLOCKS: [Block; 2] = [Block::Cloud, Block::Remote];

pub(super) struct Team {
    pub(super) server: Server,
    pub(super) sandbox: Sandbox,
    engine: Engine,
}

impl Deref for Team {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Team {
    pub(super) fn start(engine: Engine) -> Self {
        Self::with_config(engine, "")
    }

    pub(super) fn with_config(engine: Engine, config: &str) -> Self {
        let mut sandbox = Sandbox::new(engine);
        let server = sandbox.serve(&format!("cloud.replaces = ['{HOST}']\n{config}"));
        sandbox.configure_engines(&server.url, &server.token);
        Self { server, sandbox, engine }
    }

    /// Writes and initialises a root in the directory `name`, for the workspace of that name.
    #[track_caller]
    pub(super) fn init(&self, block: Block, name: &str, main: &str) {
        self.write(&format!("{name}/main.tf"), main);
        self.write(&format!("{name}/cloud.tf"), block.text(HOST, &format!("name = \"{name}\"")));
        self.tf(name, "init").exits(0);
    }

    pub(super) fn start_tf(&self, dir: &str, line: &str) -> Running {
        Running::start(&mut self.engine(self.engine, dir, line))
    }

    /// Runs the engine by hand.
    pub(super) fn tf(&self, dir: &str, line: &str) -> Ran {
        self.start_tf(dir, line).finish()
    }

    pub(super) fn tf_typing(&self, dir: &str, line: &str, typed: &str) -> Ran {
        Running::start(self.engine(self.engine, dir, line).stdin(self.typing(typed))).finish()
    }

    pub(super) fn tf_as(&self, token: &str, dir: &str, line: &str) -> Ran {
        let mut command = self.engine(self.engine, dir, line);
        Running::start(command.env("TF_TOKEN_tfe_example_test", token)).finish()
    }

    pub(super) fn token(&self, user_and_flags: &str) -> String {
        text(&self.json(&format!("token create {user_and_flags}"))["token"]).to_owned()
    }

    pub(super) fn jobs(&self, workspace: &str) -> Vec<Value> {
        items(&self.json(&format!("job list --workspace {workspace}"))).to_vec()
    }

    /// Calls a route of the protocol. `data` is that of the body.
    pub(super) fn call_as(&self, token: &str, line: &str, data: &Value) -> (u16, Value) {
        let (method, path) = line.split_once(' ').unwrap();
        let request = self.server.request(method.parse().unwrap(), &format!("/api/v2/{path}"));
        self.server.send(request.bearer_auth(token).json(&serde_json::json!({"data": data})))
    }

    /// The `data` of a call that must succeed.
    #[track_caller]
    pub(super) fn call(&self, line: &str, data: &Value) -> Value {
        let (status, mut answer) = self.call_as(&self.server.token, line, data);
        assert!((200..300).contains(&status), "{line}: {status} {answer}");
        answer.get_mut("data").map(Value::take).unwrap_or_default()
    }

    pub(super) fn workspace_id(&self, name: &str) -> String {
        let found =
            self.call(&format!("GET organizations/default/workspaces/{name}"), &Value::Null);
        text(&found["id"]).to_owned()
    }

    /// Uploads to a URL that the server gave, with no token.
    pub(super) fn put(&self, url: &Value, body: Vec<u8>) {
        let path = text(url).strip_prefix(&self.server.url).unwrap();
        let (status, answer) = self.server.send(self.server.request(Method::PUT, path).body(body));
        assert!((200..300).contains(&status), "{status} {answer}");
    }
}
