//! Listing, pausing and draining pools.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tfleet_api_types::PoolView;
use tfleet_config::Pool;
use tfleet_ports::Key;
use tfleet_types::{AuditAction, PoolMode, PoolName, Principal, Problem, Runner};

use crate::storage::db::{Core, Record};
use crate::storage::records::StoredPoolMode;
use crate::{AuditEvent, Fleet, Result};

/// The latest warning from a pool's provider.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct PoolWarning {
    pool: PoolName,
    text: String,
}

impl Record for PoolWarning {
    type Owner = Core;
    type Id = PoolName;

    fn id(&self) -> PoolName {
        self.pool.clone()
    }

    fn key(pool: &PoolName) -> Key {
        Key::new("warnings", pool.as_str())
    }
}

impl Fleet {
    pub(crate) async fn maintain_pools(&self) -> Result<()> {
        for compute in self.ports.compute.values() {
            for (pool, text) in compute.maintain().await {
                let warning = text.map(|text| PoolWarning { pool: pool.clone(), text });
                self.db.change(self.db.get(&pool).await?.as_ref(), warning.as_ref()).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn mode_of(&self, pool: &PoolName) -> Result<PoolMode> {
        Ok(self.db.get::<StoredPoolMode>(pool).await?.map_or(PoolMode::Open, |hold| hold.mode))
    }

    /// The pools that are being drained and have an idle runner among `runners`.
    pub(crate) async fn draining_among(&self, runners: &[Runner]) -> Result<BTreeSet<PoolName>> {
        let idle = runners.iter().filter(|runner| runner.is_idle());
        let mut draining = BTreeSet::new();
        for pool in idle.map(|runner| &runner.at.pool).collect::<BTreeSet<_>>() {
            if self.mode_of(pool).await? == PoolMode::Draining {
                draining.insert(pool.clone());
            }
        }
        Ok(draining)
    }

    fn shared_pools(&self) -> impl Iterator<Item = &Pool> {
        self.config().pools.iter().filter(|pool| !pool.name.is_private())
    }

    async fn pool_view(&self, pool: &Pool, runners: &[Runner]) -> Result<PoolView> {
        Ok(PoolView {
            name: pool.name.clone(),
            provider: pool.provider.clone(),
            tags: pool.tags.clone(),
            mode: self.mode_of(&pool.name).await?,
            reserved: pool.reserved,
            max: pool.max,
            warm: pool.warm_at(self.now()),
            runners: runners.iter().filter(|runner| runner.at.pool == pool.name).count(),
            launch_error: self
                .launch_failures(&pool.name)
                .await?
                .map(|launch_failures| launch_failures.cause),
            warning: self.db.get::<PoolWarning>(&pool.name).await?.map(|it| it.record.text),
        })
    }

    async fn runner_records(&self) -> Result<Vec<Runner>> {
        Ok(self.all_runners().await?.into_iter().map(|runner| runner.record).collect())
    }

    /// Lists the pools that the caller's team may use. A fleet admin sees all pools.
    pub async fn list_pools(&self, principal: &Principal) -> Result<Vec<PoolView>> {
        let (runners, mut views) = (self.runner_records().await?, Vec::new());
        for pool in self.shared_pools() {
            if principal.is_fleet_admin() || pool.is_open_to(&principal.team) {
                views.push(self.pool_view(pool, &runners).await?);
            }
        }
        Ok(views)
    }

    pub async fn set_pool_mode(
        &self,
        principal: &Principal,
        name: &PoolName,
        mode: PoolMode,
    ) -> Result<PoolView> {
        principal.require_fleet_admin("pause, drain or resume a pool")?;
        let pool = self.shared_pools().find(|pool| pool.name == *name).ok_or_else(|| {
            Problem::not_found(format!("there is no pool `{name}`"))
                .hint("see `tfleet pool list`; only a server has pools")
        })?;
        let set = |hold: &mut Option<StoredPoolMode>| {
            *hold = (mode != PoolMode::Open).then(|| StoredPoolMode {
                pool: name.clone(),
                mode,
                before_destroy: None,
            });
            Ok(())
        };
        self.db.edit(name, set).await?;
        self.audit_log()
            .audit(
                principal,
                AuditEvent::new(
                    AuditAction::ChangedSettings,
                    format!("pool {name} is {}", mode.as_str()),
                ),
            )
            .await?;
        self.pool_view(pool, &self.runner_records().await?).await
    }
}
