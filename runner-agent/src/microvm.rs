//! The lifecycle hooks of a Lambda MicroVM.
//!
//! Every MicroVM starts as a copy of this process's memory. So this process creates no token,
//! random number or connection: the `run` hook starts the agent as a new process.

use std::net::SocketAddr;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::{Router, routing};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::Deserialize;
use tfleet_api_types::LaunchData;
use tfleet_files::Context;
use tfleet_types::{MachineId, Problem};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::{Mutex, watch};

use crate::{Directories, LAUNCH_DATA_BYTES, Result};

const HOOKS: &str = "/aws/lambda-microvms/runtime/v1";
/// The platform gives a hook a minute at most.
const STOP_WAIT: Duration = Duration::from_secs(55);

#[derive(Debug, Clone, clap::Args)]
pub struct HookOptions {
    /// The address on which to serve the lifecycle hooks
    #[arg(long, default_value = "0.0.0.0:9000")]
    pub listen: SocketAddr,
    #[command(flatten)]
    pub directories: Directories,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Run {
    microvm_id: MachineId,
    run_hook_payload: String,
}

struct Hooks {
    /// The command line that runs this program.
    program: Vec<String>,
    directories: Directories,
    /// Set once the agent has started. Sending true asks it to stop; the channel
    /// closes on its exit.
    agent: Mutex<Option<watch::Sender<bool>>>,
}

/// Answers hooks until the control plane ends the MicroVM, or the agent dies.
pub(crate) async fn serve(options: HookOptions, program: Vec<String>) -> Result<()> {
    let HookOptions { listen, directories } = options;
    // Check now, so that a bad directory fails the image's build rather than every job.
    for dir in [&directories.dir, &directories.work_dir, &directories.engine_dir] {
        std::fs::create_dir_all(dir)
            .and_then(|()| {
                nix::unistd::access(dir, nix::unistd::AccessFlags::W_OK).map_err(Into::into)
            })
            .doing("write in", dir)?;
    }
    let failed = |error| Problem::failed(format!("could not listen on {listen}: {error}"));
    let listener = tokio::net::TcpListener::bind(listen).await.map_err(failed)?;
    eprintln!("listening on {}", listener.local_addr().map_err(failed)?);

    let mut hooks = Router::new()
        .route("/run", routing::post(run))
        .route("/terminate", routing::post(terminate));
    for path in ["/ready", "/validate", "/suspend", "/resume"] {
        hooks = hooks.route(path, routing::post(async || StatusCode::OK));
    }
    let routes = Router::new()
        .nest(HOOKS, hooks)
        .layer(DefaultBodyLimit::max(LAUNCH_DATA_BYTES as usize))
        .with_state(Arc::new(Hooks { program, directories, agent: Mutex::default() }));
    axum::serve(listener, routes).await.map_err(failed)
}

/// Starts the agent. Accepted only once, since a job can call this hook just as the platform does.
async fn run(State(hooks): State<Arc<Hooks>>, body: Bytes) -> (StatusCode, String) {
    let request = serde_json::from_slice::<Run>(&body).ok();
    let holds_launch_data =
        |run: &Run| serde_json::from_str::<LaunchData>(&run.run_hook_payload).is_ok();
    let Some(request) = request.filter(holds_launch_data) else {
        return (StatusCode::BAD_REQUEST, "the request holds no launch data".into());
    };
    let mut agent = hooks.agent.lock().await;
    if agent.is_some() {
        return (StatusCode::CONFLICT, "this MicroVM has been started".into());
    }
    match hooks.start_agent(request) {
        Ok(started) => {
            *agent = Some(started);
            (StatusCode::OK, String::new())
        }
        Err(error) => {
            (StatusCode::INTERNAL_SERVER_ERROR, format!("could not start the agent: {error}"))
        }
    }
}

/// Stops the agent, and waits as long as the platform allows for it to save its state.
async fn terminate(State(hooks): State<Arc<Hooks>>) -> StatusCode {
    let agent = hooks.agent.lock().await.clone();
    if let Some(stop) = agent {
        stop.send_replace(true);
        let _ = tokio::time::timeout(STOP_WAIT, stop.closed()).await;
    }
    StatusCode::OK
}

impl Hooks {
    fn start_agent(&self, request: Run) -> std::io::Result<watch::Sender<bool>> {
        let (program, arguments) =
            self.program.split_first().ok_or(std::io::ErrorKind::NotFound)?;
        let Directories { dir, work_dir, engine_dir } = &self.directories;
        let mut command = Command::new(program);
        command.args(arguments).args(["run", "--shield", "--machine", request.microvm_id.as_str()]);
        command.arg("--last-chance").arg(format!("{}s", STOP_WAIT.as_secs()));
        command
            .arg("--dir")
            .arg(dir)
            .arg("--work-dir")
            .arg(work_dir)
            .arg("--engine-dir")
            .arg(engine_dir);
        // Otherwise a job with no role would act with the MicroVM's own role, if it has one.
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        let mut agent = command.stdin(Stdio::piped()).spawn()?;

        let (stop, mut order) = watch::channel(false);
        tokio::spawn(async move {
            if let Some(mut stdin) = agent.stdin.take() {
                // The write fails only if the agent has exited, which is logged below.
                let _ = stdin.write_all(request.run_hook_payload.as_bytes()).await;
            }
            let told_to_stop = tokio::select! {
                _ = agent.wait() => false,
                told = order.changed() => told.is_ok(),
            };
            if let Some(id) = agent.id().filter(|_| told_to_stop) {
                let _ = kill(Pid::from_raw(id.cast_signed()), Signal::SIGTERM);
            }
            let ended = agent.wait().await;
            match &ended {
                Ok(status) => eprintln!("the agent has ended ({status})"),
                Err(error) => eprintln!("the agent is lost: {error}"),
            }
            // Exiting ends the MicroVM, which is the only way the control plane
            // learns of the failure.
            if !told_to_stop && !ended.is_ok_and(|status| status.success()) {
                std::process::exit(1);
            }
        });
        Ok(stop)
    }
}
