//! The commands that build a workspace of a template.

use std::io::IsTerminal;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;
use tfleet_api_types::{Action, BuildRequest, BuildResponse, BuildView, JobView, LifecycleView};
use tfleet_client::Client;
use tfleet_parameters::Choices;
use tfleet_types::{ANY_RESOURCE, Operation, Problem, ProblemCode, Values, WorkspaceName, limits};

use super::Outcome;
use super::run::{Session, check_detach, conclude_with};
use crate::args::{BuildArgs, BuildCommand, SetupArgs};
use crate::connection::server_url;
use crate::failure::Failure;
use crate::ui;
use crate::ui::Output;

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    job: &'a JobView,
    build: Option<BuildView>,
    lifecycle: Option<LifecycleView>,
}

pub(super) async fn run(command: BuildCommand, client: &Client, output: Output) -> Outcome {
    let (mut request, build, setup) = match command {
        BuildCommand::Create { build, template, owner, setup, schedule } => {
            let (template, schedule) = (Some(template), schedule.change());
            (
                BuildRequest { template, owner, schedule, ..BuildRequest::new(Action::Create) },
                build,
                Some(setup),
            )
        }
        BuildCommand::Start { build, values, auto_approve } => (
            change(Action::Start, auto_approve),
            build,
            Some(SetupArgs { values, ..SetupArgs::default() }),
        ),
        BuildCommand::Update { build, setup, auto_approve } => {
            (change(Action::Update, auto_approve), build, Some(setup))
        }
        BuildCommand::Stop(build) => (BuildRequest::new(Action::Stop), build, None),
        BuildCommand::Delete { build, orphan, auto_approve } => {
            let mut request =
                BuildRequest::new(if orphan { Action::Orphan } else { Action::Delete });
            if !auto_approve && !build.dry_run {
                request.if_match = Some(confirm_deletion(&build.name, orphan, client).await?);
            }
            (request, build, None)
        }
    };
    let BuildArgs { name, dry_run, detach } = build;
    check_detach(detach)?;
    request.dry_run = dry_run;
    let title = format!("could not {} {name}", request.action.as_str());
    let titled = |problem| Failure::from(problem).titled(&title);
    let may_ask =
        std::io::stdin().is_terminal() && setup.as_ref().is_some_and(|it| !it.values.no_input);
    if let Some(SetupArgs { version, preset, values }) = setup {
        (request.version, request.preset) = (version, preset);
        request.parameters = values.param.into_iter().collect();
        if may_ask {
            ask_for_values(&name, &mut request, client).await.map_err(titled)?;
        }
    }

    let mut session = Session::new(client, detach, output)?;
    let BuildResponse { mut build, job } =
        client.request_build(&name, &request).await.map_err(titled)?;
    let Some(job) = job else {
        let text = match request.action {
            Action::Orphan => format!(
                "{name} is forgotten. `tfleet state list --workspace {name}` has its last state.\n"
            ),
            Action::Stop => format!("{name} has no resources, so there was nothing to stop.\n"),
            _ => format!("{name} is deleted; there was nothing to destroy.\n"),
        };
        output
            .result(&json!({ "status": "succeeded", "workspace": name, "build": build }), |_| {
                text
            })?;
        return Ok(ExitCode::SUCCESS);
    };
    if let Some(prebuilt) = build.as_ref().and_then(|build| build.claimed.as_ref()) {
        ui::note(&format!("Claimed the prebuilt workspace {prebuilt}"));
    }
    let mut job = session.follow(Ok(job)).await?;
    if may_ask
        && let (Some(stopped), Some(plan)) = (build.clone(), job.plan.clone())
        && job.error.as_ref().is_some_and(|error| error.code == ProblemCode::NeedsApproval)
    {
        let if_match = Some(client.lifecycle(&name).await?.etag);
        ui::warn(&format!("this destroys or replaces {}", plan.destroyed.join(", ")));
        if session.approves(&job, Operation::Apply).await {
            let request = BuildRequest { if_match, ..BuildRequest::approving(stopped, plan) };
            let again = client.request_build(&name, &request).await.map_err(titled)?;
            (build, job) = (again.build, session.follow(Ok(again.job.unwrap_or(job))).await?);
        }
    }
    report(&name, &job, build, client, output).await
}

