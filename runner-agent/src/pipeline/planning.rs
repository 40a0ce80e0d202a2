//! The plan stage, and the review of its plan.

use super::{JobOutput, Pipeline, unless_stopped};
use crate::Result;
use crate::cloud_proxy::CloudProxy;
use std::path::Path;
use tfleet_api_types::JobDownload;
use tfleet_api_types::PlanReview;
use tfleet_client::Payload;
use tfleet_config::HookPoint;
use tfleet_stages::portable_fingerprint;
use tfleet_stages::{Planned, Root, fingerprint};
use tfleet_types::DryRun;
use tfleet_types::ProblemCode;
use tfleet_types::StepPoint;
use tfleet_types::limits;
use tfleet_types::{LogKind, PrebuildStep};

impl Pipeline<'_> {
    pub(crate) async fn plan(&self, root: &Root, output: &mut JobOutput) -> Result<Planned> {
        // A plan's token may not be able to lock the backend. The apply does, and refuses a stale plan.
        let locks = self.assignment.kind.is_change() && !self.credentials.lock().has_tokens;
        let outputs = self.place_outputs(root).await?;
        self.hooks(HookPoint::BeforePlan, Some(root)).await?;
        self.read_planned_outputs(root, &outputs).await?;
        let planned = root.plan(&self.assignment.options, locks).await;
        if let Some(config) = root.generated_config()? {
            output.artifacts.generated_config =
                Some(self.upload_artifact(Payload::Bytes(config.into())).await?);
        }
        let mut planned = planned?;
        self.summarize_plan(root, &planned, &outputs, output).await?;
        let mut reads = outputs.read_by(root, &mut planned)?;
        reads.extend(self.cloud_proxy.get().into_iter().flat_map(CloudProxy::reads));

        limits::check_count(
            "workspaces whose outputs one plan reads",
            reads.len(),
            limits::OUTPUT_READS,
        )?;
        self.journal.note(|progress| progress.reads = reads.into_iter().collect());
        let fingerprint = match (self.assignment.kind.dry_run(), &self.assignment.vcs_trigger) {
            (Some(DryRun::Baseline | DryRun::Rehearsal { .. }), _) => {
                Some(portable_fingerprint(&planned.json)?)
            }
            (_, Some(_)) => Some(fingerprint(&planned.json)?),
            _ => None,
        };
        self.journal.note(|progress| {
            (progress.plan, progress.fingerprint) = (Some(planned.summary.clone()), fingerprint);
        });
        output.results.replacements.clone_from(&planned.replacements);
        output.results.planned.clone_from(&planned.changes);
        self.warn_of_losses(&planned);

        let upload = async |path: &Path| {
            self.upload_artifact(Payload::File(path.to_owned())).await.map(Some)
        };
        let artifacts = &mut output.artifacts;
        (artifacts.plan_json, artifacts.plan_diff) =
            tokio::try_join!(upload(&planned.json), upload(&planned.diff))?;
        self.journal.note(|progress| progress.plan_json.clone_from(&artifacts.plan_json));
        self.review(output).await?;
        let artifacts = &mut output.artifacts;
        // Run these hooks after the uploads, so that users can read a plan that a hook refuses.
        self.steps(StepPoint::AfterPlan, root).await?;
        self.hooks(HookPoint::AfterPlan, Some(root)).await?;
        if self.assignment.saves_plan {
            let saved = self.work.scratch().join("saved-plan.tar.zst");
            root.save_plan(&planned, &saved)?;
            artifacts.saved_plan = upload(&saved).await?;
        }
        Ok(planned)
    }

    /// Warns about replacements, since nobody reviews a template's plan before it is applied.
    pub(super) fn warn_of_losses(&self, planned: &Planned) {
        let Some(brief) = &self.assignment.template else { return };
        let what = if brief.run.prebuild == Some(PrebuildStep::Claim) { "claim" } else { "build" };
        for loss in &planned.losses {
            self.log.write(LogKind::Warning, &format!("Warning: the {what} replaces {loss}"));
        }
    }

    /// Has the control plane evaluate the policies, and logs what the plan lacks.
    async fn review(&self, output: &mut JobOutput) -> Result<()> {
        if !self.assignment.needs_review {
            return Ok(());
        }
        let ask = async {
            self.journal.commit(&self.client).await?;
            self.client.review_plan().await
        };
        let PlanReview { review, mut violations } = unless_stopped(&self.shell, ask).await?;
        for violation in &mut violations {
            violation.message = self.log.clean(&violation.message);
            self.log.write(LogKind::Warning, &format!("Policy {violation}"));
        }
        let unlisted =
            review.verdict.as_ref().map_or(0, |it| it.violations.saturating_sub(violations.len()));
        if unlisted > 0 {
            self.log.write(LogKind::Warning, &format!("and {unlisted} more violations"));
        }
        review.facts().iter().for_each(|(name, text)| self.log.info(&format!("{name}: {text}")));
        if let Some(hint) =
            review.blocker.filter(|it| it.code == ProblemCode::NeedsApproval).and_then(|it| it.hint)
        {
            self.log.info(&format!("Before it is applied, {hint}"));
        }
        output.results.violations = violations;
        Ok(())
    }

    pub(super) async fn check_is_reviewed(&self, root: &Root) -> Result<()> {
        let Some(summary) = &self.assignment.reviewed else { return Ok(()) };
        let json = self.download(JobDownload::ReviewedJson, "reviewed.json").await?;
        root.check_is_reviewed(
            summary,
            &json,
            &self.download(JobDownload::ReviewedDiff, "reviewed.diff").await?,
        )
        .await
    }
}
