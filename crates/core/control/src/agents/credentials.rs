//! Cloud credentials for running jobs. Only the config decides which job gets which role.

use std::collections::BTreeMap;
use tfleet_types::Operation;

use tfleet_api_types::CredentialsRequest;
use tfleet_config::RoleBinding;
use tfleet_decisions::is_misplaced;
use tfleet_ports::{RoleError, Session};
use tfleet_types::{Access, Binding, Credentials, Digest, Job, Problem, ProblemCode};

use crate::identity::tokens::JobAccess;
use crate::{Agents, Result};

impl Agents {
    /// Looks up the root that the job was admitted for in the current config, so removing a role
    /// from the config stops renewals of its credentials.
    fn role_binding_of<'a>(&'a self, job: &'a Job) -> Option<(&'a Binding, &'a RoleBinding)> {
        let root = job.spec.binding.as_ref()?;
        Some((root, self.config().role_binding(root)?))
    }

    /// Returns `None` if the config has no roles at all, since there is then nothing to report.
    pub(crate) fn access_of(&self, job: &Job) -> Option<Access> {
        let bound = self.role_binding_of(job).filter(|_| !is_misplaced(job, self.config()));
        // The token that the engine would show is a plan's until the job has its permit.
        let by_web_identity = self.ports.roles.is_none();
        let operation = if by_web_identity && job.permit.is_none() {
            Operation::Plan
        } else {
            job.credentials_operation()
        };
        let access = bound.map(|(_, roles)| Access { by_web_identity, ..roles.access(operation) });
        self.config().has_roles().then(|| access.unwrap_or_default())
    }

    /// Issues credentials for one of the job's roles, while the job's lease is valid.
    pub async fn credentials(
        &self,
        access: &JobAccess,
        request: &CredentialsRequest,
    ) -> Result<Credentials> {
        let refuse = |message| Problem::new(ProblemCode::Forbidden, message);
        let grant = |job: &mut Job| {
            job.check_lease(access.epoch)?;
            self.grant(job, request).ok_or_else(|| {
                let wanted = request.profile.as_ref().map(|name| format!(" for profile `{name}`"));
                refuse(format!("{} has no role{}", job.id, wanted.unwrap_or_default()))
                    .hint("`role_bindings` in the config gives roles, and may have changed")
            })
        };
        let session = self.edit_job(access, grant).await?;
        let roles = self.ports.roles.as_ref().ok_or_else(|| {
            refuse("this server cannot assume IAM roles; only a fleet on AWS can".into())
        })?;
        match roles.assume(&session).await {
            Ok(credentials) => {
                tracing::info!(job = %access.job.id, role = %session.role, "gave credentials");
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

    /// A job gets the role that it first got, or none: an engine must never switch accounts midway.
    /// A first role is granted only if the current config still routes the job to its team and
    /// pool.
    fn grant(&self, job: &mut Job, request: &CredentialsRequest) -> Option<Session> {
        let session = self.role_session(job, request)?;
        let mut profile = request.profile.as_ref().map(ToString::to_string).unwrap_or_default();
        profile.extend(
            (job.credentials_operation() != job.spec.kind.operation()).then_some(" (plan)"),
        );
        let role = Digest::of(session.role.as_str()).as_str()[..16].to_owned();
        if !is_misplaced(job, self.config()) {
            job.assumed.entry(profile.clone()).or_insert_with(|| role.clone());
        }
        (job.assumed.get(&profile) == Some(&role)).then_some(session)
    }

    fn role_session(&self, job: &Job, request: &CredentialsRequest) -> Option<Session> {
        let (root, binding) = self.role_binding_of(job)?;
        let workspace = job.name_in_rules();
        let tags = [
            ("tfleet:repository", root.repository.as_str()),
            ("tfleet:workspace", workspace.as_str()),
            ("tfleet:operation", job.spec.kind.operation().as_str()),
        ];
        Some(Session {
            role: binding
                .access(job.credentials_operation())
                .grant(request.profile.as_ref())?
                .role
                .clone(),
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
