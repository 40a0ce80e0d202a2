//! The commands that run a job: `plan`, `apply`, `destroy`, and edits of a state.

use super::dependencies;
use crate::follow::wait;
use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;
use tfleet_api_types::Downstream;
use tfleet_api_types::PlanFormat;
use tfleet_client::unless_missing;

use serde::Serialize;
use tfleet_api_types::{JobRequest, JobView};
use tfleet_client::Client;
use tfleet_sources::Destination;
use tfleet_types::{JobId, JobStatus, Operation, Problem, Source, StateEdit};

use super::Outcome;
use crate::args::{ApplyArgs, PlanArgs, RootArgs, RunArgs};
use crate::changed_files::{bring_back, memory, say_how_to_fetch};
use crate::choice::{check_fleet, remember_server};
use crate::connection::{server_url, with_client};
use crate::failure::{CHANGES, FAILURE, Failure};
use crate::follow::{Interrupts, follow};
use crate::request::{Prepared, environment_variables};
use crate::ui;
use crate::ui::{LiveView, Output};

#[derive(Serialize)]
struct WithDownstream<'a> {
    #[serde(flatten)]
    job: &'a JobView,
    #[serde(skip_serializing_if = "Option::is_none")]
    downstream: Option<Downstream>,
}

pub(super) async fn plan(
    PlanArgs { run: args, detailed_exitcode, downstream, generate_config_out, out }: PlanArgs,
    output: Output,
) -> Outcome {
    if out.is_some() {
        let hint = "leave it out, and apply with `tfleet apply --plan JOB`";
        return Err(Failure::usage("-out is not needed: every plan is saved with its job", hint));
    }
    if let Some(file) = generate_config_out.as_ref().filter(|file| file.exists()) {
        return Err(Problem::invalid(format!("{} already exists", file.display()))
            .hint("name a new file")
            .into());
    }
    check_detach(args.detach)?;
    let (job, downstream) = with_client(async |client| {
        let Prepared { mut request, destination } = prepare(&args, Operation::Plan, client).await?;
        request.options.generate_config = generate_config_out.is_some();
        let job =
            Session::new(client, args.detach, output)?.run(&request, destination.as_ref()).await?;
        if let Some(file) = &generate_config_out {
            save_generated_config(&job.id, file, client).await?;
        }
        let downstream = match downstream && job.status == JobStatus::Succeeded {
            true => Some(dependencies::preview(&job.id, client).await?),
            false => None,
        };
        Ok((job, downstream))
    })
    .await?;
    let text = ui::conclude(&job)
        + &downstream.as_ref().map(dependencies::describe_downstream).unwrap_or_default();
    let status = conclude_with(&job, &WithDownstream { job: &job, downstream }, text, output)?;
    if job.awaiting_approval {
        let when = if job.review.as_ref().is_some_and(|it| it.blocker.is_some()) {
            "Once it is approved, apply"
        } else {
            "Apply"
        };
        ui::note(&format!("{when} it with: tfleet apply --plan {}", job.id));
    }
    let signals_changes = detailed_exitcode
        && !job.is_refused_by_policy()
        && job.status == JobStatus::Succeeded
        && has_changes(&job);
    Ok(if signals_changes { ExitCode::from(CHANGES) } else { status })
}

async fn save_generated_config(job: &JobId, file: &Path, client: &Client) -> Result<(), Problem> {
    ui::note(&match unless_missing(client.download_plan(job, PlanFormat::Config, file).await)? {
        Some(()) => format!("Wrote {}. Review it, and plan again.", file.display()),
        None => "The plan generated no configuration.".into(),
    });
    Ok(())
}

pub(super) async fn apply(ApplyArgs { run: args, plan }: ApplyArgs, output: Output) -> Outcome {
    let Some(plan) = plan else { return change(&args, output).await };
    check_detach(args.detach)?;
    let job = with_client(async |client| {
        let request = request_to_apply(&client.job(&plan).await?, &args)?;
        let destination = memory::destination_of_plan(&plan);
        Session::new(client, args.detach, output)?.run(&request, destination.as_ref()).await
    });
    conclude(
        &job.await.map_err(|failure| failure.titled(format!("could not apply {plan}")))?,
        output,
    )
}

