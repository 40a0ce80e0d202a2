//! Limits on a job's disk, memory and processes.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{JobSettings, Pool};

/// The most that one job may use. Where a limit is unset, only the machine's size applies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JobLimits {
    #[schema(value_type = Option<u32>)]
    pub disk_mib: Option<NonZeroU32>,
    #[schema(value_type = Option<u32>)]
    pub memory_mib: Option<NonZeroU32>,
    #[schema(value_type = Option<u32>)]
    pub processes: Option<NonZeroU32>,
}

impl JobLimits {
    const ON_A_SHARED_MACHINE: Self = Self {
        disk_mib: NonZeroU32::new(20 * 1024),
        memory_mib: NonZeroU32::new(8 * 1024),
        processes: NonZeroU32::new(1024),
    };
    /// No disk or memory limit, because the pool or the job's shape chose the machine's size.
    const ON_ITS_OWN_MACHINE: Self =
        Self { disk_mib: None, memory_mib: None, ..Self::ON_A_SHARED_MACHINE };

    fn or(self, other: Self) -> Self {
        Self {
            disk_mib: self.disk_mib.or(other.disk_mib),
            memory_mib: self.memory_mib.or(other.memory_mib),
            processes: self.processes.or(other.processes),
        }
    }
}

impl Pool {
    pub fn job_limits(&self, jobs: &JobSettings) -> JobLimits {
        self.limits.or(jobs.limits).or(match self.provider.as_str() {
            "qemu" | "ec2" | "microvm" => JobLimits::ON_ITS_OWN_MACHINE,
            _ => JobLimits::ON_A_SHARED_MACHINE,
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::Config;

    #[test]
    fn pool_wins_over_jobs_and_only_a_shared_machine_has_default_sizes() {
        let text = "jobs.limits = { disk_mib = 1, processes = 2 }
            pools = [{ limits.disk_mib = 3 }, { name = 'vm', provider = 'qemu' }]";
        let limits = |text, pool: usize| {
            let config = Config::parse(text).unwrap();
            let limits = config.pools[pool].job_limits(&config.jobs);
            [limits.disk_mib, limits.memory_mib, limits.processes].map(|it| it.map(u32::from))
        };
        assert_eq!(limits("", 0), [Some(20480), Some(8192), Some(1024)]);
        assert_eq!(limits(text, 0), [Some(3), Some(8192), Some(2)]);
        assert_eq!(limits(text, 1), [Some(1), None, Some(2)]);
    }
}
