//! Servers that share a database and a bucket, behind a load balancer.

use std::ops::Deref;
use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::kubelet::{IMAGE, Kubelet};
use crate::relay::Relay;
use crate::support::*;

pub(crate) const RUNNERS: &str = "tfleet-runners";

/// One server's machine.
pub(crate) struct Host {
    pub(crate) server: Option<Server>,
    pub(crate) sandbox: Sandbox,
    pub(crate) link_to_database: Relay,
}

pub(crate) struct Site {
    pub(crate) hosts: Vec<Host>,
    pub(crate) balancer: Relay,
    /// The admin's machine, which calls the balancer.
    desk: Sandbox,
    pub(crate) postgres: Postgres,
    pub(crate) bucket: ObjectStore,
}

impl Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.desk
    }
}

impl Site {
    /// It has no server yet.
    pub(crate) fn new() -> Self {
        let (mut desk, balancer) = (Sandbox::with_root(TERRAFORM, ECHO), Relay::to(Vec::new()));
        desk.set("TFLEET_URL", format!("http://{}", balancer.address));
        Self {
            hosts: Vec::new(),
            balancer,
            desk,
            postgres: Postgres::start(),
            bucket: ObjectStore::start(),
        }
    }

    /// Servers whose runners are processes.
    pub(crate) fn with_servers(count: usize, mut config: Value) -> Self {
        let mut site = Self::new();
        config["public_url"] = format!("http://{}", site.balancer.address).into();
        config["storage"] = json!({"s3": {"bucket": "tfleet", "endpoint": site.bucket.url}});
        (0..count).for_each(|_| site.add_host(config.clone(), None));
        site
    }

    fn add_host(&mut self, mut config: Value, kubeconfig: Option<&Value>) {
        let (mut sandbox, link_to_database) =
            (Sandbox::new(TERRAFORM), Relay::to(vec![self.postgres.address()]));
        let (url, [id, secret]) = (Postgres::url_at(&link_to_database.address), ObjectStore::KEY);
        let key = "a key that has more than 32 characters";
        for (name, text) in [
            ("postgres-url", &*url),
            ("storage-key", key),
            ("s3-access-key-id", id),
            ("s3-secret-access-key", secret),
        ] {
            sandbox.write(&format!("../secrets/{name}"), format!("{text}\n"));
        }
        sandbox.write("../ca.pem", self.postgres.ca());
        (config["storage"]["secrets"], config["storage"]["postgres_ca"]) =
            ("secrets".into(), "ca.pem".into());
        config["engines"] =
            json!({"terraform_mirror": "http://127.0.0.1:1", "tofu_mirror": "http://127.0.0.1:1"});
        sandbox.write("../server.json", config.to_string());
        if let Some(kubeconfig) = kubeconfig {
            sandbox.write("../kubeconfig", kubeconfig.to_string());
            sandbox.set("KUBECONFIG", sandbox.path("../kubeconfig"));
        }
        self.hosts.push(Host { server: None, sandbox, link_to_database });
        self.start_server(self.hosts.len() - 1, "127.0.0.1:0");
    }

    pub(crate) fn start_server(&mut self, host: usize, address: &str) {
        let Host { server, sandbox, .. } = &mut self.hosts[host];
        let server = server.insert(sandbox.serve_file("../server.json", address));
        self.balancer.targets.lock().push(server.address());
        self.desk.set("TFLEET_TOKEN", &server.token);
    }

    /// The balancer sends it no new connection. Returns its address.
    pub(crate) fn withdraw(&self, host: usize) -> String {
        let address = self.server(host).address();
        self.balancer.targets.lock().retain(|it| *it != address);
        address
    }

    /// Cuts a server off from the database, and withdraws it once its readiness probe fails.
    pub(crate) fn cut_off(&self, host: usize) {
        self.hosts[host].link_to_database.is_cut.send_replace(true);
        wait_until("the server is not ready", || !self.is_ready(host));
        self.withdraw(host);
    }

