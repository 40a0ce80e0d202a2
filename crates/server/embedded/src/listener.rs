//! The server's listening sockets, and the HTTP server on them.

use crate::tls;
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::middleware::map_request;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::net::UnixListener;
use tokio_rustls::TlsAcceptor;

use axum::Router;
use axum::serve::ListenerExt;
use tfleet_local::Home;
use tfleet_types::Problem;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

/// The listening sockets. They outlive each [`Api`], so no connection is refused between two.
pub struct Listener {
    socket: std::net::TcpListener,
    for_sandboxes: Option<UnixListener>,
    /// The address at which local clients reach the server.
    pub address: SocketAddr,
}

impl Listener {
    pub async fn bind(wanted: &str) -> Result<Self, Problem> {
        let failed = |error| Problem::failed(format!("could not listen on {wanted}: {error}"));
        let socket =
            TcpListener::bind(wanted).await.and_then(TcpListener::into_std).map_err(failed)?;
        let mut address = socket.local_addr().map_err(failed)?;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        Ok(Self { socket, for_sandboxes: None, address })
    }

    /// Also listens on the Unix socket that sandboxes use. The caller must hold the server's lock.
    pub fn open_to_sandboxes(
        &mut self,
        #[cfg_attr(not(target_os = "linux"), expect(unused))] home: &Home,
    ) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        self.for_sandboxes.replace(tfleet_local::listen_at(&home.socket())?.into_std()?);
        Ok(())
    }

    pub(crate) fn serve(&self, routes: Router, tls: Option<TlsAcceptor>) -> io::Result<Api> {
        let (open, mut servers) = (watch::Sender::new(()), JoinSet::new());
        let closed = || {
            let mut open = open.subscribe();
            async move { drop(open.changed().await) }
        };
        if let Some(socket) = &self.for_sandboxes {
            let socket = tokio::net::UnixListener::from_std(socket.try_clone()?)?;
            servers.spawn(
                axum::serve(socket, routes.clone()).with_graceful_shutdown(closed()).into_future(),
            );
        }
        // Calls are small and many; Nagle's algorithm would hold each answer back.
        let socket = TcpListener::from_std(self.socket.try_clone()?)?
            .tap_io(|it| drop(it.set_nodelay(true)));
        let Some(acceptor) = tls else {
            servers
                .spawn(axum::serve(socket, routes).with_graceful_shutdown(closed()).into_future());
            return Ok(Api { open, servers });
        };
        let ((secure, plain, sort), until_closed) = (tls::split(socket, acceptor), closed());
        servers.spawn(async move {
            tokio::select! { () = sort => {}, () = until_closed => {} }
            Ok(())
        });
        let over_tls = routes.clone().layer(map_request(async |mut request: Request| {
            // The routes learn the scheme as they would from a proxy.
            request.headers_mut().insert("x-forwarded-proto", HeaderValue::from_static("https"));
            request
        }));
        servers.spawn(axum::serve(secure, over_tls).with_graceful_shutdown(closed()).into_future());
        servers.spawn(axum::serve(plain, routes).with_graceful_shutdown(closed()).into_future());
        Ok(Api { open, servers })
    }
}

/// A running HTTP server. It accepts requests until it is closed or dropped.
pub(crate) struct Api {
    open: watch::Sender<()>,
    servers: JoinSet<io::Result<()>>,
}

impl Api {
    /// Waits until the calls under way have been answered.
    pub(crate) async fn close(self) {
        drop(self.open);
        self.servers.join_all().await;
    }
}
