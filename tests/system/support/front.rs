//! A company's network: a proxy, behind which some hosts serve HTTPS with a private CA.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::server::block_on;
use super::{Running, Sandbox, on_path};

/// The plain HTTP server on loopback behind each name.
type Backends = BTreeMap<String, String>;

pub(crate) struct Front {
    pub(crate) proxy_url: String,
    pub(crate) ca_file: PathBuf,
}

impl Front {
    /// `backends` are names below `example.test`, each with the URL of its server.
    pub(crate) fn start(sandbox: &Sandbox, backends: &[(&str, &str)]) -> Self {
        let acceptor = acceptor(sandbox);
        let backend = |&(name, url): &(&str, &str)| {
            (format!("{name}.example.test:443"), url.replace("http://", ""))
        };
        let backends: Arc<Backends> = Arc::new(backends.iter().map(backend).collect());
        let address = block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = listener.local_addr().unwrap();
            tokio::spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(tunnel(client, acceptor.clone(), Arc::clone(&backends)));
                }
            });
            address
        });
        Self { proxy_url: format!("http://{address}"), ca_file: sandbox.path("../ca.pem") }
    }
}

impl Sandbox {
    /// Writes `NAME.pem` and `NAME.key` for `hosts`, and `ca.pem` for the new CA that signs them.
    pub(crate) fn make_certificate(&self, name: &str, hosts: &str) {
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        let signed = format!(
            "-subj /CN={name} -keyout ../{name}.key -out ../{name}.pem -CA ../ca.pem -CAkey ../ca.key \
             -addext subjectAltName={hosts} -addext basicConstraints=CA:FALSE"
        );
        for rest in ["-subj /CN=ca -keyout ../ca.key -out ../ca.pem", &signed] {
            let words: Vec<_> = new.split(' ').chain(rest.split(' ')).collect();
            Running::start(&mut self.program(on_path("openssl"), &words)).finish().exits(0);
        }
    }
}

fn acceptor(sandbox: &Sandbox) -> TlsAcceptor {
    sandbox.make_certificate("front", "DNS:*.example.test");
    let certificate = CertificateDer::from_pem_file(sandbox.path("../front.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(sandbox.path("../front.key")).unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    Arc::new(config.with_single_cert(vec![certificate], key).unwrap()).into()
}

/// Answers one `CONNECT`. Closes the connection if the host is not in `backends`.
async fn tunnel(client: TcpStream, tls: TlsAcceptor, backends: Arc<Backends>) -> io::Result<()> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    let backend = head.split(' ').nth(1).and_then(|name| backends.get(name));
    let mut backend = TcpStream::connect(backend.ok_or(io::ErrorKind::NotFound)?).await?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    copy_bidirectional(&mut tls.accept(client).await?, &mut backend).await.map(drop)
}
