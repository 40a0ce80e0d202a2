//! The environment through which a job's engine gets its credentials. It is built again with the apply
//! permit, which may bring other secrets, roles and tokens.

mod clouds;
mod credential_cache;
mod endpoint;
mod identity;
mod roles;
mod settings;
mod vault;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use tfleet_api_types::{Assignment, ResolvedVariables};
use tfleet_client::Client;
use tfleet_log::Log;
use tfleet_types::{Access, JobKind, Result, VariableKind};

pub(crate) use self::endpoint::ask_for;
use self::identity::Identity;
use self::roles::RoleServer;

pub(crate) type Environment = BTreeMap<OsString, OsString>;

/// All that stays the same throughout a job.
pub(crate) struct CredentialSource<'a> {
    pub(crate) assignment: &'a Assignment,
    pub(crate) client: Client,
    pub(crate) log: Log,
    pub(crate) base: Environment,
    pub(crate) scratch: PathBuf,
    /// This program's command line.
    pub(crate) agent: &'a [String],
}

/// Serves and renews credentials until it is dropped.
pub(crate) struct Credentials {
    /// For git and for hooks that run before init, which need none of the team's variables.
    pub(crate) for_tools: Environment,
    pub(crate) for_engine: Environment,
    /// The job has identity tokens, which are a plan's until it has its permit.
    pub(crate) has_tokens: bool,
    pub(crate) roles: Option<std::sync::Arc<RoleServer>>,
    identity: Identity,
}

impl Credentials {
    pub(crate) fn stop_renewing(&mut self) {
        self.identity.tasks.abort_all();
    }
}

impl CredentialSource<'_> {
    pub(crate) async fn start(
        &self,
        access: Option<Access>,
        variable_sets: &ResolvedVariables,
        is_permitted: bool,
    ) -> Result<Credentials> {
        let Self { assignment, client, log, scratch, .. } = self;
        variable_sets.variables.iter().filter(|it| it.secret).for_each(|it| log.hide(&it.value));
        let (mut for_tools, mut for_engine) = (self.base.clone(), self.base.clone());
        // The server's config overrides the team's variables.
        let variables = variable_sets.variables.iter().filter(|it| {
            it.id.kind == VariableKind::Env && !assignment.environment.set.contains_key(&it.id.name)
        });
        for_engine
            .extend(variables.map(|it| (it.id.name.as_str().into(), it.value.expose().into())));

        let mut identity =
            Identity::new(assignment, client.clone(), log.clone(), scratch.join("identity"));
        // A command without a server runs with its user's own credentials.
        if !assignment.is_one_shot && !matches!(assignment.kind, JobKind::Discover(_)) {
            clouds::set_up(&mut identity, &mut for_engine, is_permitted).await?;
        }
        let mut roles = None;
        if let Some(access) = access {
            let web_identity = match access.by_web_identity && !access.is_empty() {
                true => Some(identity.aws_source("roles", clouds::AWS_AUDIENCE).await?),
                false => None,
            };
            let server = RoleServer::start(access, client, log).await?;
            for environment in [&mut for_tools, &mut for_engine] {
                server.direct(environment, web_identity.as_deref(), scratch, self.agent)?;
            }
            roles = Some(server.into());
        }
        Ok(Credentials { for_tools, for_engine, has_tokens: identity.is_in_use(), roles, identity })
    }
}

/// Makes in `environment` the changes that lead from `old` to `new`.
pub(crate) fn update(environment: &mut Environment, old: &Environment, new: &Environment) {
    environment.retain(|name, _| new.contains_key(name) || !old.contains_key(name));
    environment
        .extend(new.clone().into_iter().filter(|(name, value)| old.get(name) != Some(value)));
}
