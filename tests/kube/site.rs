//! A cluster, a server, and the controller between them with the rights that we ship.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

pub(crate) const NAMESPACE: &str = "tfleet";

pub(crate) fn shipped(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path).canonicalize().unwrap()
}

pub(crate) fn controller_program() -> PathBuf {
    let program = Path::new(env!("CARGO_BIN_EXE_tfleet")).with_file_name("tfleet-kube");
    assert!(program.exists(), "{} is missing; `make test-kube` builds it", program.display());
    program
}

pub(crate) fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "fleet.m.tfleet.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A Workspace whose connection Secret has its name.
pub(crate) fn workspace(name: &str, main: &str, mut more: Value) -> Value {
    more["source"] = json!({"inline": {"main.tf": main}});
    let spec = json!({"forProvider": more, "writeConnectionSecretToRef": {"name": name}});
    resource("Workspace", name, spec)
}

pub(crate) fn condition<'a>(resource: &'a Value, kind: &str) -> &'a Value {
    let mut all = resource["status"]["conditions"].as_array().into_iter().flatten();
    let is_current = |it: &Value| it["observedGeneration"] == resource["metadata"]["generation"];
    all.find(|it| it["type"] == kind && is_current(it)).unwrap_or(&Value::Null)
}

pub(crate) fn is_ready(resource: &Value) -> bool {
    ["Synced", "Ready"].iter().all(|kind| condition(resource, kind)["status"] == "True")
}

pub(crate) fn seen(resource: &Value) -> &Value {
    &resource["status"]["atProvider"]
}

pub(crate) struct Site {
    pub(crate) cluster: Cluster,
    pub(crate) server: Server,
    /// Where the server runs, and commands are its admin's.
    pub(crate) sandbox: Sandbox,
    flags: &'static [&'static str],
}

impl Site {
    /// With a working ProviderConfig.
    pub(crate) fn new() -> Self {
        let site = Self::cluster_wide();
        site.connect();
        site
    }

    pub(crate) fn cluster_wide() -> Self {
        Self::install("cluster-wide", "tfleet-system", &[])
    }

    pub(crate) fn of_one_namespace() -> Self {
        Self::install("one-namespace", NAMESPACE, &["--namespace", NAMESPACE])
    }

    fn install(variant: &str, home: &str, flags: &'static [&'static str]) -> Self {
        let (cluster, mut sandbox) = (Cluster::start(), Sandbox::new(TERRAFORM));
        let office = "\n[[pools]]\nname = 'office'\nprovider = 'external'\nteams = ['default']\ntags = { site = 'office' }\n";
        let server = sandbox.serve(&(sandbox.pool(Isolation::Process, "") + office));
        cluster.kubectl(&format!("create namespace {NAMESPACE}")).exits(0);
        let manifests = shipped(&format!("kubernetes/{variant}"));
        cluster.kubectl(&format!("apply --warnings-as-errors -k {}", manifests.display())).exits(0);
        cluster.kubectl("wait --for=condition=Established crd --all").exits(0);
        let token = cluster.kubectl(&format!("create token tfleet-kube --namespace={home}"));
        let mut config: Value = std::fs::read_to_string(cluster.config()).unwrap().parse().unwrap();
        config["users"][0]["user"]["token"] = token.exits(0).stdout.trim().into();
        sandbox.write("../kubeconfig", config.to_string());
        Self { cluster, server, sandbox, flags }
    }

    pub(crate) fn connect(&self) {
        self.set_secret("tfleet", "token", &self.server.token);
        self.apply(&self.provider_config());
    }

    pub(crate) fn provider_config(&self) -> Value {
        let credentials = json!({"secretRef": {"name": "tfleet", "key": "token"}});
        resource(
            "ProviderConfig",
            "default",
            json!({"url": self.server.url, "credentials": credentials}),
        )
    }

    pub(crate) fn start_controller(&self) -> Running {
        let mut command = self.sandbox.program(controller_program(), self.flags);
        Running::start(command.env("KUBECONFIG", self.sandbox.path("../kubeconfig")))
    }

    pub(crate) fn kubectl(&self, line: &str) -> Ran {
        self.cluster.kubectl(&format!("--namespace={NAMESPACE} {line}"))
    }

    pub(crate) fn try_apply(&self, resource: &Value) -> Ran {
        self.sandbox.write("../resource.json", resource.to_string());
        self.kubectl(&format!("apply -f {}", self.sandbox.path("../resource.json").display()))
    }

    #[track_caller]
    pub(crate) fn apply(&self, resource: &Value) {
        self.try_apply(resource).exits(0);
    }

    pub(crate) fn apply_example(&self, name: &str) {
        let file = shipped(&format!("kubernetes/examples/{name}.yaml"));
        self.kubectl(&format!("apply -f {}", file.display())).exits(0);
    }

    /// `patch` holds no space.
    #[track_caller]
    pub(crate) fn patch(&self, what: &str, patch: Value) {
        self.kubectl(&format!("patch {what} --type=merge --patch={patch}")).exits(0);
    }

    pub(crate) fn set_secret(&self, name: &str, key: &str, value: &str) {
        let metadata = json!({"name": name});
        self.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {key: value}}));
    }

    pub(crate) fn secret(&self, name: &str, key: &str) -> String {
        let template = format!("{{{{.data.{key}|base64decode}}}}");
        self.kubectl(&format!("get secret {name} --output=go-template={template}")).stdout
    }

    /// Null if there is none.
    pub(crate) fn get(&self, what: &str) -> Value {
        let found = self.kubectl(&format!("get {what} --ignore-not-found --output=json")).exits(0);
        found.stdout.parse().unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn wait(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut last = LastSeen(Value::Null);
        wait_until(&format!("{what} is as expected"), || {
            std::thread::sleep(Duration::from_millis(300));
            last.0 = self.get(what);
            holds(&last.0)
        });
        last.0.take()
    }

    #[track_caller]
    pub(crate) fn ready(&self, what: &str) -> Value {
        self.wait(what, is_ready)
    }

    /// Waits until Synced is false, and says `cause`.
    #[track_caller]
    pub(crate) fn failing(&self, what: &str, cause: &str) -> Value {
        self.wait(what, |it| {
            let synced = condition(it, "Synced");
            synced["reason"] == "ReconcileError" && text(&synced["message"]).contains(cause)
        })
    }

    #[track_caller]
    pub(crate) fn delete(&self, what: &str) {
        self.kubectl(&format!("delete {what} --wait=false")).exits(0);
        self.wait(what, Value::is_null);
    }

    /// The operation of each job of a workspace, oldest first.
    pub(crate) fn operations(&self, workspace: &str) -> Vec<String> {
        let jobs = self.sandbox.json(&format!("job list --workspace {workspace}"));
        column(&jobs, "operation").into_iter().rev().map(str::to_owned).collect()
    }

    /// Waits for an event with that reason, and returns its message.
    #[track_caller]
    pub(crate) fn event(&self, reason: &str) -> String {
        let what = format!("events --field-selector=reason={reason}");
        text(&self.wait(&what, |it| it["items"][0].is_object())["items"][0]["message"]).to_owned()
    }
}

struct LastSeen(Value);

impl Drop for LastSeen {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("it was last {:#}", self.0);
        }
    }
}
