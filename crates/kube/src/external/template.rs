//! Reconciles a Template.

use tfleet_api_types::{Approval, ArchiveRequest, PushRequest, Retraction, TemplateDeclaration};
use tfleet_client::unless_missing;
use tfleet_types::TemplateName;

use super::sources::source;
use crate::kinds::{Common, Template};
use crate::managed::{Managed, Outcome, Pass, Reference};
use crate::values::{Resolved, Secrets, resolve};
use crate::{Result, values};

impl Managed for Template {
    fn common(&self) -> &Common {
        &self.spec.common
    }

    fn references(&self) -> Vec<Reference<'_>> {
        values::references(&self.spec.for_provider.variables).collect()
    }

    async fn converge(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        let (name, wanted) = (&pass.name()?, &pass.resource.spec.for_provider);
        let current = pass.fleet.template_declaration(name).await?;
        if pass.is_still_running(&current, pass.seen.job.as_deref()) {
            return Ok(pass.outcome_of(&current, &Secrets::among([])));
        }
        pass.confirm().await?;
        let template = unless_missing(pass.fleet.template(name).await)?;
        pass.seen.active_version = template.as_ref().and_then(|it| it.active_version);
        if !pass.may_write(
            template.as_ref().is_some_and(|it| it.active_version.is_some() && !it.archived),
        )? {
            return Ok(Outcome::Done);
        }

        let (variables, files) =
            (resolve(pass.namespace, &wanted.variables).await?, wanted.source.as_ref());
        let (git, inline) =
            (files.and_then(|it| it.git.as_ref()), files.and_then(|it| it.inline.as_ref()));
        let declaration = TemplateDeclaration {
            manager: pass.manager.clone(),
            if_version: Some(current.version),
            revision: wanted.revision.clone().unwrap_or_default(),
            sensitive: values::sensitive(&variables),
            definition: PushRequest {
                source: source(&pass.fleet, git, inline).await?,
                message: format!("Declared by {}", pass.manager),
                variables: variables.iter().map(Resolved::variable).collect(),
                fresh_variables: true,
                tags: wanted.tags.clone(),
                import_tags: Default::default(),
                engine: wanted.engine.map(Into::into),
                no_promote: false,
            },
        };
        let view = pass.fleet.declare_template(name, &declaration).await?;
        pass.is_managing = true;
        (pass.seen.version, pass.seen.job) =
            (view.template_version, view.job.as_ref().map(ToString::to_string));
        let template = match template.is_some_and(|it| it.archived) {
            true => pass.fleet.archive(name, &ArchiveRequest { version: None, undo: true }).await?,
            false => pass.fleet.template(name).await?,
        };
        pass.seen.active_version = template.active_version;
        Ok(pass.outcome_of(&view, &Secrets::among(&variables)))
    }

    /// Only archives the template, because existing workspaces still use it.
    async fn delete(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        let name = &pass.name()?;
        if pass.holds(&pass.fleet.template_declaration(name).await?) {
            pass.fleet.archive(name, &ArchiveRequest::default()).await?;
            pass.retract(name).await?;
        }
        Ok(Outcome::Done)
    }

    async fn release(pass: &mut Pass<'_, Self>) -> Result<()> {
        let name = &pass.name()?;
        if pass.holds(&pass.fleet.template_declaration(name).await?) {
            pass.retract(name).await?;
        }
        Ok(())
    }
}

impl Pass<'_, Template> {
    async fn retract(&self, name: &TemplateName) -> Result<()> {
        let retraction = Retraction {
            manager: self.manager.clone(),
            destroy: false,
            approval: Approval::Automatic,
        };
        self.fleet.retract_template(name, &retraction).await.map(drop)
    }
}
