//! A new version of a template, and the values that it is pushed with.

use std::collections::BTreeSet;

use tfleet_api_types::{JobRequest, PushRequest, Pushed};
use tfleet_config::Config;
use tfleet_control::feature::Tx;
use tfleet_control::{Control, ExtraWrites, NewJob, Result};
use tfleet_decisions::Authority;
use tfleet_types::{
    Binding, Job, JobKind, Operation, Principal, Problem, Role, Source, TeamName, TemplateName,
    TemplateRun, Transition, VariableInput, limits,
};

use crate::catalog;
use crate::catalog::template_of;
use crate::draft::{KEY_SENDER, earlier_job};
use crate::lifecycle::RECHECK_AFTER;
use crate::settle::settled_template;
use crate::template::{Import, Template, TemplateRef, Version};

/// The context that a version's encrypted values are bound to. Stored data depends on this format.
fn place(TemplateRef { team, name }: &TemplateRef, number: u32) -> String {
    format!("template#{team}#{name}#{number}")
}

pub(crate) async fn reseal_all(control: &Control) -> Result<()> {
    let (db, all) = (control.db(), |partition| tfleet_ports::Query::new(partition, usize::MAX));
    for team in control.identity().teams().await? {
        for template in db.list::<Template>(&all(crate::records::templates(&team))).await? {
            for version in db.list::<Version>(&all(crate::records::versions(&template.at))).await? {
                let Some(sealed) = &version.variables else { continue };
                let Some(again) =
                    control.vault().reseal(sealed, &place(&template.at, version.number)).await?
                else {
                    continue;
                };
                let replace = |stored: &mut Option<Version>| {
                    stored.iter_mut().for_each(|it| it.variables = Some(again.clone()));
                    Ok(())
                };
                db.edit(&(template.at.clone(), version.number), replace).await?;
            }
        }
    }
    Ok(())
}

pub(crate) async fn variables_of(
    control: &Control,
    version: &Version,
) -> Result<Vec<VariableInput>> {
    let Some(sealed) = &version.variables else { return Ok(Vec::new()) };
    let json = control.vault().open_seal(sealed, &place(&version.template, version.number)).await?;
    let json = json.ok_or_else(|| {
        version.refuse("has values that cannot be decrypted").hint(
            "put back the `variables-key` that they were stored with, or push with --fresh-variables",
        )
    })?;
    Ok(serde_json::from_str(json.expose())?)
}

fn check(request: &PushRequest) -> Result<(), Problem> {
    limits::check("the version's message", request.message.len() as u64, limits::REASON_BYTES)?;
    if request.variables.iter().any(|input| matches!(input, VariableInput::File { .. })) {
        return Err(Problem::invalid("a template's values are given by name, and not in files"));
    }
    match &request.source {
        Source::Upload { .. } => Ok(()),
        Source::Git(git) if git.base.is_none() => Ok(()),
        _ => Err(Problem::invalid("a template's source is an upload, or a commit in git")),
    }
}

/// Roles come from a repository's rules, so a version is bound to a repository only if it comes
/// from a ref that the repository may apply.
fn binding_of(source: &Source, team: &TeamName, config: &Config) -> Option<Binding> {
    let Source::Git(git) = source else { return None };
    let repository = config.repositories.iter().find(|repository| {
        repository.team == *team
            && repository.url.identity() == git.url.identity()
            && git.reference.as_ref().is_some_and(|name| repository.may_apply(name))
    })?;
    Some(Binding { repository: repository.name.clone(), dir: git.dir.clone() })
}

/// Returns the active version's values for declared variables that `request` omits, and the names
/// of the sensitive ones among them.
async fn inherited(
    control: &Control,
    template: &Template,
    request: &PushRequest,
) -> Result<(Vec<VariableInput>, BTreeSet<String>)> {
    let Some(active) = template.active.filter(|_| !request.fresh_variables) else {
        return Ok(Default::default());
    };
    let active = catalog::version(control, &template.at, active).await?;
    let declared = catalog::blueprint(control, &active).await?.variables;
    let mut values = variables_of(control, &active).await?;
    values.retain(|old| {
        declared.iter().any(|it| it.name == old.name())
            && !request.variables.iter().any(|new| new.name() == old.name())
    });
    let mut sensitive = active.record.sensitive;
    sensitive.retain(|name| values.iter().any(|it| it.name() == name));
    Ok((values, sensitive))
}

