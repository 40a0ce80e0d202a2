//! Plans a large state with more calls at once than the engine's ten, until a cloud objects.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use tfleet_types::{CacheLabel, CacheQuery, Result};
use tokio::process::Command;

use crate::{FinishedCommand, Root};

const WIDE: &str = "-parallelism=40";
/// A smaller state gains too little.
const LEAST_INSTANCES: usize = 50;
const NARROW_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
/// The process that validates goes on to plan.
const PROCESSES_OF_A_PLAN: usize = 1;
/// What providers say when they are asked too much at once, in lower case.
const THROTTLED: &[&str] = &[
    "429",
    "limit exceeded",
    "limitexceeded",
    "quota",
    "rate exceeded",
    "rate limit",
    "ratelimit",
    "slow down",
    "slowdown",
    "throttl",
    "too many",
    "toomany",
];

impl Root {
    pub(crate) async fn run_plan(&self, command: impl Fn() -> Command) -> Result<FinishedCommand> {
        if self.may_plan_wide(&command()).await {
            let wide = || {
                let mut command = command();
                command.arg(WIDE);
                command
            };
            let ran = self.run_by_proxy(wide, None, PROCESSES_OF_A_PLAN).await?;
            if ran.errors_with(THROTTLED).next().is_none() || self.shell.stop.borrow().is_some() {
                return Ok(ran);
            }
            self.log.info("The plan was throttled; trying again with the engine's own parallelism");
            self.unless_stopped(self.note_throttling()).await;
        }
        self.run_by_proxy(command, None, PROCESSES_OF_A_PLAN).await
    }

    async fn may_plan_wide(&self, plan: &Command) -> bool {
        let plan = plan.as_std();
        let more =
            plan.get_envs().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"TF_CLI_ARGS"));
        let mut flags = plan.get_args().chain(more.filter_map(|(_, value)| value));
        !flags.any(|it| it.to_string_lossy().contains("-parallelism"))
            && self.types().await.is_some_and(|it| it.instances >= LEAST_INSTANCES)
            && self
                .unless_stopped(self.last_throttled())
                .await
                .flatten()
                .is_none_or(|at| Timestamp::now().duration_since(at) > NARROW_FOR)
    }

    async fn last_throttled(&self) -> Option<Timestamp> {
        let file = self.work.scratch().join("throttled");
        let query = CacheQuery { label: CacheLabel::Throttled, digests: None };
        self.speed_ups.shared.as_ref()?.fetch(query, &file).await?;
        fs::read_to_string(file).ok()?.parse().ok()
    }

    async fn note_throttling(&self) {
        let file = self.work.scratch().join("throttled");
        if let Some(shared) = &self.speed_ups.shared
            && fs::write(&file, Timestamp::now().to_string()).is_ok()
        {
            shared.keep(CacheLabel::Throttled, &file).await;
        }
    }
}
