//! HTTPS on the server's one port. Runners on the server's own machine go on using plain HTTP there,
//! so they need not trust the certificate, and a running job survives a change of it.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use tfleet_config::TlsFiles;
use tfleet_files::read_text;
use tfleet_types::Problem;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::server::TlsStream;

const PEM_BYTES: u64 = 1 << 20;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The first byte that a TLS client sends.
const HANDSHAKE: u8 = 0x16;
const USE_HTTPS: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\r\nThis server takes only https://.\n";

pub(crate) fn acceptor(TlsFiles { cert, key }: &TlsFiles) -> Result<TlsAcceptor, Problem> {
    let (cert_name, key_name) = (cert.display(), key.display());
    let chain = CertificateDer::pem_slice_iter(read_text(cert, PEM_BYTES)?.as_bytes())
        .collect::<Result<Vec<_>, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain
        .ok_or_else(|| Problem::invalid(format!("{cert_name} holds no certificate in PEM")))?;
    let key =
        PrivateKeyDer::from_pem_slice(read_text(key, PEM_BYTES)?.as_bytes()).map_err(|_| {
            Problem::invalid(format!("{key_name} holds no unencrypted private key in PEM"))
        })?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| {
            Problem::invalid(format!("{key_name} cannot be used with {cert_name}: {error}"))
        })?;
    Ok(Arc::new(config).into())
}

/// The connections of one kind, for an HTTP server.
pub(crate) struct Connections<T>(mpsc::Receiver<(T, SocketAddr)>);

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Listener for Connections<T> {
    type Io = T;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (T, SocketAddr) {
        match self.0.recv().await {
            Some(connection) => connection,
            None => std::future::pending().await,
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Sorts the connections of `socket` into TLS and plain ones, while the returned future runs.
pub(crate) fn split(
    mut socket: impl Listener<Io = TcpStream, Addr = SocketAddr>,
    acceptor: TlsAcceptor,
) -> (Connections<TlsStream<TcpStream>>, Connections<TcpStream>, impl Future<Output = ()>) {
    let ((secure, secure_end), (plain, plain_end)) = (mpsc::channel(64), mpsc::channel(64));
    let sort = async move {
        loop {
            let (mut stream, peer) = socket.accept().await;
            let (acceptor, secure, plain) = (acceptor.clone(), secure.clone(), plain.clone());
            tokio::spawn(tokio::time::timeout(HANDSHAKE_TIMEOUT, async move {
                let mut first = [0];
                stream.peek(&mut first).await?;
                if first == [HANDSHAKE] {
                    let _ = secure.send((acceptor.accept(stream).await?, peer)).await;
                } else if peer.ip() == stream.local_addr()?.ip() {
                    let _ = plain.send((stream, peer)).await;
                } else {
                    stream.write_all(USE_HTTPS).await?;
                }
                io::Result::Ok(())
            }));
        }
    };
    (Connections(secure_end), Connections(plain_end), sort)
}