pub(super) async fn destroy(mut args: RunArgs, output: Output) -> Outcome {
    if args.planning.refresh_only || !args.planning.replace.is_empty() {
        return Err(Failure::usage(
            "a destroy takes neither --refresh-only nor --replace",
            "use `tfleet apply`",
        ));
    }
    args.planning.destroy = true;
    change(&args, output).await
}

/// With `--auto-approve` one job plans and applies. Otherwise a plan job frees its runner while
/// the user reads, and a second job applies it.
async fn change(args: &RunArgs, output: Output) -> Outcome {
    check_detach(args.detach)?;
    let operation = if args.planning.destroy { Operation::Destroy } else { Operation::Apply };
    if !args.auto_approve && (args.detach || !std::io::stdin().is_terminal()) {
        let why =
            if args.detach { "--detach cannot ask" } else { "there is no terminal to ask at" };
        let plan = if args.planning.destroy { "plan --destroy" } else { "plan" };
        return Err(Problem::invalid(format!(
            "the {} needs approval, and {why}",
            operation.as_str()
        ))
        .hint(format!(
            "pass --auto-approve, or review `tfleet {plan}` and then `tfleet apply --plan JOB`"
        ))
        .into());
    }
    let job = with_client(async |client| {
        let first = if args.auto_approve { operation } else { Operation::Plan };
        let Prepared { request, destination } = prepare(args, first, client).await?;
        let mut session = Session::new(client, args.detach, output)?;
        let job = session.run(&request, destination.as_ref()).await?;
        if args.auto_approve
            || job.status != JobStatus::Succeeded
            || !has_changes(&job)
            || job.is_refused_by_policy()
        {
            return Ok(job);
        }
        if !session.approves(&job, operation).await {
            let hint = format!("the plan is kept: `tfleet apply --plan {}`", job.id);
            return Err(Problem::failed("not approved, so nothing was changed").hint(hint).into());
        }
        // A file may have been edited, or a pipe drained, while the user read the plan.
        let mut apply = JobRequest::new(Operation::Apply, Source::Plan { job: job.id });
        (apply.timeout_ms, apply.lock_timeout_ms) = (request.timeout_ms, request.lock_timeout_ms);
        apply.wait_for_approval = true;
        apply.inputs.variables = request.inputs.variables;
        apply.inputs.environment_variables = request.inputs.environment_variables;
        session.run(&apply, destination.as_ref()).await
    });
    conclude(&job.await?, output)
}

pub(super) async fn edit(
    edit: StateEdit,
    root: RootArgs,
    client: &Client,
    output: Output,
) -> Outcome {
    let prepared = RunArgs::from(root).request(Operation::EditState, client).await;
    let prepared = prepared.map_err(|failure| failure.titled(format!("could not {edit}")))?;
    let request = JobRequest { edit: Some(edit), ..prepared.request };
    conclude(&Session::new(client, false, output)?.run(&request, None).await?, output)
}

pub(super) async fn test(
    filters: Vec<String>,
    root: RootArgs,
    client: &Client,
    output: Output,
) -> Outcome {
    let request = JobRequest {
        arguments: filters,
        ..prepare(&root.into(), Operation::Test, client).await?.request
    };
    conclude(&Session::new(client, false, output)?.run(&request, None).await?, output)
}

