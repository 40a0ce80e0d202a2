//! Reconciles a Workspace.

use std::time::Duration;

use kube::ResourceExt;
use kube::api::ListParams;
use tfleet_api_types::{
    Approval, DeclarationStatus, DeclarationView, Definition, Retraction, RootDefinition,
    TemplateDefinition, WorkspaceDeclaration,
};
use tfleet_client::unless_missing;
use tfleet_types::{Inputs, PlanOptions, Problem, WorkspaceName};

use super::sources::source;
use super::template_version::chosen_version;
use crate::context::ask;
use crate::kinds::{
    ApprovalMode, Common, PendingPlan, Policy, TemplateSource, Workspace, WorkspaceParameters,
};
use crate::managed::{Managed, Outcome, Pass, Reference, all_parsed, parsed};
use crate::values::{Resolved, Secrets, resolve};
use crate::{Result, values};

impl Managed for Workspace {
    fn common(&self) -> &Common {
        &self.spec.common
    }

    fn references(&self) -> Vec<Reference<'_>> {
        let wanted = &self.spec.for_provider;
        let template = wanted.source.iter().flat_map(|it| &it.template).flat_map(|it| {
            let version = it.version_ref.iter().map(|it| Reference::TemplateVersion(&it.name));
            version.chain([Reference::Template(&it.name)])
        });
        let secret =
            self.spec.write_connection_secret_to_ref.iter().map(|it| Reference::Secret(&it.name));
        let values =
            values::references(&wanted.variables).chain(values::references(&wanted.backend_config));
        values.chain(template).chain(secret).collect()
    }

    async fn converge(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        let (name, wanted) = (&pass.name()?, &pass.resource.spec.for_provider);
        let current = pass.declaration(name).await?;
        // Turn drift correction off first, because every later step may fail.
        if pass.holds(&current) && !pass.may_correct() {
            pass.stop_correcting(name).await?;
        }
        if pass.is_still_running(&current, pass.seen.job.as_deref()) {
            return Ok(pass.report(&current, &Secrets::among([])));
        }
        pass.confirm().await?;
        let variables = resolve(pass.namespace, &wanted.variables).await?;
        let backend = resolve(pass.namespace, &wanted.backend_config).await?;
        let secrets = &Secrets::among(variables.iter().chain(&backend));

        if pass.may_declare(name, &current).await? {
            let declaration = WorkspaceDeclaration {
                manager: pass.manager.clone(),
                if_version: Some(current.version),
                definition: pass.definition(&variables, &backend).await?,
                revision: wanted.revision.clone().unwrap_or_default(),
                approval: approval(wanted)?,
            };
            let view = pass.fleet.declare_workspace(name, &declaration).await?;
            pass.is_managing = true;
            let outcome = pass.report(&view, secrets);
            pass.reconcile_drift(name, secrets).await?;
            if !matches!(outcome, Outcome::Done) {
                return Ok(outcome);
            }
        } else {
            (pass.seen.phase, pass.seen.pending_plan) = (Some("Observed".into()), None);
            pass.reconcile_drift(name, secrets).await?;
        }
        pass.publish_outputs(name, secrets).await.map(|()| Outcome::Done)
    }

    async fn delete(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        let (name, wanted) = (&pass.name()?, &pass.resource.spec.for_provider);
        let current = pass.declaration(name).await?;
        if !pass.holds(&current) {
            return Ok(Outcome::Done);
        }
        if !current.destroying {
            if let Some(user) = pass.find_output_consumer().await? {
                pass.poll_at(Duration::from_secs(15));
                return Ok(Outcome::Pending(format!("Workspace `{user}` uses its outputs")));
            }
            pass.stop_correcting(name).await?;
        }
        let retraction = Retraction {
            manager: pass.manager.clone(),
            destroy: true,
            approval: approval(wanted)?,
        };
        let view = pass.fleet.retract_workspace(name, &retraction).await?;
        if view.status == DeclarationStatus::Removed {
            return pass.fleet.set_drift(name, None).await.map(|_| Outcome::Done);
        }
        if !view.destroying || view.status == DeclarationStatus::Applied {
            pass.poll_at(Duration::ZERO);
            return Ok(Outcome::Pending("waiting for its last job to end".into()));
        }
        // The resource's Secrets may already be deleted, so a destroy must work without them.
        let values = tokio::try_join!(
            resolve(pass.namespace, &wanted.variables),
            resolve(pass.namespace, &wanted.backend_config)
        );
        let secrets = values.map_or(Secrets::Unknown, |(a, b)| Secrets::among(a.iter().chain(&b)));
        Ok(pass.report(&view, &secrets))
    }

    async fn release(pass: &mut Pass<'_, Self>) -> Result<()> {
        let name = &pass.name()?;
        if pass.holds(&pass.fleet.workspace_declaration(name).await?) {
            pass.fleet.set_drift(name, None).await?;
            let retraction = Retraction {
                manager: pass.manager.clone(),
                destroy: false,
                approval: Approval::Automatic,
            };
            pass.fleet.retract_workspace(name, &retraction).await?;
        }
        Ok(())
    }

    async fn pause(pass: &mut Pass<'_, Self>) -> Result<()> {
        pass.stop_correcting(&pass.name()?).await
    }
}

