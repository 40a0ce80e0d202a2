//! How the client connects to a server: sockets, proxies and CAs.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::{Certificate, ClientBuilder};
use tfleet_types::{Problem, decode_text, is_loopback};
use url::Url;

use crate::{Result, describe};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CA_FILE_BYTES: u64 = 4 << 20;

/// Connection settings. The default uses the proxy that the environment names, and trusts the
/// system's CAs.
#[derive(Debug, Clone, Default)]
pub struct Route {
    /// A Unix socket to use in place of the network.
    pub socket: Option<PathBuf>,
    /// More CAs to trust, in PEM.
    pub ca_file: Option<PathBuf>,
}

impl Route {
    fn is_local(&self, server: &Url) -> bool {
        self.socket.is_some() || server.host_str().is_some_and(is_loopback)
    }

    fn builder(&self, server: &Url) -> Result<ClientBuilder> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("tfleet/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT);
        if let Some(socket) = &self.socket {
            builder = builder.unix_socket(socket.clone());
        }
        if let Some(file) = &self.ca_file {
            builder = builder.tls_certs_merge(read_certificates(file)?);
        }
        Ok(if self.is_local(server) { builder.no_proxy() } else { builder })
    }
}

/// The connections to a server, and to the hosts of its blobs.
///
/// Loading the system's CAs takes longer than a call to a local HTTP server, and fails if there are
/// none. So for such a server, the CAs are loaded only when another host is called.
pub(crate) struct Connections {
    route: Route,
    server: Url,
    to_server: reqwest::Client,
    to_others: OnceLock<Result<reqwest::Client>>,
}

impl Connections {
    pub(crate) fn new(route: &Route, server: &Url) -> Result<Self> {
        let builder = route.builder(server)?;
        let (to_server, to_others) = if server.scheme() == "http" && route.is_local(server) {
            (build(builder.tls_certs_only([]))?, OnceLock::new())
        } else {
            let shared = build(builder)?;
            (shared.clone(), OnceLock::from(Ok(shared)))
        };
        Ok(Self { route: route.clone(), server: server.clone(), to_server, to_others })
    }

    pub(crate) fn to_server(&self) -> &reqwest::Client {
        &self.to_server
    }

    pub(crate) fn to(&self, url: &Url) -> Result<&reqwest::Client> {
        if url.origin() == self.server.origin() {
            return Ok(&self.to_server);
        }
        let built = self.to_others.get_or_init(|| build(self.route.builder(&self.server)?));
        built.as_ref().map_err(Problem::clone)
    }
}

fn build(builder: ClientBuilder) -> Result<reqwest::Client> {
    builder.build().map_err(|error| Problem::failed(describe(error)))
}

fn read_certificates(path: &Path) -> Result<Vec<Certificate>> {
    use std::io::Read;
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(CA_FILE_BYTES).read_to_end(&mut bytes))
        .map_err(|error| Problem::invalid(format!("could not read {}: {error}", path.display())))?;
    decode_text(&bytes)
        .and_then(|pem| Certificate::from_pem_bundle(pem.as_bytes()).ok())
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| Problem::invalid(format!("{} holds no certificate in PEM", path.display())))
}
