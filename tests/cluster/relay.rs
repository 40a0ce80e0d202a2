//! A TCP relay: a load balancer, or a link that can be cut.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::support::block_on;

pub(crate) struct Relay {
    pub(crate) address: String,
    /// New connections go to each in turn.
    pub(crate) targets: Arc<Mutex<Vec<String>>>,
    /// While it is set, nothing passes, and no connection is closed.
    pub(crate) is_cut: watch::Sender<bool>,
}

impl Relay {
    pub(crate) fn to(targets: Vec<String>) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let relay = Self {
            address: listener.local_addr().unwrap().to_string(),
            targets: Arc::new(targets.into()),
            is_cut: watch::Sender::new(false),
        };
        let (targets, is_cut) = (Arc::clone(&relay.targets), relay.is_cut.subscribe());
        let serve = async move {
            for turn in 0.. {
                let (client, _) = listener.accept().await.unwrap();
                let targets = targets.lock();
                tokio::spawn(pass(
                    client,
                    targets.get(turn % targets.len().max(1)).cloned(),
                    is_cut.clone(),
                ));
            }
        };
        block_on(async { drop(tokio::spawn(serve)) });
        relay
    }
}

async fn pass(
    mut client: TcpStream,
    target: Option<String>,
    mut is_cut: watch::Receiver<bool>,
) -> Option<()> {
    let mut target = TcpStream::connect(target?).await.ok()?;
    client.set_nodelay(true).and(target.set_nodelay(true)).ok()?;
    let mut copying = std::pin::pin!(copy_bidirectional(&mut client, &mut target));
    loop {
        is_cut.wait_for(|it| !it).await.ok()?;
        tokio::select! {
            _ = &mut copying => return None,
            _ = is_cut.changed() => {}
        }
    }
}
