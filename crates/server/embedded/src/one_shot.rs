//! The temporary control plane that a command runs when it uses no server.

use std::time::Duration;

use tfleet_client::Client;
use tfleet_config::Pool;
use tfleet_files::Context;
use tfleet_local::{Home, Lock};
use tfleet_ports::{Clock, Entropy, SystemClock, SystemEntropy};
use tfleet_types::{PoolName, Problem};

use crate::{Adapters, ConfigFile, Fleet, Listener, until};

/// How long a command waits for its jobs and runners to end. The next command cleans up the rest.
const WIND_DOWN: Duration = Duration::from_secs(10);

/// A control plane for the length of one command, with a private pool.
pub struct OneShot {
    fleet: Fleet,
    client: Client,
    home: Home,
    pool: PoolName,
    alive: Lock,
}

impl OneShot {
    pub async fn start() -> Result<Self, Problem> {
        let adapters = Adapters::open().await?;
        let home = adapters.home.clone();
        let file = ConfigFile::for_a_command(&home);
        let (mut config, text) = file.read()?;

        let pool = PoolName::private(SystemClock.now(), SystemEntropy.draw() as u64);
        let listener = Listener::bind("127.0.0.1:0").await?;
        let alive = home.lock_command(&pool, listener.address).doing("write in", home.path())?;
        config.pools = vec![Pool::private(pool.clone())];

        let fleet = Fleet::start(&adapters, config, pool.scope(), &listener, None).await;
        let fleet = fleet.map_err(|error| file.explain(error, &text))?;
        let client = Client::new(&fleet.url, fleet.admin_token.clone())?;
        Ok(Self { fleet, client, home, pool, alive })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn pool(&self) -> &PoolName {
        &self.pool
    }

    pub async fn stop(mut self) {
        let control = self.fleet.app.control();
        match until(WIND_DOWN, || control.fleet().retire("the end of its command")).await {
            Ok(true) => {
                self.fleet.stop_functions().await;
                // If this fails, the next command finds nothing to do and tries again.
                let _ = self.home.forget_command(&self.pool, self.alive);
            }
            Ok(false) => {
                tracing::warn!(
                    "a runner is still stopping; the next tfleet command will clean it up"
                )
            }
            Err(error) => tracing::warn!(%error, "the next command will finish cleaning up"),
        }
    }
}
