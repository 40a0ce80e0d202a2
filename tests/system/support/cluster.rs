//! A real Kubernetes API server, with no node.

use std::path::PathBuf;

use serde_json::{Value, json};
use tfleet_test_loopback::ReservedPort;

use super::{Ran, Running, Sandbox, on_path, tool, wait_until};

pub(crate) struct Cluster {
    /// In the order in which they must be stopped.
    processes: Vec<Running>,
    files: Sandbox,
}

impl Cluster {
    pub(crate) fn start() -> Self {
        let ports = [(); 3].map(|()| ReservedPort::any());
        let [store, peers, api] = ports.each_ref().map(|port| port.address().port());
        let mut cluster = Self { processes: Vec::new(), files: Sandbox::without_engine() };
        let (files, token) = (&cluster.files, tfleet_client::nonce());
        let mut key =
            files.program(on_path("openssl"), &["genrsa", "-out", "accounts.key", "2048"]);
        Running::start(&mut key).finish().exits(0);
        files.write("tokens.csv", format!("{},admin,1,system:masters\n", token.expose()));
        let server = format!("https://127.0.0.1:{api}");
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": files.path("certs/apiserver.crt")}}],
            "users": [{"name": "admin", "user": {"token": token.expose()}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        });
        files.write("kubeconfig", config.to_string());

        let (store, peers) =
            (format!("http://127.0.0.1:{store}"), format!("http://127.0.0.1:{peers}"));
        cluster.launch(&format!(
            "etcd --data-dir=etcd --listen-client-urls={store} --advertise-client-urls={store} \
             --listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"
        ));
        cluster.launch(&format!(
            "kube-apiserver --etcd-servers={store} --cert-dir=certs --secure-port={api} \
             --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
             --service-cluster-ip-range=10.96.0.0/24 --token-auth-file=tokens.csv --authorization-mode=RBAC \
             --service-account-issuer={server} --service-account-key-file=accounts.key \
             --service-account-signing-key-file=accounts.key"
        ));
        wait_until("the API server is ready", || {
            std::thread::sleep(std::time::Duration::from_millis(300));
            cluster.files.path("certs/apiserver.crt").exists()
                && cluster.kubectl("get --raw /readyz").code == Some(0)
        });
        // Without these controllers, deleting a job or a volume claim never finishes.
        cluster.launch(
            "kube-controller-manager --kubeconfig=kubeconfig --secure-port=0 --leader-elect=false \
             --controllers=garbagecollector,pvc-protection",
        );
        cluster
    }

    fn run(&self, line: &str) -> Running {
        let words: Vec<_> = line.split_whitespace().collect();
        Running::start(
            &mut self.files.program(tool(&format!("kubernetes/bin/{}", words[0])), &words[1..]),
        )
    }

    pub(crate) fn launch(&mut self, line: &str) {
        self.processes.insert(0, self.run(line));
    }

    pub(crate) fn config(&self) -> PathBuf {
        self.files.path("kubeconfig")
    }

    pub(crate) fn kubectl(&self, line: &str) -> Ran {
        self.run(&format!("kubectl --kubeconfig=kubeconfig --request-timeout=60s {line}")).finish()
    }

    #[track_caller]
    pub(crate) fn list(&self, what: &str) -> Value {
        self.kubectl(&format!("get {what} --output=json")).exits(0).json()["items"].take()
    }
}
