//! A real PostgreSQL, and a real S3-compatible service.

use nix::sys::signal::Signal;
use tfleet_test_loopback::ReservedPort;

use super::{Running, Sandbox, block_on, on_path, tool, wait_until};

pub(crate) struct Postgres {
    process: Option<Running>,
    port: ReservedPort,
    files: Sandbox,
}

impl Postgres {
    /// It takes only TLS, with the CA that [`Self::ca`] gives.
    pub(crate) fn start() -> Self {
        let mut postgres =
            Self { process: None, port: ReservedPort::any(), files: Sandbox::without_engine() };
        postgres.run("initdb --no-sync --auth=trust --username=tfleet data").finish().exits(0);
        postgres.files.make_certificate("db", "IP:127.0.0.1");
        postgres.files.write("data/pg_hba.conf", "hostssl all all 127.0.0.1/32 trust");
        postgres.launch();
        postgres
    }

    /// PostgreSQL refuses to run as root.
    fn run(&self, line: &str) -> Running {
        let line =
            format!("--map-user=65534 --map-group=65534 {}/{line}", tool("cluster/bin").display());
        Running::start(
            &mut self.files.program(on_path("unshare"), &Vec::from_iter(line.split(' '))),
        )
    }

    fn launch(&mut self) {
        let tls = "-l -c ssl_cert_file=../../db.pem -c ssl_key_file=../../db.key";
        let mut process = self.run(&format!(
            "postgres -D data -h 127.0.0.1 -p {} -c unix_socket_directories= {tls}",
            self.port.address().port()
        ));
        process.wait_to_see("ready to accept connections");
        self.process = Some(process);
    }

    /// Ends it as a crash would, with no checkpoint, and starts it again.
    pub(crate) fn restart(&mut self) {
        let process = self.process.take().unwrap();
        process.signal(Signal::SIGQUIT);
        process.finish();
        self.launch();
    }

    pub(crate) fn address(&self) -> String {
        self.port.address().to_string()
    }

    pub(crate) fn url_at(address: &str) -> String {
        format!("postgres://tfleet@{address}/postgres?sslmode=verify-full")
    }

    pub(crate) fn ca(&self) -> String {
        self.files.read("../ca.pem")
    }

    pub(crate) fn sql(&self, statement: &str) -> String {
        self.files.write("statement.sql", statement);
        let port = self.port.address().port();
        self.run(&format!("psql -h 127.0.0.1 -p {port} -U tfleet -At -f statement.sql postgres"))
            .finish()
            .exits(0)
            .stdout
    }
}

/// SeaweedFS, with the bucket `tfleet`.
pub(crate) struct ObjectStore {
    _process: Running,
    pub(crate) url: String,
    _ports: [ReservedPort; 8],
    _files: Sandbox,
}

impl ObjectStore {
    pub(crate) const KEY: [&str; 2] = ["key-id", "key-secret"];

    pub(crate) fn start() -> Self {
        let (files, ports) = (Sandbox::without_engine(), [(); 8].map(|()| ReservedPort::any()));
        let [id, secret] = Self::KEY;
        let ours = serde_json::json!({"name": "tfleet", "credentials": [{"accessKey": id, "secretKey": secret}], "actions": ["Admin"]});
        files.write("s3.json", serde_json::json!({"identities": [ours]}).to_string());
        let mut line = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=256 \
            -volume.max=100 -s3 -s3.config=s3.json -s3.port.iceberg=0".to_owned();
        for (part, ports) in ["s3", "master", "volume", "filer"].iter().zip(ports.chunks(2)) {
            line += &format!(
                " -{part}.port={} -{part}.port.grpc={}",
                ports[0].address().port(),
                ports[1].address().port()
            );
        }
        let process = Running::start(
            &mut files.program(tool("cluster/bin/weed"), &Vec::from_iter(line.split(' '))),
        );
        let (url, http) = (
            format!("http://{}", ports[0].address()),
            reqwest::Client::builder().no_proxy().build().unwrap(),
        );
        // The filer makes the bucket with its first file.
        let first = format!("http://{}/buckets/tfleet/README", ports[6].address());
        wait_until("the bucket is there", || {
            block_on(async {
                http.get(&url).send().await.is_ok()
                    && http
                        .put(&first)
                        .body("tfleet")
                        .send()
                        .await
                        .is_ok_and(|it| it.status().is_success())
            })
        });
        Self { _process: process, url, _ports: ports, _files: files }
    }
}
