//! Launches one instance through an instant EC2 Fleet over all of a pool's types and subnets.

use std::collections::BTreeSet;

use aws_sdk_ec2::error::ProvideErrorMetadata;
use aws_sdk_ec2::operation::create_fleet::CreateFleetOutput;
use aws_sdk_ec2::operation::create_fleet::builders::CreateFleetFluentBuilder;
use aws_sdk_ec2::types::{
    DefaultTargetCapacityType, FleetOnDemandAllocationStrategy, FleetType, OnDemandOptionsRequest,
    ResourceType, SpotAllocationStrategy, SpotOptionsRequest, Tag, TagSpecification,
    TargetCapacitySpecificationRequest,
};
use tfleet_aws::errors::{FailureKind, cause, format_error, is_throttle};
use tfleet_ports::{LaunchKey, Shape};
use tfleet_types::{LaunchError, MachineId};

use crate::choices::{launch_template, selects_by_size};
use crate::settings::{PoolSettings, Spot};
use crate::{Ec2Compute, FLEET_TAG, POOL_TAG, RUNNER_TAG};

const NO_CAPACITY: [&str; 12] = [
    "InsufficientCapacity",
    "InsufficientFreeAddressesInSubnet",
    "InsufficientInstanceCapacity",
    "InstanceLimitExceeded",
    "MaxFleetCountExceeded",
    "MaxSpotFleetRequestCountExceeded",
    "MaxSpotInstanceCountExceeded",
    "SpotMaxPriceTooLow",
    "UnfulfillableCapacity",
    "Unsupported",
    "VcpuLimitExceeded",
    "VolumeLimitExceeded",
];
/// Transient errors inside EC2, reported for an instance that it did not create.
const TRANSIENT_ERRORS: [&str; 4] =
    ["InternalError", "InternalFailure", "ServiceUnavailable", "Unavailable"];

/// The inputs of one launch.
pub(crate) struct LaunchSpec<'a> {
    pub(crate) key: &'a LaunchKey,
    pub(crate) shape: &'a Shape,
    pub(crate) pool: &'a PoolSettings,
    pub(crate) user_data: String,
}

#[derive(Clone, Copy)]
enum Market {
    Spot,
    OnDemand,
}

impl Ec2Compute {
    pub(crate) async fn launch_spec(
        &self,
        spec: &LaunchSpec<'_>,
    ) -> Result<MachineId, LaunchError> {
        let asked = spec.shape.asked.spot;
        let wants_spot = match spec.pool.spot {
            Spot::Plans => asked.unwrap_or(spec.shape.interruptible),
            Spot::Always => asked.unwrap_or(true),
            Spot::Never => false,
        };
        // The fallback to on-demand happens in the next attempt. Each launch key thus belongs to
        // one market, and a replayed request cannot launch in both.
        if !wants_spot || spec.key.attempt > 1 {
            return self.buy(spec, Market::OnDemand).await;
        }
        self.buy(spec, Market::Spot).await.map_err(|error| match error {
            // On-demand may still work, as when the account lacks Spot's service-linked role.
            LaunchError::Invalid(cause) => LaunchError::NoCapacity(cause),
            other => other,
        })
    }

    async fn buy(&self, spec: &LaunchSpec<'_>, market: Market) -> Result<MachineId, LaunchError> {
        self.pace.wait().await?;
        match self.request(spec, market).send().await {
            Ok(answer) => instance_of(&answer),
            Err(error) => Err(match error.code() {
                Some(code) if NO_CAPACITY.contains(&code) => LaunchError::NoCapacity(cause(&error)),
                // The config changed since the first call, which may have launched an instance.
                Some("IdempotentParameterMismatch") => LaunchError::Unconfirmed(cause(&error)),
                _ => FailureKind::of(&error).into_launch_error(cause(&error)),
            }),
        }
    }

    fn request(&self, spec: &LaunchSpec<'_>, market: Market) -> CreateFleetFluentBuilder {
        let request = self
            .client
            .create_fleet()
            .client_token(spec.key.to_string())
            .r#type(FleetType::Instant)
            .launch_template_configs(launch_template(spec))
            .set_tag_specifications(Some(self.tags(spec)));
        let one = TargetCapacitySpecificationRequest::builder().total_target_capacity(1);
        match market {
            Market::Spot => {
                let strategy = SpotAllocationStrategy::PriceCapacityOptimized;
                request
                    .target_capacity_specification(
                        one.default_target_capacity_type(DefaultTargetCapacityType::Spot).build(),
                    )
                    .spot_options(
                        SpotOptionsRequest::builder().allocation_strategy(strategy).build(),
                    )
            }
            Market::OnDemand => {
                let strategy = match selects_by_size(&spec.shape.asked) {
                    true => FleetOnDemandAllocationStrategy::LowestPrice,
                    false => FleetOnDemandAllocationStrategy::Prioritized,
                };
                request
                    .target_capacity_specification(
                        one.default_target_capacity_type(DefaultTargetCapacityType::OnDemand)
                            .build(),
                    )
                    .on_demand_options(
                        OnDemandOptionsRequest::builder().allocation_strategy(strategy).build(),
                    )
            }
        }
    }

    /// tfleet's tags override the pool's, because an instance without them would leak.
    fn tags(&self, spec: &LaunchSpec<'_>) -> Vec<TagSpecification> {
        let ours = [
            (FLEET_TAG, self.settings.fleet.as_str()),
            (POOL_TAG, spec.shape.pool.as_str()),
            (RUNNER_TAG, spec.key.runner.as_str()),
        ];
        let mut tags = spec.pool.tags.clone();
        tags.extend(ours.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let tags: Vec<_> =
            tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect();
        [
            ResourceType::Fleet,
            ResourceType::Instance,
            ResourceType::Volume,
            ResourceType::NetworkInterface,
        ]
        .map(|kind| {
            TagSpecification::builder().resource_type(kind).set_tags(Some(tags.clone())).build()
        })
        .into()
    }
}

/// A 200 response lists an error for each choice that failed, even if an instance was launched.
fn instance_of(answer: &CreateFleetOutput) -> Result<MachineId, LaunchError> {
    if let Some(id) = answer.instances().iter().flat_map(|made| made.instance_ids()).next() {
        return id.parse().map_err(|error| LaunchError::Unconfirmed(format!("{error}")));
    }
    // Each subnet repeats the same code.
    let told = |wanted: &dyn Fn(&str) -> bool| {
        let mut seen = BTreeSet::new();
        let errors = answer.errors().iter().filter_map(|error| {
            let code = error.error_code().filter(|&code| wanted(code) && seen.insert(code))?;
            Some(format_error(code, error.error_message()))
        });
        Some(errors.collect::<Vec<_>>().join("; ")).filter(|causes| !causes.is_empty())
    };
    // The fleet was created, so reusing its client token would only repeat this response. Even a
    // throttle needs a new token, which the retry after `NoCapacity` gets.
    let may_pass = |code: &str| {
        NO_CAPACITY.contains(&code) || TRANSIENT_ERRORS.contains(&code) || is_throttle(code)
    };
    Err(match (told(&may_pass), told(&|_| true)) {
        (Some(causes), _) => LaunchError::NoCapacity(causes),
        (None, Some(causes)) => LaunchError::Invalid(causes),
        (None, None) => {
            LaunchError::Unconfirmed("EC2 named neither an instance nor an error".into())
        }
    })
}
