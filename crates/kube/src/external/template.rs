//! Reconciles a Template.

use tfleet_api_types::{
    Approval, ArchiveRequest, Retraction, TemplateAccess, TemplateDeclaration, TemplateView,
};
use tfleet_client::unless_missing;
use tfleet_types::{Problem, TemplateName};

use super::template_version::{chosen_version, push_request};
use crate::kinds::{Access, Common, Template};
use crate::managed::{Managed, Outcome, Pass, Reference, all_parsed};
use crate::values::{Secrets, resolve};
use crate::{Result, values};

impl Managed for Template {
    fn common(&self) -> &Common {
        &self.spec.common
    }

    fn references(&self) -> Vec<Reference<'_>> {
        let wanted = &self.spec.for_provider;
        let version =
            wanted.active_version_ref.iter().map(|it| Reference::TemplateVersion(&it.name));
        values::references(&wanted.variables).chain(version).collect()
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
        if !pass
            .may_write(template.is_some_and(|it| it.active_version.is_some() && !it.archived))?
        {
            return Ok(Outcome::Done);
        }

        let active = chosen_version(
            pass.namespace,
            name.as_str(),
            wanted.active_version,
            wanted.active_version_ref.as_ref(),
        )
        .await?;
        let outcome = match &wanted.source {
            Some(files) => {
                let variables = resolve(pass.namespace, &wanted.variables).await?;
                let mut definition =
                    push_request(pass, files, &variables, wanted.engine, &wanted.tags).await?;
                definition.no_promote = active.is_some();
                let declaration = TemplateDeclaration {
                    manager: pass.manager.clone(),
                    if_version: Some(current.version),
                    revision: wanted.revision.clone().unwrap_or_default(),
                    sensitive: std::mem::take(&mut definition.sensitive),
                    definition,
                };
                let view = pass.fleet.declare_template(name, &declaration).await?;
                (pass.seen.version, pass.seen.job) =
                    (view.template_version, view.job.as_ref().map(ToString::to_string));
                pass.outcome_of(&view, &Secrets::among(&variables))
            }
            None if active.is_some() => {
                pass.manager.check_is(current.manager.as_ref(), &format!("template `{name}`"))?;
                Outcome::Done
            }
            None => {
                return Err(Problem::invalid(
                    "it needs a `source`, an `activeVersion` or an `activeVersionRef`",
                ));
            }
        };
        let mut template = pass.fleet.template(name).await?;
        pass.is_managing = true;
        pass.restrict(&template).await?;
        if template.archived {
            pass.fleet.archive(name, &ArchiveRequest { version: None, undo: true }).await?;
        }
        let is_importing =
            |it| matches!(outcome, Outcome::Pending(_)) && pass.seen.version == Some(it);
        if let Some(version) =
            active.filter(|&it| template.active_version != Some(it) && !is_importing(it))
        {
            template = pass.fleet.promote(name, version).await?;
        }
        pass.seen.active_version = template.active_version;
        Ok(outcome)
    }

    /// Only archives the template, because existing workspaces still use it.
    async fn delete(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        let name = &pass.name()?;
        let current = pass.fleet.template_declaration(name).await?;
        let has_no_source = pass.resource.spec.for_provider.source.is_none();
        if pass.holds(&current) || pass.is_managing && has_no_source && current.manager.is_none() {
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
    /// Without `access`, only a restriction that this resource set is lifted.
    async fn restrict(&mut self, template: &TemplateView) -> Result<()> {
        let access = |Access { users, groups }: &Access| {
            Ok::<_, Problem>(TemplateAccess {
                users: all_parsed(users)?,
                groups: all_parsed(groups)?,
            })
        };
        let wanted = self.resource.spec.for_provider.access.as_ref().map(access).transpose()?;
        if wanted != template.access && (wanted.is_some() || self.seen.restricted) {
            self.fleet.set_access(&template.name, wanted.as_ref()).await?;
        }
        self.seen.restricted = wanted.is_some();
        Ok(())
    }

    async fn retract(&self, name: &TemplateName) -> Result<()> {
        let retraction = Retraction {
            manager: self.manager.clone(),
            destroy: false,
            approval: Approval::Automatic,
        };
        self.fleet.retract_template(name, &retraction).await.map(drop)
    }
}
