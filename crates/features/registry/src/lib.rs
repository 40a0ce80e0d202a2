//! Each team's private module registry. A module's namespace is its team.

mod api;
mod protocol;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tfleet_api_types::ModuleVersion;
use tfleet_control::feature::{Features, Record};
use tfleet_control::{Control, Feature, Result};
use tfleet_ports::{Key, Query};
use tfleet_types::{Job, ModuleName, TeamName};

pub use api::{api, modules};
pub use protocol::routes;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Published {
    team: TeamName,
    module: ModuleVersion,
}

fn partition(team: &TeamName) -> String {
    format!("modules#{team}")
}

/// Registries ignore the case of a name.
fn prefix(name: &ModuleName) -> String {
    format!("{}#", name.as_str().to_ascii_lowercase())
}

impl Record for Published {
    type Owner = Features;
    type Id = (TeamName, ModuleName, semver::Version);

    fn id(&self) -> Self::Id {
        (self.team.clone(), self.module.name.clone(), self.module.version.clone())
    }

    fn key((team, name, version): &Self::Id) -> Key {
        Key::new(partition(team), format!("{}{version}", prefix(name)))
    }
}

pub struct Registry;

#[async_trait]
impl Feature for Registry {
    async fn serves_engine_of(&self, control: &Control, job: &Job) -> Result<bool> {
        Ok(!control.db().list::<Published>(&Query::new(partition(&job.team), 1)).await?.is_empty())
    }
}
