//! Cloud credentials for running jobs. The config alone decides who gets which.

use std::collections::BTreeMap;

use tfleet_model::config::RoleBinding;
use tfleet_model::wire::CredentialsRequest;
use tfleet_model::{Access, Binding, Credentials, Job, Problem, ProblemCode};
use tfleet_ports::{RoleError, Session};

use crate::tokens::JobAccess;
use crate::{Control, Result};

impl Control {
    /// The root is the one that the job was admitted for, but the config is today's: taking a
    /// role out of it ends that role's renewals.
    fn role_binding_of<'a>(&'a self, job: &'a Job) -> Option<(&'a Binding, &'a RoleBinding)> {
        let root = job.spec.binding.as_ref()?;
        Some((root, self.config().role_binding(root)?))
    }

    /// None where no job has a role, so that there is nothing to tell the user.
    pub(crate) fn access_of(&self, job: &Job) -> Option<Access> {
        let bound = self.role_binding_of(job).map(|(_, roles)| roles.access(job.spec.operation));
        self.config().has_roles().then(|| bound.unwrap_or_default())
    }

    /// New credentials for one of the job's roles, for as long as its lease lasts.
    pub async fn credentials(
        &self,
        access: &JobAccess,
        request: &CredentialsRequest,
    ) -> Result<Credentials> {
        let job = self.job(&access.job).await?;
        job.check_lease(access.epoch)?;
        let refuse = |message| Problem::new(ProblemCode::Forbidden, message);
        let (Some(session), Some(roles)) = (self.session(&job, request), &self.ports.roles) else {
            let wanted = request.profile.as_ref().map(|name| format!(" for profile `{name}`"));
            let message = format!("{} has no role{}", job.id, wanted.unwrap_or_default());
            return Err(refuse(message).hint("`role_bindings` in the config gives roles").into());
        };
        match roles.assume(&session).await {
            Ok(credentials) => {
                tracing::info!(job = %job.id, role = %session.role, "gave credentials");
                Ok(credentials)
            }
            Err(RoleError::Refused(cause)) => {
                Err(refuse(format!("could not assume {}: {cause}", session.role))
                    .hint(
                        "the role must exist, and its trust policy must allow the fleet's api role",
                    )
                    .into())
            }
            Err(RoleError::Unavailable(cause)) => Err(cause.into()),
        }
    }

    fn session(&self, job: &Job, request: &CredentialsRequest) -> Option<Session> {
        let (root, binding) = self.role_binding_of(job)?;
        let tags = [
            ("tfleet:repository", root.repository.as_str()),
            ("tfleet:workspace", job.workspace.as_str()),
            ("tfleet:operation", job.spec.operation.as_str()),
        ];
        Some(Session {
            role: binding.access(job.spec.operation).grant(request.profile.as_ref())?.role.clone(),
            name: format!("tfleet-{}", job.id),
            external_id: binding.external_id.as_ref().map(ToString::to_string),
            source_identity: binding.source_identity.then(|| job.id.to_string()),
            tags: match binding.session_tags {
                true => tags.map(|(key, value)| (key.to_owned(), value.to_owned())).into(),
                false => BTreeMap::new(),
            },
        })
    }
}