    pub(crate) fn reconnect(&self, host: usize) {
        self.hosts[host].link_to_database.is_cut.send_replace(false);
        wait_until("the server is ready", || self.is_ready(host));
        self.balancer.targets.lock().push(self.server(host).address());
    }

    fn is_ready(&self, host: usize) -> bool {
        let server = self.server(host);
        server.send(server.request(reqwest::Method::GET, "/readyz")).0 == 200
    }

    pub(crate) fn stop_server(&mut self, host: usize, signal: Signal) -> String {
        let address = self.withdraw(host);
        self.hosts[host].server.take().unwrap().end(signal);
        address
    }

    pub(crate) fn server(&self, host: usize) -> &Server {
        self.hosts[host].server.as_ref().unwrap()
    }
}

/// A real API server and scheduler, with the chart installed.
pub(crate) struct Kubernetes {
    _kubelet: Kubelet,
    pub(crate) client: kube::Client,
    pub(crate) cluster: Cluster,
}

impl Kubernetes {
    /// `values` are the chart's. Its Deployments get no pods.
    pub(crate) fn install(site: &Site, mut values: Value) -> Self {
        let mut cluster = Cluster::start();
        cluster
            .launch("kube-scheduler --kubeconfig=kubeconfig --secure-port=0 --leader-elect=false");
        cluster.kubectl("create namespace tfleet").exits(0);
        cluster
            .kubectl("label namespace tfleet pod-security.kubernetes.io/warn=restricted")
            .exits(0);
        (values["image"], values["publicUrl"]) =
            (IMAGE.into(), format!("http://{}", site.balancer.address).into());
        values["s3"] = json!({"bucket": "tfleet", "endpoint": site.bucket.url, "prefix": "fleet"});
        site.write("../values.json", values.to_string());
        let chart = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../kubernetes/chart");
        let mut helm = site.program(
            tool("cluster/bin/helm"),
            &["install", "tfleet", "--namespace=tfleet", "--values=../values.json"],
        );
        let said = Running::start(helm.arg(chart).env("KUBECONFIG", cluster.config()))
            .finish()
            .exits(0)
            .all();
        assert!(!said.contains("PodSecurity"), "{said}");
        cluster.kubectl(&format!("create serviceaccount default --namespace={RUNNERS}")).exits(0);

        let kubeconfig = kube::config::Kubeconfig::read_from(cluster.config()).unwrap();
        let client = block_on(async { kube::Client::try_from(kubeconfig) }).unwrap();
        site.write("../cloud/made", "");
        Self { _kubelet: Kubelet::start(&client, RUNNERS, site.path("../cloud")), client, cluster }
    }

    /// Starts servers with the chart's config and its service account.
    pub(crate) fn add_servers(&self, site: &mut Site, count: usize) {
        let mut config: Value =
            text(
                &self
                    .cluster
                    .list("configmaps --namespace=tfleet --field-selector=metadata.name=tfleet")[0]
                    ["data"]["tfleet.json"],
            )
            .parse()
            .unwrap();
        for pool in config["pools"].as_array_mut().unwrap() {
            assert_eq!(pool["compute"]["api_url"].take(), "http://tfleet.tfleet.svc:7480");
        }
        let mut kubeconfig: Value =
            std::fs::read_to_string(self.cluster.config()).unwrap().parse().unwrap();
        kubeconfig["users"][0]["user"]["token"] = self
            .cluster
            .kubectl("create token tfleet --namespace=tfleet")
            .exits(0)
            .stdout
            .trim()
            .into();
        (0..count).for_each(|_| site.add_host(config.clone(), Some(&kubeconfig)));
    }

    pub(crate) fn list(&self, kind: &str) -> Vec<Value> {
        items(&self.cluster.list(&format!("{kind} --namespace={RUNNERS}"))).to_vec()
    }

    /// As a drain does. Returns false if the pod is gone.
    pub(crate) fn evict(&self, pod: &Value) -> bool {
        let pods =
            kube::Api::<k8s_openapi::api::core::v1::Pod>::namespaced(self.client.clone(), RUNNERS);
        block_on(pods.evict(text(&pod["metadata"]["name"]), &Default::default())).is_ok()
    }
}
