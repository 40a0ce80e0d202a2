//! MicroVM images and their base images. AWS expires a version of a base image 90 days after the
//! next is released. Images built on the expired version then stop running.

use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use aws_sdk_lambdamicrovms::Client;
use aws_sdk_lambdamicrovms::types::{
    ManagedMicrovmImageVersion as BaseVersion, MicrovmImageState, MicrovmImageVersionState,
    MicrovmImageVersionStatus, MicrovmImageVersionSummary as Version,
};
use tfleet_ports::{Clock, Unavailable};

use super::LONGEST_LIFE;
use crate::errors::unavailable;
use crate::timestamp;

const BASE_VERSION_LIFE: Duration = Duration::from_secs(90 * 24 * 3600);

pub struct MicroVmImages {
    client: Client,
    clock: Arc<dyn Clock>,
}

/// AWS accepts version `1`, but reports it as `1.0`.
fn major(version: &str) -> &str {
    version.split('.').next().unwrap_or(version)
}

fn is_launchable(version: &Version) -> bool {
    version.state == MicrovmImageVersionState::Successful
        && version.status == MicrovmImageVersionStatus::Active
}

impl MicroVmImages {
    pub fn new(sdk: &SdkConfig, clock: Arc<dyn Clock>) -> Self {
        Self { client: Client::new(sdk), clock }
    }

    pub async fn newest_version_of_base(&self, base: &str) -> Result<String, Unavailable> {
        let newest = self.base_versions(base).await?.pop();
        Ok(newest.ok_or_else(|| Unavailable(format!("{base} has no version")))?.image_version)
    }

    /// The versions of a base image, oldest first, without recalled or expired ones.
    async fn base_versions(&self, base: &str) -> Result<Vec<BaseVersion>, Unavailable> {
        let request = self.client.list_managed_microvm_image_versions().image_identifier(base);
        let listed = request.into_paginator().items().send().try_collect().await;
        let mut versions: Vec<_> =
            listed.map_err(|error| unavailable(&format!("list {base}"), &error))?;
        versions.retain(|it| {
            it.status.as_ref().is_none_or(|it| !["RECALLED", "EXPIRED"].contains(&it.as_str()))
        });
        versions.sort_by_key(|version| version.created_at);
        Ok(versions)
    }

    /// Oldest first.
    async fn versions(&self, image: &str) -> Result<Vec<Version>, Unavailable> {
        let request = self.client.list_microvm_image_versions().image_identifier(image);
        let listed = request.into_paginator().items().send().try_collect().await;
        let mut versions: Vec<_> =
            listed.map_err(|error| unavailable(&format!("list {image}"), &error))?;
        versions.retain(|version| version.state != MicrovmImageVersionState::Deleted);
        versions.sort_by_key(|version| version.created_at);
        Ok(versions)
    }

    pub(super) async fn is_being_built(&self, image: &str) -> bool {
        let found = self.client.get_microvm_image().image_identifier(image).send().await;
        found.is_ok_and(|it| {
            matches!(it.state, MicrovmImageState::Creating | MicrovmImageState::Updating)
        })
    }

    /// Returns a warning if the version in use has an outdated base image. That version is
    /// `pinned`, or else the newest that can be launched.
    pub(super) async fn check(
        &self,
        image: &str,
        pinned: Option<&String>,
    ) -> Result<Option<String>, Unavailable> {
        let is_in_use = |it: &&Version| {
            pinned.map_or(is_launchable(it), |pinned| major(pinned) == major(&it.image_version))
        };
        match self.versions(image).await?.iter().rfind(is_in_use) {
            Some(in_use) => self.outdated_base_warning(in_use).await,
            None => Ok(Some(format!("{image} has no version that can be launched"))),
        }
    }

    /// Returns a warning unless `version` is built on the newest base image.
    async fn outdated_base_warning(
        &self,
        version: &Version,
    ) -> Result<Option<String>, Unavailable> {
        let (image, used) =
            (&version.image_arn, major(version.base_image_version.as_deref().unwrap_or_default()));
        let bases = self.base_versions(&version.base_image_arn).await?;
        let warning = match bases.iter().position(|base| major(&base.image_version) == used) {
            Some(place) => bases.get(place + 1).map(|next| {
                format!("stops running about {}", timestamp(&next.created_at) + BASE_VERSION_LIFE)
            }),
            None => Some("AWS no longer offers".to_owned()),
        };
        Ok(warning.map(|warning| {
            format!("{image} is built on version {used} of its base image, which {warning}")
        }))
    }

    /// Starts a rebuild on the newest base image if one is due, or else deletes an unused version.
    /// AWS allows only one change to an image at a time.
    pub(super) async fn rebuild_or_prune(
        &self,
        image: &str,
        follows_base: bool,
    ) -> Result<Option<String>, Unavailable> {
        let versions = self.versions(image).await?;
        let (Some(in_use), Some(newest)) =
            (versions.iter().rfind(|it| is_launchable(it)), versions.last())
        else {
            return Ok(Some(format!("{image} has no version that can be launched")));
        };
        let warning = self.outdated_base_warning(in_use).await?;
        // By then no MicroVM of an older version is left, and a failed build is worth another try.
        let has_settled = self.clock.now().since(timestamp(&newest.created_at)) > LONGEST_LIFE;
        if has_settled && follows_base && warning.is_some() {
            self.rebuild(in_use).await?;
        } else if let Some(old) =
            versions.iter().find(|it| has_settled && it.created_at < in_use.created_at)
        {
            let request = self.client.delete_microvm_image_version().image_identifier(image);
            let deleted = request.image_version(&old.image_version).send().await;
            deleted
                .map_err(|error| unavailable(&format!("delete a version of {image}"), &error))?;
        }
        Ok(match (&newest.state, &newest.state_reason) {
            (MicrovmImageVersionState::Failed, reason) => Some(format!(
                "the last build of {image} failed: {}",
                reason.as_deref().unwrap_or("see its log")
            )),
            _ => warning,
        })
    }

    /// An update replaces every setting, and uses the newest base version unless one is named.
    async fn rebuild(&self, version: &Version) -> Result<(), Unavailable> {
        let it = version.clone();
        let request = self
            .client
            .update_microvm_image()
            .image_identifier(it.image_arn)
            .base_image_arn(it.base_image_arn)
            .build_role_arn(it.build_role_arn)
            .set_description(it.description)
            .set_code_artifact(it.code_artifact)
            .set_logging(it.logging)
            .set_egress_network_connectors(it.egress_network_connectors)
            .set_cpu_configurations(it.cpu_configurations)
            .set_resources(it.resources)
            .set_additional_os_capabilities(it.additional_os_capabilities)
            .set_hooks(it.hooks)
            .set_environment_variables(it.environment_variables);
        let doing = format!("build {} again", version.image_arn);
        request.send().await.map(drop).map_err(|error| unavailable(&doing, &error))
    }
}
