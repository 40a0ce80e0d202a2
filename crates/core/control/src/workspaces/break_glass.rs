//! Breaking the glass, and the changes to a workspace that need it.

use std::time::Duration;

use tfleet_api_types::{BreakGlassRequest, WorkspaceView};
use tfleet_decisions::Bypass;
use tfleet_types::{
    AuditAction, BreakGlass, Override, Principal, Problem, Role, Workspace, WorkspaceName,
    format_duration, limits,
};

use crate::storage::db::Tx;
use crate::workspaces::queries::view;
use crate::{AuditEvent, Result, Workspaces, feature, workspace_of};

const USUAL_TIME: Duration = Duration::from_secs(3600);

impl Workspaces {
    pub async fn break_glass(
        &self,
        who: &Principal,
        name: &WorkspaceName,
        request: &BreakGlassRequest,
    ) -> Result<WorkspaceView> {
        who.require(Role::Admin, "break the glass")?;
        let (cause, time) = (
            Override::new(who, &request.reason)?,
            request.duration_ms.map_or(USUAL_TIME, Duration::from_millis),
        );
        if time > limits::BREAK_GLASS_TIME {
            return Err(Problem::invalid(format!(
                "the glass stays broken for at most {}",
                format_duration(limits::BREAK_GLASS_TIME)
            ))
            .into());
        }
        let once = || async {
            let before = self.workspace(&workspace_of(who, name)).await?;
            let break_glass = (!time.is_zero())
                .then(|| BreakGlass { cause: cause.clone(), until: self.now() + time });
            let (after, mut notices) =
                (Workspace { break_glass, ..before.record.clone() }, feature::Tx::default());
            let event = match &after.break_glass {
                Some(glass) => {
                    for feature in &self.extensions.features {
                        feature.glass_broken(self, &after, glass, &mut notices)?;
                    }
                    AuditEvent::new(
                        AuditAction::Overrode,
                        format!("broke the glass for {}: {}", format_duration(time), cause.reason),
                    )
                }
                None => AuditEvent::new(
                    AuditAction::ChangedSettings,
                    format!("ended the break of the glass: {}", cause.reason),
                ),
            };
            let mut tx = Tx::default();
            tx.append(notices);
            tx.create(&self.audit_log().audit_entry(who, event.in_workspace(name)))?;
            tx.change(Some(&before), Some(&after))?;
            self.db.commit(tx).await.map(|()| view(after))
        };
        self.db.retrying(once).await
    }

    /// Refuses to take a workspace out of a rule or a policy, unless it has nothing to protect.
    pub(super) async fn check_keeps_guardrails(
        &self,
        who: &Principal,
        before: &Workspace,
        after: &Workspace,
    ) -> Result<()> {
        let now = self.guardrails(before, None).await?;
        if now.is_empty() || before.glass_broken_by(who, self.now()).is_some() {
            return Ok(());
        }
        if after.deleted && before.may_hold_resources() {
            now.check_bypass(Bypass::State, "abandon its resources")?;
        }
        let has_credentials =
            after.settings.trusted || self.vault().has_variables_by_name(after).await?;
        if before.may_hold_resources() || has_credentials {
            now.check_kept(&self.guardrails(after, None).await?)?;
        }
        Ok(())
    }
}
