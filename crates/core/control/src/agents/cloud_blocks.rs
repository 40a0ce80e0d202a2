//! Running a job in the workspace that its root's `cloud` block names. The server has no git, so it
//! learns of the block from the runner, after the job was admitted to the root's default workspace.

use tfleet_api_types::{CloudBlockReport, CloudContext};
use tfleet_decisions::{JobSnapshot, check_may_claim};
use tfleet_types::JobRef;
use tfleet_types::{
    AuditAction, CloudBlock, Job, OWN_HOST, Origin, Principal, Problem, Role, RootId, Workspace,
    WorkspaceName, WorkspaceRef, canonical_host, host_of, is_loopback,
};

use crate::jobs::step::StepRunner;
use crate::storage::db::Tx;
use crate::{Agents, AuditEvent, Control, JobAccess, Result};

impl Control {
    /// The hosts that mean this fleet in a `cloud` block or a module's source.
    pub fn cloud_hosts(&self) -> Vec<String> {
        let urls = self.config().public_url.iter().chain([&self.settings.api_url]);
        let mut hosts: Vec<_> = urls.map(|url| host_of(url)).filter(|it| !it.is_empty()).collect();
        let local = host_of(&self.settings.api_url);
        let port = local.rsplit_once(':').filter(|(address, _)| is_loopback(address));
        hosts.extend(port.map(|(_, port)| format!("localhost:{port}")));
        hosts.extend(self.config().cloud.replaces.iter().map(|host| canonical_host(host)));
        hosts.push(OWN_HOST.into());
        hosts
    }
}

/// The workspace that a job must move to, if it is not in the one that `block` means.
fn destination(
    block: &CloudBlock,
    root: &RootId,
    current: &Workspace,
) -> Result<Option<WorkspaceName>, Problem> {
    if current.bound_by_admin && block.selects(current) {
        return Ok(None);
    }
    let name =
        block.workspace(&root.cli_workspace)?.ok_or_else(CloudBlock::no_workspace_selected)?;
    let now = &current.name;
    if name == *now {
        return Ok(None);
    }
    if current.bound_by_admin || current.may_hold_resources() {
        let message = format!(
            "the `cloud` block of `{root}` names workspace `{name}`, but that root is in workspace `{now}`"
        );
        return Err(Problem::conflict(message).hint(format!(
            "name `{now}` in the block, or have an admin run `tfleet workspace rename {now} {name}`"
        )));
    }
    Ok(Some(name))
}

impl Agents {
    pub(super) async fn cloud_context(
        &self,
        job: &Job,
        workspace: &Workspace,
    ) -> Result<CloudContext> {
        let settings = &workspace.settings;
        let mut is_in_use = settings.cloud || !self.config().cloud.replaces.is_empty();
        for feature in &self.extensions.features {
            is_in_use = is_in_use || feature.serves_engine_of(self, job).await?;
        }
        Ok(CloudContext {
            hosts: self.cloud_hosts(),
            is_in_use,
            is_cloud_workspace: settings.cloud,
            is_local_execution: settings.local_execution,
            is_remote_run: job.origin == Origin::Cloud,
        })
    }

    /// Returns whether the job has moved. Its lease has then ended, and it waits for another runner.
    pub async fn report_cloud_block(
        &self,
        access: &JobAccess,
        report: &CloudBlockReport,
    ) -> Result<bool> {
        let place = || async {
            let (mut before, mut snapshot) =
                self.jobs().read_snapshot(&access.job, StepRunner::OwnRunner).await?;
            let JobSnapshot { job, workspace, .. } = &snapshot;
            job.check_lease(access.epoch)?;
            let may_move = job.spec.uses_default_workspace
                && job.source_plan().is_none()
                && job.permit.is_none();
            let Some(root) = job.spec.root.clone().filter(|_| may_move) else { return Ok(false) };
            let Some(block) = &report.block else {
                self.workspaces().check_default(workspace, &root, None, false).await?;
                return Ok(false);
            };
            let Some(name) = destination(block, &root, workspace)? else { return Ok(false) };
            if let Some(id) = job.review.planned_for.clone() {
                let apply = JobRef { team: job.team.clone(), id };
                (before, snapshot) =
                    self.jobs().read_snapshot(&apply, StepRunner::OwnRunner).await?;
            }
            let tx = self.move_job(&mut snapshot, &root, name, report).await?;
            self.jobs().commit_snapshot(&before, snapshot, tx).await?;
            Ok(true)
        };
        self.db.retrying(place).await
    }

    async fn move_job(
        &self,
        snapshot: &mut JobSnapshot<'_>,
        root: &RootId,
        name: WorkspaceName,
        report: &CloudBlockReport,
    ) -> Result<Tx> {
        let (workspaces, team) = (self.workspaces(), snapshot.job.team.clone());
        let named = workspaces.named(&WorkspaceRef { team: team.clone(), name }).await?;
        let mut target = named.workspace.clone();
        let has_variables = self.vault().has_variables_by_name(&target).await?;
        check_may_claim(
            snapshot.plan.as_ref().unwrap_or(&snapshot.job),
            root,
            (&target, has_variables),
            report,
            self.config(),
        )?;
        if !target.has_state() {
            workspaces.check_not_renamed(&named, Some(root)).await?;
            workspaces.check_default(&target, root, None, false).await?;
            target.settings.tags.extend(report.block.iter().flat_map(|block| block.tags.clone()));
            target.settings.check()?;
        }
        target.settings.cloud = true;
        snapshot.move_to(&mut target, root)?;
        if !snapshot.job.spec.kind.applies_a_plan() {
            self.jobs()
                .check_new_job(&mut snapshot.job, None, &target, &Default::default())
                .await?;
        }
        self.jobs().check_freezes(&snapshot.job, &target).await?;

        let actor = Principal::new(team, snapshot.job.actor.clone(), Role::Applier);
        let detail = format!(
            "{}, as the `cloud` block of {root} says",
            snapshot.job.spec.kind.operation().as_str()
        );
        let mut tx = Tx::default();
        tx.create(
            &self.audit_log().audit_entry(
                &actor,
                AuditEvent::new(AuditAction::Ran, detail).of_job(&snapshot.job),
            ),
        )?;
        tx.change(named.stored.as_ref(), Some(&target))?;
        Ok(tx)
    }
}