fn change(action: Action, auto_approve: bool) -> BuildRequest {
    let may_destroy = auto_approve.then(|| ANY_RESOURCE.to_owned()).into_iter().collect();
    BuildRequest { may_destroy, ..BuildRequest::new(action) }
}

async fn report(
    name: &WorkspaceName,
    job: &JobView,
    ordered: Option<BuildView>,
    client: &Client,
    output: Output,
) -> Outcome {
    let mut document = Document { job, build: None, lifecycle: None };
    if let Some(ordered) = ordered {
        let newest = client.builds(name, limits::PENDING_BUILDS).await?.items;
        document.build =
            newest.into_iter().find(|it| it.number == ordered.number).or(Some(ordered));
        document.lifecycle = Some(client.lifecycle(name).await?);
    }
    let outcome = match &document.lifecycle {
        Some(lifecycle) => ui::conclude_build(lifecycle),
        None => format!("That was a dry run. It would cost {} a day.\n", job.daily_cost),
    };
    document.lifecycle.iter().for_each(warn_if_unattended);
    conclude_with(job, &document, format!("{}\n{outcome}", ui::conclude(job)), output)
}

pub(super) fn warn_if_unattended(lifecycle: &LifecycleView) {
    if lifecycle.next != Default::default() && server_url().is_none() {
        ui::warn("the workspace's schedule takes effect only while `tfleet serve` runs");
    }
}

/// Asks the user to confirm. Returns the workspace's etag, so that only the confirmed workspace is
/// deleted.
async fn confirm_deletion(
    name: &WorkspaceName,
    orphan: bool,
    client: &Client,
) -> Result<String, Problem> {
    let LifecycleView { owner, etag, .. } = client.lifecycle(name).await?;
    if !std::io::stdin().is_terminal() {
        return Err(Problem::invalid(
            "the deletion needs approval, and there is no terminal to ask at",
        )
        .hint("pass --auto-approve; --dry-run shows what would be destroyed"));
    }
    let what = if orphan { "Forget, without destroying them," } else { "Destroy" };
    let answer = ui::ask(format!(
        "{what} all resources of {owner}'s workspace {name}? Only 'yes' approves: "
    ))
    .await?;
    if answer == "yes" {
        Ok(etag)
    } else {
        Err(Problem::failed("not approved, so nothing was changed"))
    }
}

/// Prompts for parameters that have no value. For an existing workspace, and for ephemeral
/// parameters, it prompts only if the parameter is required.
async fn ask_for_values(
    name: &WorkspaceName,
    request: &mut BuildRequest,
    client: &Client,
) -> Result<(), Problem> {
    let (template, current, previous) = match request.template.clone() {
        Some(template) => (template, None, Values::new()),
        None => {
            let LifecycleView { template, version, parameters, .. } =
                client.lifecycle(name).await?;
            (template, (request.action == Action::Start).then_some(version), parameters)
        }
    };
    let active = client.template(&template).await?.active_version;
    // If the version cannot be used, the server's error will say why.
    let Some(number) = request.version.or(current).or(active) else { return Ok(()) };
    let Some(blueprint) = client.version(&template, number).await?.contents else { return Ok(()) };
    let is_new = request.action == Action::Create;
    let preset = match &request.preset {
        Some(name) => blueprint.presets.iter().find(|preset| preset.name == *name),
        None => blueprint.presets.iter().find(|preset| is_new && preset.default),
    };
    let mut parameters: Vec<_> = blueprint.parameters.iter().collect();
    parameters.sort_by_key(|parameter| parameter.order);
    for parameter in parameters {
        let choices = Choices {
            given: &request.parameters,
            preset,
            previous: &previous,
            were_applied: false,
        };
        let has_value = choices.chosen(parameter).or(choices.kept(parameter)).is_some();
        if !has_value && (parameter.required || is_new && !parameter.ephemeral) {
            let value = ui::ask_for(parameter).await?;
            request.parameters.extend(value.map(|value| (parameter.name.clone(), value)));
        }
    }
    Ok(())
}
