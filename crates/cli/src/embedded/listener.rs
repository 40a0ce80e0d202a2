use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use axum::Router;
use axum::serve::ListenerExt;
use tfleet_model::Problem;
use tokio::net::TcpListener;

pub(crate) struct Listener {
    pub(super) socket: TcpListener,
    /// The address by which this machine reaches it.
    pub(super) address: SocketAddr,
}

impl Listener {
    pub(crate) async fn bind(wanted: &str) -> Result<Self, Problem> {
        let failed = |error| Problem::failed(format!("could not listen on {wanted}: {error}"));
        let socket = TcpListener::bind(wanted).await.map_err(failed)?;
        let mut address = socket.local_addr().map_err(failed)?;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        Ok(Self { socket, address })
    }
}

/// Serves for as long as it is polled.
pub(super) async fn serve(socket: TcpListener, routes: Router) {
    // Calls are small and many; Nagle's algorithm would hold each answer back.
    let socket = socket.tap_io(|stream| drop(stream.set_nodelay(true)));
    if let Err(error) = axum::serve(socket, routes).await {
        tracing::error!(%error, "the API has stopped");
    }
}
