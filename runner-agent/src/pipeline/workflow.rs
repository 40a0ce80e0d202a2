//! The custom steps of a repository's workflow, around the stages.

use tfleet_process::Shell;
use tfleet_stages::{HookContext, Root};
use tfleet_types::{Source, StepPoint};

use super::Pipeline;
use crate::Result;

impl Pipeline<'_> {
    /// Returns the engine's shell. These steps run before the root is read, since they may write its
    /// backend or its variables. A saved plan has their files, and needs only their environment.
    pub(super) async fn steps_before_init(&self) -> Result<Shell> {
        let mut shell = self.engine_shell.clone();
        if let Some(workflow) = &self.assignment.options.workflow {
            let only_env = matches!(self.assignment.source, Source::Plan { .. });
            let context = HookContext::in_source(&self.work, &shell, &self.log)?;
            shell.env.extend(context.run_steps(workflow, StepPoint::BeforeInit, only_env).await?);
        }
        Ok(shell)
    }

    /// Runs the steps whose variables the engine gets.
    pub(super) async fn steps_after_init(&self, root: &mut Root) -> Result<()> {
        let Some(workflow) = &self.assignment.options.workflow else { return Ok(()) };
        let plans = !matches!(self.assignment.source, Source::Plan { .. });
        let applies = self.assignment.kind.applies_a_plan();
        if applies && !plans {
            root.show_plan_json().await?;
        }
        for point in
            [plans.then_some(StepPoint::BeforePlan), applies.then_some(StepPoint::BeforeApply)]
                .into_iter()
                .flatten()
        {
            let set = HookContext::for_steps(root)?.run_steps(workflow, point, false).await?;
            root.shell.env.extend(set);
        }
        Ok(())
    }

    pub(super) async fn steps(&self, point: StepPoint, root: &Root) -> Result<()> {
        let Some(workflow) = &self.assignment.options.workflow else { return Ok(()) };
        if point == StepPoint::AfterApply {
            root.hide_secrets_of_state().await?;
        }
        HookContext::for_steps(root)?.run_steps(workflow, point, false).await.map(drop)
    }
}
