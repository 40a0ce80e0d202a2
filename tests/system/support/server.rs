//! Starting `tfleet serve` and local HTTP servers, and calling them.

use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use tfleet_http::signature::SigningKey;
use tokio::runtime::Runtime;

use super::sandbox::NO_DOWNLOADS;
use super::{Running, Sandbox, items, wait_until};

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(future)
}

/// Serves `routes` on loopback, and returns their URL.
pub(crate) fn serve_locally(routes: axum::Router) -> String {
    block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, routes).into_future());
        url
    })
}

/// A running `tfleet serve`.
pub(crate) struct Server {
    process: Running,
    pub(crate) url: String,
    pub(crate) token: String,
    http: reqwest::Client,
}

impl Sandbox {
    /// Starts a server, which the sandbox's later commands use.
    pub(crate) fn serve(&mut self, config: &str) -> Server {
        self.serve_by(self.command(&[]), config)
    }

    /// Like [`Self::serve`], with more flags.
    pub(crate) fn serve_with(&mut self, config: &str, flags: &[&str]) -> Server {
        self.write("../server.toml", format!("{config}\n{NO_DOWNLOADS}"));
        self.launch_server(self.command(&[]), "127.0.0.1:0", flags)
    }

    /// `launcher` runs tfleet with the arguments that it is given.
    pub(crate) fn serve_by(&mut self, launcher: Command, config: &str) -> Server {
        self.write("../server.toml", format!("{config}\n{NO_DOWNLOADS}"));
        self.launch_server(launcher, "127.0.0.1:0", &[])
    }

    /// Gives a running server another config, and waits until it logs `outcome`.
    pub(crate) fn reload(&self, server: &mut Server, config: &str, outcome: &str) -> String {
        self.write("../server.toml", format!("{config}\n{NO_DOWNLOADS}"));
        server.process.signal(Signal::SIGHUP);
        server.process.wait_to_see(outcome)
    }

    pub(crate) fn serve_on(&mut self, address: &str) -> Server {
        self.launch_server(self.command(&[]), address, &[])
    }

    #[allow(dead_code, reason = "for the tests of several servers")]
    pub(crate) fn serve_file(&mut self, config: &str, address: &str) -> Server {
        let process =
            Running::start(&mut self.command(&["serve", "--config", config, "--listen", address]));
        self.connect_to(process)
    }

    fn launch_server(&mut self, mut launcher: Command, address: &str, flags: &[&str]) -> Server {
        let process = Running::start(
            launcher.args(["serve", "--config", "../server.toml", "--listen", address]).args(flags),
        );
        self.connect_to(process)
    }

    fn connect_to(&mut self, mut process: Running) -> Server {
        let log = process.wait_to_see("listening on ");
        let url = log.split("listening on ").nth(1).unwrap().lines().next().unwrap().to_owned();
        let token = self.read("../home/admin.token").trim().to_owned();
        self.set("TFLEET_URL", &url);
        self.set("TFLEET_TOKEN", &token);
        let http = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(120));
        Server { process, url, token, http: http.build().unwrap() }
    }
}

impl Server {
    pub(crate) fn address(&self) -> String {
        self.url.replace("http://", "")
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    /// Sends the request, and returns the response's status and JSON.
    pub(crate) fn send(&self, request: RequestBuilder) -> (u16, Value) {
        block_on(async {
            let response = request.send().await.unwrap();
            (response.status().as_u16(), response.json().await.unwrap_or_default())
        })
    }

    /// Sends a GET without a token, and returns the response's status and text.
    pub(crate) fn text(&self, path: &str) -> (u16, String) {
        block_on(async {
            let response = self.request(Method::GET, path).send().await.unwrap();
            (response.status().as_u16(), response.text().await.unwrap())
        })
    }

    pub(crate) fn get(&self, path: &str) -> Value {
        let (status, body) = self
            .send(self.request(Method::GET, &format!("/api/v1/{path}")).bearer_auth(&self.token));
        assert_eq!(status, 200, "{body}");
        body
    }

    /// Sends a webhook that is signed with `secret`.
    pub(crate) fn deliver(&self, secret: &str, id: &str, payload: &Value) -> (u16, Value) {
        let (body, now) =
            (payload.to_string(), SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs().to_string());
        let signature = SigningKey::parse(&secret.into()).unwrap().sign(id, &now, body.as_bytes());
        let request = self.request(Method::POST, "/webhooks/generic").header("webhook-id", id);
        self.send(
            request
                .header("webhook-timestamp", now)
                .header("webhook-signature", signature)
                .body(body),
        )
    }

    pub(crate) fn wait_for_zero_runners(&self) {
        wait_until("no runner is left", || items(&self.get("runners")).is_empty());
    }

    /// Ends the server, and returns its log.
    pub(crate) fn end(self, signal: Signal) -> String {
        self.process.signal(signal);
        let ran = self.process.finish();
        assert!(signal == Signal::SIGKILL || ran.code == Some(0), "{ran:?}");
        ran.stderr
    }
}
