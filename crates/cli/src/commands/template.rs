//! `template` and its subcommands.

use std::path::Path;
use std::process::ExitCode;
use tfleet_api_types::TemplateAccess;

use serde::Serialize;
use tfleet_api_types::{
    ArchiveRequest, JobView, PushRequest, TemplateView, VersionStatus, VersionView,
};
use tfleet_client::Client;
use tfleet_hcl::{Module, automatic_values, likely_engine, read_values_file, values_in};
use tfleet_parameters::{Scope, add_tags};
use tfleet_sources::LocalRoot;
use tfleet_types::{Inputs, Problem, Source, Tags, VariableInput};

use super::run::{Session, check_detach, conclude_with};
use super::{Outcome, note_if_more};
use crate::args::{PushArgs, TemplateCommand};
use crate::failure::Failure;
use crate::request::{assignment, upload_root};
use crate::ui;
use crate::ui::{Output, or_dash};

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    template: TemplateView,
    version: VersionView,
}

pub(super) async fn run(command: TemplateCommand, client: &Client, output: Output) -> Outcome {
    match command {
        TemplateCommand::Push(args) => return push(&args, client, output).await,
        TemplateCommand::List { name: None, .. } => {
            let row = |it: &TemplateView| {
                let status = if it.archived { "archived" } else { "open" };
                [
                    it.name.to_string(),
                    or_dash(it.active_version),
                    it.versions.to_string(),
                    status.into(),
                ]
            };
            let header = ["TEMPLATE", "ACTIVE", "VERSIONS", "STATUS"];
            output.result(&client.templates().await?, |all| {
                ui::table(header, all.iter().map(row), "No templates.")
            })?;
        }
        TemplateCommand::List { name: Some(name), count } => {
            let row = |it: &VersionView| {
                let (status, pushed) = (it.status.as_str().into(), it.created_at.to_string());
                [it.version.to_string(), status, pushed, it.actor.clone(), it.message.clone()]
            };
            let page = client.versions(&name, count.most()).await?;
            let header = ["VERSION", "STATUS", "PUSHED", "BY", "MESSAGE"];
            output.result(&page.items, |all| ui::table(header, all.iter().map(row), ""))?;
            note_if_more(page.next.as_ref());
        }
        TemplateCommand::Show { name, version } => {
            let template = client.template(&name).await?;
            let number = version.or(template.active_version).unwrap_or(template.versions);
            let shown = Shown { template, version: client.version(&name, number).await? };
            output
                .result(&shown, |shown| ui::describe_template(&shown.template, &shown.version))?;
        }
        TemplateCommand::Promote { name, version } => {
            let done = format!(
                "Version {version} of {name} is active; `tfleet workspace update` moves a workspace to it.\n"
            );
            output.result(&client.promote(&name, version).await?, |_| done)?;
        }
        TemplateCommand::Access { name, user, group, everyone, admins_only } => {
            let access = TemplateAccess {
                users: user.into_iter().collect(),
                groups: group.into_iter().collect(),
            };
            let template = match everyone || admins_only || access != TemplateAccess::default() {
                true => client.set_access(&name, Some(&access).filter(|_| !everyone)).await?,
                false => client.template(&name).await?,
            };
            output
                .result(&template, |it| format!("Template {name} is for {}.\n", it.audience()))?;
        }
        TemplateCommand::Archive { name, version, undo } => {
            let what = version
                .map_or_else(|| format!("Template {name}"), |it| format!("Version {it} of {name}"));
            let done = format!("{what} is {}.\n", if undo { "back" } else { "archived" });
            output
                .result(&client.archive(&name, &ArchiveRequest { version, undo }).await?, |_| {
                    done
                })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn push(args: &PushArgs, client: &Client, output: Output) -> Outcome {
    #[derive(Serialize)]
    struct Document<'a> {
        #[serde(flatten)]
        job: &'a JobView,
        version: &'a VersionView,
    }
    check_detach(args.detach)?;
    let (name, title) = (&args.name, format!("could not push {}", args.dir.display()));
    let request = request(args, client).await.map_err(|failure| failure.titled(&title))?;
    let mut session = Session::new(client, args.detach, output)?;
    let pushed =
        client.push_template(name, &request).await.map_err(|it| Failure::from(it).titled(title))?;
    let job = session.follow(Ok(pushed.job)).await?;
    let version = client.version(name, pushed.version.version).await?;
    if let Some(problem) = version.error.clone().filter(|_| job.error.is_none()) {
        return Err(problem.into());
    }
    let next = match version.status {
        VersionStatus::Active => format!("tfleet workspace create NAME --template {name}"),
        _ => format!("tfleet template promote {name} {}", version.version),
    };
    let described = ui::describe_template(&client.template(name).await?, &version);
    conclude_with(
        &job,
        &Document { job: &job, version: &version },
        format!("\n{described}\nNext: {next}\n"),
        output,
    )
}

async fn request(args: &PushArgs, client: &Client) -> Result<PushRequest, Failure> {
    let mut variables: Vec<VariableInput> = Vec::new();
    for path in &args.var_file {
        let values = values_in(&path.display().to_string(), &read_values_file(path)?)?;
        variables.extend(
            values
                .into_iter()
                .map(|(name, it)| VariableInput::Json { name, value: it.to_string().into() }),
        );
    }
    for text in &args.var {
        variables.push(assignment(text)?);
    }
    let (source, import_tags) = match args.source.source(&args.dir)? {
        Some(git) => (git, Tags::new()),
        None => match upload(args, &variables, client).await {
            Ok(uploaded) => uploaded,
            Err(problem) => return Err(Failure::from(problem).diagnosed(&args.dir).await),
        },
    };
    Ok(PushRequest {
        sensitive: Default::default(),
        source,
        message: args.message.clone(),
        variables,
        fresh_variables: args.fresh_variables,
        tags: args.tag.iter().cloned().collect(),
        import_tags,
        engine: args.engine,
        no_promote: args.no_promote,
    })
}

async fn upload(
    args: &PushArgs,
    variables: &[VariableInput],
    client: &Client,
) -> Result<(Source, Tags), Problem> {
    let dir = &args.dir;
    let module = Module::load_root(dir, args.engine.unwrap_or_else(|| likely_engine(dir)))?;
    let mut tags = default_tags(dir, &module, variables)?;
    tags.retain(|key, _| args.tag.iter().all(|(given, _)| given != key));
    let inputs = Inputs { variables: variables.to_vec(), ..Inputs::default() };
    // Leave out any state from running the template by hand.
    let states = ["terraform.tfstate", "terraform.tfstate.backup", "terraform.tfstate.d"];
    let root = LocalRoot::open(dir).await?;
    let excluded = states.map(|name| root.path().join(name)).into();
    Ok((upload_root(&root, &inputs, excluded, client).await?.0, tags))
}

/// The tags that the template declares, evaluated from its source with default and given values.
fn default_tags(dir: &Path, module: &Module, given: &[VariableInput]) -> Result<Tags, Problem> {
    let defaults = module.variables.iter().filter(|(_, variable)| !variable.required);
    let mut scope = Scope {
        variables: defaults.map(|(name, it)| (name.clone(), it.default.clone())).collect(),
        parameters: module.parameter_defaults.clone(),
    };
    scope.variables.extend(automatic_values(dir)?);
    for input in given {
        let value = match input {
            VariableInput::Json { value, .. } => serde_json::from_str(value.expose()).ok(),
            VariableInput::Text { value, .. } => Some(value.expose().into()),
            VariableInput::File { .. } => None,
        };
        scope.variables.extend(value.map(|value| (input.name().to_owned(), value)));
    }
    scope.variables.retain(|name, value| {
        let declared = module.variables.get(name).filter(|variable| !variable.sensitive);
        declared.map(|variable| *value = variable.converted(value.take())).is_some()
    });
    let mut tags = Tags::new();
    // Ignore errors here: the import job rejects tags that can never be evaluated.
    Ok(add_tags(&mut tags, &module.tag_sources, &scope).map(|()| tags).unwrap_or_default())
}