/// Records a new version with its import job. It is promoted if the import succeeds, unless the
/// request sets `no_promote`.
pub async fn push(
    control: &Control,
    principal: &Principal,
    name: &TemplateName,
    request: &PushRequest,
    idempotency_key: Option<&str>,
) -> Result<Pushed> {
    principal.require(Role::Admin, "push a template")?;
    check(request)?;
    let at = template_of(principal, name);
    let once = || async {
        match earlier_job(control, &at.team, idempotency_key).await? {
            Some(job) => Ok(job),
            None => record(control, principal, &at, request, idempotency_key, &|_, _| Ok(())).await,
        }
    };
    let job = control.db().retrying(once).await?;
    let run = job.spec.kind.template().filter(|run| {
        run.template == *name && job.spec.kind.operation() == Operation::ImportTemplate
    });
    let run = run.ok_or_else(|| {
        Problem::conflict(format!("the idempotency key belongs to another request: {}", job.id))
    })?;
    let template = catalog::template(control, &at).await?;
    let version = catalog::version(control, &at, run.version).await?.view(&template);
    Ok(Pushed { version, job: control.jobs().summary(job).await? })
}

/// Like [`push`], but commits `extra_writes` in the same transaction, and does not retry if it
/// loses a race.
pub async fn push_with(
    control: &Control,
    principal: &Principal,
    name: &TemplateName,
    request: &PushRequest,
    extra_writes: ExtraWrites<'_>,
) -> Result<()> {
    principal.require(Role::Admin, "push a template")?;
    check(request)?;
    let at = template_of(principal, name);
    record(control, principal, &at, request, None, extra_writes).await.map(drop)
}

async fn record(
    control: &Control,
    principal: &Principal,
    at: &TemplateRef,
    request: &PushRequest,

    idempotency_key: Option<&str>,
    extra_writes: ExtraWrites<'_>,
) -> Result<Job> {
    let (before, now) = (settled_template(control, at).await?, control.now());
    let mut template = before.as_deref().cloned().unwrap_or_else(|| Template::new(at.clone(), now));
    limits::check_count(
        "unfinished imports",
        template.importing.len() + 1,
        limits::PENDING_IMPORTS,
    )?;
    template.versions += 1;
    template.importing.push(template.versions);
    template.mark_due_by(now + RECHECK_AFTER);

    let (inherited, mut sensitive) = inherited(control, &template, request).await?;
    let names = request.variables.iter().map(|it| it.name().to_owned());
    sensitive.extend(names.filter(|name| request.sensitive.contains(name)));
    let (values, mut variables) = ([&inherited[..], &request.variables].concat(), None);
    if !values.is_empty() {
        let json = serde_json::to_string(&values)?;
        limits::check(
            "the template's values",
            json.len() as u64,
            limits::TEMPLATE_VARIABLES_BYTES,
        )?;
        variables = Some(control.vault().seal(&json.into(), &place(at, template.versions)).await?);
    }
    limits::check_json("the template's tags", &request.tags, limits::REASON_BYTES)?;
    let version = Version {
        template: at.clone(),
        number: template.versions,
        message: request.message.clone(),
        actor: principal.name.clone(),
        created_at: now,
        source: request.source.clone(),
        binding: binding_of(&request.source, &at.team, control.config()),
        tags: request.tags.clone(),
        variables,
        sensitive,
        job: control.new_job_id(),
        wants_promotion: !request.no_promote,
        import: Import::Running,
        archived: false,
    };
    let mut tx = Tx::default();
    tx.change(before.as_ref(), Some(&template))?;
    tx.create(&version)?;
    extra_writes(Some(&version.job), &mut tx)?;

    let mut job = JobRequest::new(Operation::ImportTemplate, version.source);
    job.workspace = Some(at.name.workspace());
    job.options.engine = request.engine;
    job.tags = version.tags.into_iter().chain(request.import_tags.clone()).collect();
    let run = TemplateRun {
        template: at.name.clone(),
        version: version.number,
        transition: Transition::Start,
        subject: None,
        build: None,
        prebuild: None,
        values: Vec::new(),
        pins: None,
        inherited: inherited.iter().map(|input| input.name().to_owned()).collect(),
        sensitive: version.sensitive,
        binding: version.binding,
    };
    let kind = JobKind::ImportTemplate(run.into());
    let job = NewJob::new(version.job, Authority::User(principal), kind, job);
    control
        .jobs()
        .submit(NewJob { extra_writes: Some(tx), ..job.with_key(KEY_SENDER, idempotency_key)? })
        .await
}
