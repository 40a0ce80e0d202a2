//! Reconciles a TemplateVersion.

use kube::ResourceExt;
use tfleet_api_types::{ArchiveRequest, PushRequest, VersionStatus};
use tfleet_types::{Problem, Tags};

use super::sources::source;
use crate::context::{Namespace, now};
use crate::kinds::{Common, Engine, NameRef, TemplateFiles, TemplateVersion};
use crate::managed::{Managed, Outcome, Pass, WAITING, parsed};
use crate::status::{Reason, format_problem};
use crate::values::{Resolved, resolve};
use crate::{Result, values};

impl Managed for TemplateVersion {
    fn common(&self) -> &Common {
        &self.spec.common
    }

    async fn converge(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        let wanted = &pass.resource.spec.for_provider;
        let name = &parsed(&wanted.template)?;
        let version = match pass.seen.version {
            Some(number) => pass.fleet.version(name, number).await?,
            None => {
                pass.may_write(false)?;
                let variables = resolve(pass.namespace, &wanted.variables).await?;
                let request =
                    push_request(pass, &wanted.source, &variables, wanted.engine, &wanted.tags)
                        .await?;
                // With the uid as its key, a second replica or a restart makes no second version.
                let key = pass.resource.uid().unwrap_or_default();
                pass.fleet.push_template_once(name, &request, &key).await?.version
            }
        };
        (pass.seen.version, pass.seen.job) = (Some(version.version), Some(version.job.to_string()));
        pass.is_managing = true;
        Ok(match (version.status, &version.error) {
            (VersionStatus::Importing, _) => {
                pass.poll_at(now().since(version.created_at));
                Outcome::Pending(format!("waiting for {}", version.job))
            }
            (_, Some(error)) => {
                Outcome::Failed(format!("{} failed: {}", version.job, format_problem(error)))
            }
            (VersionStatus::Archived, _) => Outcome::Failed("it was archived on the server".into()),
            _ => Outcome::Done,
        })
    }

    /// Archives the version, unless it is the active one. Its workspaces keep using it.
    async fn delete(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        let (Ok(name), version @ Some(_)) =
            (parsed(&pass.resource.spec.for_provider.template), pass.seen.version)
        else {
            return Ok(Outcome::Done);
        };
        if pass.fleet.template(&name).await?.active_version != version {
            pass.fleet.archive(&name, &ArchiveRequest { version, undo: false }).await?;
        }
        Ok(Outcome::Done)
    }
}

/// A version that does not become active.
pub(super) async fn push_request(
    pass: &Pass<'_, impl Managed>,
    files: &TemplateFiles,
    variables: &[Resolved],
    engine: Option<Engine>,
    tags: &Tags,
) -> Result<PushRequest> {
    Ok(PushRequest {
        source: source(&pass.fleet, files.git.as_ref(), files.inline.as_ref()).await?,
        message: format!("Declared by {}", pass.manager),
        variables: variables.iter().map(Resolved::variable).collect(),
        sensitive: values::sensitive(variables),
        fresh_variables: true,
        tags: tags.clone(),
        import_tags: Tags::new(),
        engine: engine.map(Into::into),
        no_promote: true,
    })
}

/// The version of `template` that a spec gives by its number or by a TemplateVersion.
pub(super) async fn chosen_version(
    namespace: &Namespace,
    template: &str,
    number: Option<u32>,
    reference: Option<&NameRef>,
) -> Result<Option<u32>> {
    let Some(NameRef { name }) = reference else { return Ok(number) };
    if number.is_some() {
        return Err(Problem::invalid("give a version's number or a TemplateVersion, not both"));
    }
    let version = namespace.get::<TemplateVersion>(name).await?;
    if version.spec.for_provider.template != template {
        return Err(Problem::invalid(format!(
            "TemplateVersion `{name}` is not of template `{template}`"
        )));
    }
    let ready = version.status.filter(|it| it.has(Reason::Available, version.metadata.generation));
    let waiting =
        || Problem::new(WAITING, format!("waiting for TemplateVersion `{name}` to be ready"));
    ready.and_then(|it| it.at_provider?.version).map(Some).ok_or_else(waiting)
}
