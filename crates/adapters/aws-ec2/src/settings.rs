//! The settings of the EC2 provider and of its pools.

use std::collections::BTreeMap;

use serde::Deserialize;
use tfleet_config::{ConfigError, ShapePolicy};
use tfleet_types::Digest;

/// What all of a fleet's instances share.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ec2Settings {
    /// The value of the tag by which the fleet knows its own instances.
    pub fleet: String,
}

/// A script of this size, in base64, fits EC2's 16 KB limit with the rest of the user data.
const SETUP_SCRIPT_BYTES: usize = 8192;
const MOST_OVERRIDES: usize = 300;
/// EC2 allows 50 tags, and tfleet and EC2 add some of their own.
const MOST_TAGS: usize = 45;

/// A pool's `compute` table.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PoolSettings {
    pub(crate) launch_template: LaunchTemplate,
    /// In order of preference. The order matters only for on-demand instances.
    pub(crate) instance_types: Vec<String>,
    pub(crate) subnet_ids: Vec<String>,
    #[serde(default)]
    pub(crate) spot: Spot,
    #[serde(default)]
    pub(crate) root_volume: RootVolume,
    pub(crate) agent_sha256: Digest,
    pub(crate) setup_script: Option<String>,
    #[serde(default)]
    pub(crate) tags: BTreeMap<String, String>,
    /// The pool's `shapes`, which limit the instance types that EC2 may pick by CPU and memory.
    #[serde(skip)]
    pub(crate) shapes: ShapePolicy,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LaunchTemplate {
    pub(crate) id: String,
    pub(crate) version: String,
}

/// The root volume's settings, as in the launch template.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RootVolume {
    pub(crate) device_name: String,
    pub(crate) kms_key_arn: Option<String>,
}

impl Default for RootVolume {
    fn default() -> Self {
        Self { device_name: "/dev/xvda".into(), kms_key_arn: None }
    }
}

/// Which runners try spot capacity before on-demand.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Spot {
    /// Runners whose job can safely be run again.
    #[default]
    Plans,
    Always,
    Never,
}

impl PoolSettings {
    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        if !(1..=MOST_OVERRIDES).contains(&(self.instance_types.len() * self.subnet_ids.len())) {
            return Err(ConfigError::new(format!(
                "`instance_types` times `subnet_ids` must be from 1 to {MOST_OVERRIDES}"
            )));
        }
        if self.setup_script.as_ref().is_some_and(|script| script.len() > SETUP_SCRIPT_BYTES) {
            return Err(ConfigError::new(format!(
                "`setup_script` is over {SETUP_SCRIPT_BYTES} bytes"
            )));
        }
        if self.tags.len() > MOST_TAGS {
            return Err(ConfigError::new(format!("there are more than {MOST_TAGS} `tags`")));
        }
        Ok(())
    }
}
