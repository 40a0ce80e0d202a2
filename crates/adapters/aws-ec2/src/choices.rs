//! The machines that EC2 may choose from: the pool's, or those that a job's shape asks for.

use std::num::NonZeroU32;

use aws_sdk_ec2::types::builders::FleetLaunchTemplateOverridesRequestBuilder as Choice;
use aws_sdk_ec2::types::{
    AcceleratorCountRequest, FleetBlockDeviceMappingRequest, FleetEbsBlockDeviceRequest,
    FleetLaunchTemplateConfigRequest, FleetLaunchTemplateSpecificationRequest,
    InstanceRequirementsRequest, MemoryMiBRequest, VCpuCountRangeRequest, VolumeType,
};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tfleet_config::NumberRule;
use tfleet_types::JobShape;

use crate::launch::LaunchSpec;
use crate::settings::{PoolSettings, RootVolume};

/// Minimums for a job that asks for only one of CPU and memory.
const LEAST_CPU: i32 = 1;
const LEAST_MEMORY_MIB: i32 = 2048;

/// Whether the job asks for CPU or memory, so that EC2 picks the instance type.
pub(crate) fn selects_by_size(asked: &JobShape) -> bool {
    asked.cpu.or(asked.memory_mib).is_some()
}

pub(crate) fn launch_template(spec: &LaunchSpec<'_>) -> FleetLaunchTemplateConfigRequest {
    let (pool, asked) = (spec.pool, &spec.shape.asked);
    let template = FleetLaunchTemplateSpecificationRequest::builder()
        .launch_template_id(&pool.launch_template.id)
        .version(&pool.launch_template.version)
        .launch_template_specification_user_data(STANDARD.encode(&spec.user_data));
    let mut config =
        FleetLaunchTemplateConfigRequest::builder().launch_template_specification(template.build());
    for choice in types(pool, asked) {
        let disk = asked.disk_gib.map(|size| vec![root_volume(&pool.root_volume, size)]);
        let image = asked.image.as_ref().map(ToString::to_string);
        let choice = choice.set_block_device_mappings(disk).set_image_id(image);
        for subnet in &pool.subnet_ids {
            config = config.overrides(choice.clone().subnet_id(subnet).build());
        }
    }
    config.build()
}

fn number(size: NonZeroU32) -> i32 {
    i32::try_from(size.get()).unwrap_or(i32::MAX)
}

/// The minimum and maximum to request. Without a maximum, a shortage of small instance types would
/// launch a huge one.
fn range(asked: Option<NonZeroU32>, rule: &NumberRule, least: i32) -> (i32, Option<i32>) {
    let twice = asked.map(|size| number(size).saturating_mul(2));
    let most = twice.into_iter().chain(rule.largest().map(number)).min();
    (asked.map_or(least.min(most.unwrap_or(least)), number), most)
}

/// The instance types to offer EC2, most preferred first.
fn types(pool: &PoolSettings, asked: &JobShape) -> Vec<Choice> {
    if selects_by_size(asked) {
        let (cpu, memory) = (&pool.shapes.cpu, &pool.shapes.memory_mib);
        let (cpu, memory) =
            (range(asked.cpu, cpu, LEAST_CPU), range(asked.memory_mib, memory, LEAST_MEMORY_MIB));
        let requirements = InstanceRequirementsRequest::builder()
            .accelerator_count(AcceleratorCountRequest::builder().max(0).build())
            .v_cpu_count(VCpuCountRangeRequest::builder().min(cpu.0).set_max(cpu.1).build())
            .memory_mib(MemoryMiBRequest::builder().min(memory.0).set_max(memory.1).build());
        return vec![Choice::default().instance_requirements(requirements.build())];
    }
    let names = match &asked.instance_type {
        Some(name) => vec![name.as_str()],
        None => pool.instance_types.iter().map(String::as_str).collect(),
    };
    let choice = |(rank, name): (i32, &str)| {
        Choice::default().instance_type(name.into()).priority(f64::from(rank))
    };
    (0..).zip(names).map(choice).collect()
}

/// This mapping replaces the launch template's, so it must repeat all of its settings.
fn root_volume(volume: &RootVolume, size: NonZeroU32) -> FleetBlockDeviceMappingRequest {
    let ebs = FleetEbsBlockDeviceRequest::builder()
        .volume_type(VolumeType::Gp3)
        .volume_size(number(size))
        .encrypted(true)
        .set_kms_key_id(volume.kms_key_arn.clone())
        .delete_on_termination(true);
    FleetBlockDeviceMappingRequest::builder()
        .device_name(&volume.device_name)
        .ebs(ebs.build())
        .build()
}