/// Prints only the resource, as the engine does, so that a script can read it.
pub(super) async fn show_resource(
    address: String,
    root: RootArgs,
    client: &Client,
    output: Output,
) -> Outcome {
    let request = JobRequest {
        arguments: vec![address],
        ..prepare(&root.into(), Operation::Show, client).await?.request
    };
    check_fleet(&request, client).await?;
    let job = wait(client, &client.submit(&request).await?.id).await?;
    if job.status != JobStatus::Succeeded || output.json {
        return conclude(&job, output);
    }
    super::print_download(async |to| client.download_plan(&job.id, PlanFormat::Diff, to).await)
        .await?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn check_detach(detach: bool) -> Result<(), Failure> {
    if detach && server_url().is_none() {
        let hint = "start `tfleet serve`, and name it with `tfleet login` or TFLEET_URL";
        return Err(Failure::usage("--detach needs a server to go on with the job", hint));
    }
    Ok(())
}

async fn prepare(
    args: &RunArgs,
    operation: Operation,
    client: &Client,
) -> Result<Prepared, Failure> {
    let dir = args
        .dir
        .as_ref()
        .map_or_else(|| "this directory".to_owned(), |dir| dir.display().to_string());
    let title = format!("could not {} {dir}", operation.as_str());
    args.request(operation, client).await.map_err(|failure| failure.titled(title))
}

fn request_to_apply(plan: &JobView, args: &RunArgs) -> Result<JobRequest, Failure> {
    let mut request = args.base_request(Operation::Apply, Source::Plan { job: plan.id.clone() })?;
    let ephemeral = plan.plan.as_ref().map_or(&[][..], |plan| &plan.ephemeral_variables);
    request.inputs.environment_variables =
        environment_variables(|name| ephemeral.iter().any(|e| e == name));
    Ok(request)
}

fn has_changes(job: &JobView) -> bool {
    job.plan.as_ref().is_some_and(|plan| plan.has_changes)
}

/// Prints the result of a job that has ended or was detached, and returns the exit status.
pub(super) fn conclude(job: &JobView, output: Output) -> Outcome {
    conclude_with(job, job, ui::conclude(job), output)
}

/// Like [`conclude`], but the command supplies the JSON `document` and the `success` text.
pub(super) fn conclude_with(
    job: &JobView,
    document: &impl Serialize,
    success: String,
    output: Output,
) -> Outcome {
    output.result(document, |_| match job.status {
        JobStatus::Succeeded if !job.is_refused_by_policy() => success,
        JobStatus::Queued | JobStatus::Running => format!("{}\n", job.id),
        _ => String::new(),
    })?;
    ui::report_failed_job(job);
    let failed =
        job.status.is_final() && job.status != JobStatus::Succeeded || job.is_refused_by_policy();
    Ok(ExitCode::from(if failed { FAILURE } else { 0 }))
}

/// Runs and follows the jobs of one command, and cancels them on Ctrl-C.
pub(super) struct Session<'a> {
    client: &'a Client,
    output: Output,
    detach: bool,
    interrupts: Interrupts,
}

impl<'a> Session<'a> {
    pub(super) fn new(client: &'a Client, detach: bool, output: Output) -> Result<Self, Problem> {
        Ok(Self { client, output, detach, interrupts: Interrupts::listen()? })
    }

    /// Submits and follows a job. The files that it changed go to `destination`, even if it fails.
    async fn run(
        &mut self,
        request: &JobRequest,
        destination: Option<&Destination>,
    ) -> Result<JobView, Failure> {
        check_fleet(request, self.client).await?;
        let submitted = self.client.submit(request).await;
        if let Ok(job) = &submitted {
            remember_server(request, job, self.client).await;
        }
        if let (Ok(job), Some(destination)) = (&submitted, destination)
            && job.operation == Operation::Plan
        {
            memory::remember_plan(&job.id, destination);
        }
        let job = self.follow(submitted).await?;
        match destination {
            _ if !job.has_changed_files => {}
            Some(destination) => tokio::select! {
                () = bring_back(self.client, &job.id, destination) => {}
                () = self.interrupts.next() => say_how_to_fetch(&job.id),
            },
            None => say_how_to_fetch(&job.id),
        }
        Ok(job)
    }

    pub(super) async fn follow(
        &mut self,
        submitted: Result<JobView, Problem>,
    ) -> Result<JobView, Failure> {
        let id: JobId =
            submitted.map_err(|problem| Failure::from(problem).titled("the job was refused"))?.id;
        if self.detach {
            ui::note(&format!("Queued. Follow it with: tfleet job logs {id}"));
        } else {
            let mut view = LiveView::new(self.output);
            let followed = tokio::select! {
                followed = follow(self.client, &id, &mut view, true) => followed,
                gave_up = self.interrupts.cancel(self.client, &id) => Err(gave_up),
            };
            followed.map_err(|problem| {
                Failure::from(problem).titled(format!("{id} may still be running"))
            })?;
        }
        Ok(self.client.job(&id).await?)
    }

    pub(super) async fn approves(&mut self, plan: &JobView, operation: Operation) -> bool {
        let question = match operation {
            Operation::Destroy => "Destroy these resources",
            _ => "Apply this plan",
        };
        let JobView { workspace, changes, .. } = plan;
        let question =
            format!("\n{question} in workspace {workspace} ({changes})? Only 'yes' approves: ");
        tokio::select! {
            answer = ui::ask(question) => answer.is_ok_and(|answer| answer == "yes"),
            () = self.interrupts.next() => false,
        }
    }
}
