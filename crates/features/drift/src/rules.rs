//! Keeping schedules in step with the config's rules.

use serde::{Deserialize, Serialize};
use tfleet_config::Config;
use tfleet_control::feature::{Db, Features, Record};
use tfleet_control::{Control, Result};
use tfleet_ports::Key;
use tfleet_types::{Digest, Timestamp, Workspace};

use crate::watch::DriftWatch;

/// The hash of the config's drift rules when all workspaces were last rescheduled.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct AppliedRules(Digest);

impl Record for AppliedRules {
    type Owner = Features;
    type Id = ();

    fn id(&self) {}

    fn key((): &()) -> Key {
        Key::new("drift-rules", "rules")
    }
}

pub(crate) async fn reschedule(
    db: &Db,
    config: &Config,
    workspace: &Workspace,
    now: Timestamp,
) -> Result<()> {
    let at = workspace.key();
    let schedule = |stored: &mut Option<DriftWatch>| {
        let blank = DriftWatch::new(at.clone());
        let mut watch = stored.take().unwrap_or_else(|| blank.clone());
        watch.schedule(config, workspace, now);
        *stored = Some(watch).filter(|watch| *watch != blank);
        Ok(())
    };
    db.edit(&at, schedule).await
}

/// Reschedules every workspace once after the rules have changed.
pub(crate) async fn sweep(control: &Control) -> Result<()> {
    let (db, config) = (control.db(), control.config());
    let rules = serde_json::to_vec(&config.drift)?;
    let wanted = Some(AppliedRules(Digest::of(rules))).filter(|_| !config.drift.is_empty());
    if db.get::<AppliedRules>(&()).await?.map(|swept| swept.record) == wanted {
        return Ok(());
    }
    for team in control.identity().teams().await? {
        for workspace in &control.workspaces().all_workspaces(&team).await? {
            reschedule(db, config, workspace, control.now()).await?;
        }
    }
    let note = |swept: &mut Option<AppliedRules>| {
        swept.clone_from(&wanted);
        Ok(())
    };
    db.edit(&(), note).await
}