fn approval(wanted: &WorkspaceParameters) -> Result<Approval> {
    Ok(match wanted.approval {
        Some(ApprovalMode::Manual) => Approval::Plan(
            wanted.approve_plan.as_deref().filter(|it| !it.is_empty()).map(parsed).transpose()?,
        ),
        Some(ApprovalMode::Automatic) | None => Approval::Automatic,
    })
}

impl Pass<'_, Workspace> {
    /// Fetches the declaration, and fails if the server does not know a workspace that we manage.
    /// With another team's token or another server's URL, everything would be created again.
    async fn declaration(&self, name: &WorkspaceName) -> Result<DeclarationView> {
        let current = self.fleet.workspace_declaration(name).await?;
        if self.is_managing && current.version == 0 {
            return Err(Problem::conflict(format!(
                "the ProviderConfig's server and team have no record of workspace `{name}`"
            ))
            .hint("put the ProviderConfig's URL and token back, or orphan this resource"));
        }
        Ok(current)
    }

    async fn may_declare(&self, name: &WorkspaceName, current: &DeclarationView) -> Result<bool> {
        if self.may(Policy::Create) && self.may(Policy::Update) {
            return Ok(true);
        }
        let workspace = unless_missing(self.fleet.workspace(name).await)?;
        let is_being_made = self.holds(current)
            && current.status != DeclarationStatus::Applied
            && self.may(Policy::Create)
            && self.seen.outputs_stamp.is_none();
        self.may_write(
            workspace.is_some_and(|it| !it.deleted && it.generation > 0) && !is_being_made,
        )
    }

    async fn definition(&self, variables: &[Resolved], backend: &[Resolved]) -> Result<Definition> {
        let wanted = &self.resource.spec.for_provider;
        let from = wanted.source.as_ref();
        if let Some(template) = from.and_then(|from| from.template.as_ref()) {
            let TemplateSource { name, version, version_ref, .. } = template;
            let version =
                chosen_version(self.namespace, name, *version, version_ref.as_ref()).await?;
            return of_template(template, version, wanted, variables).map(Definition::Template);
        }
        let (git, inline) =
            (from.and_then(|it| it.git.as_ref()), from.and_then(|it| it.inline.as_ref()));
        Ok(Definition::Root(Box::new(RootDefinition {
            source: source(&self.fleet, git, inline).await?,
            cli_workspace: wanted.cli_workspace.as_deref().map(parsed).transpose()?,
            options: PlanOptions {
                engine: wanted.engine.map(Into::into),
                var_files: all_parsed(&wanted.var_files)?,
                ..PlanOptions::default()
            },
            inputs: Inputs {
                variables: variables.iter().map(Resolved::variable).collect(),
                backend_config: backend.iter().map(Resolved::backend_setting).collect(),
                sensitive: values::sensitive(variables.iter().chain(backend)),
                ..Inputs::default()
            },
            tags: wanted.tags.clone(),
        })))
    }

    fn report(&mut self, view: &DeclarationView, secrets: &Secrets) -> Outcome {
        let seen = &mut self.seen;
        seen.phase = Some(match view.status {
            DeclarationStatus::Running if view.destroying => "Destroying".into(),
            status => format!("{status:?}"),
        });
        (seen.version, seen.template_version) = (Some(view.version), view.template_version);
        seen.job = view.job.as_ref().map(ToString::to_string);
        seen.retry_at = view.retry_at.map(|at| at.to_string());
        seen.pending_plan = seen
            .job
            .clone()
            .zip(view.changes)
            .map(|(job, changes)| PendingPlan { job, summary: changes.to_string() });
        self.outcome_of(view, secrets)
    }

    /// Finds a Workspace that uses this one's outputs, and so must be destroyed first.
    async fn find_output_consumer(&self) -> Result<Option<String>> {
        let name = self.resource.name_any();
        let uses_it = |other: &&Workspace| {
            other.name_any() != name
                && other.status.as_ref().is_some_and(|status| status.managed_name.is_some())
                && other.references().contains(&Reference::Workspace(&name))
        };
        let mut params = ListParams::default().limit(50);
        loop {
            let page = ask(self.namespace.api::<Workspace>().list(&params)).await?;
            let user = page.iter().find(uses_it).map(ResourceExt::name_any);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if user.is_some() || params.continue_token.is_none() {
                return Ok(user);
            }
        }
    }
}

fn of_template(
    TemplateSource { name, preset, .. }: &TemplateSource,
    version: Option<u32>,
    wanted: &WorkspaceParameters,
    variables: &[Resolved],
) -> Result<TemplateDefinition> {
    let of_a_root = [
        ("varFiles", !wanted.var_files.is_empty()),
        ("backendConfig", !wanted.backend_config.is_empty()),
        ("engine", wanted.engine.is_some()),
        ("cliWorkspace", wanted.cli_workspace.is_some()),
        ("tags", !wanted.tags.is_empty()),
    ];
    if let Some((field, _)) = of_a_root.into_iter().find(|(_, is_set)| *is_set) {
        return Err(Problem::invalid(format!(
            "a workspace that is made from a template takes no `{field}`"
        )));
    }
    if let Some(secret) = variables.iter().find(|variable| variable.is_secret) {
        return Err(Problem::invalid(format!(
            "parameter `{}` is secret, and the whole team sees parameters",
            secret.name
        ))
        .hint("give it to the Template as a variable"));
    }
    let parameters = variables.iter().map(|it| (it.name.clone(), it.text.clone())).collect();
    Ok(TemplateDefinition { name: parsed(name)?, version, preset: preset.clone(), parameters })
}
