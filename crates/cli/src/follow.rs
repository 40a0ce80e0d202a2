//! Following a job as it runs.

use std::pin::pin;
use std::time::Duration;

use tfleet_api_types::{JobView, LogQuery};
use tfleet_client::{Client, pause};
use tfleet_types::{JobId, Problem};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::ui;
use crate::ui::LiveView;

/// How long to retry the server. A job survives a server restart, so following it should too.
const PATIENCE: Duration = Duration::from_secs(300);
/// The reason for a wait is printed only after this long.
const LONG_WAIT: Duration = Duration::from_secs(1);

/// Shows the log, one chunk in memory at a time. With `to_the_end`, until the job has ended.
pub(crate) async fn follow(
    client: &Client,
    id: &JobId,
    view: &mut LiveView,
    to_the_end: bool,
) -> Result<(), Problem> {
    let (mut query, mut client, mut shown_plan) = (LogQuery::default(), client.clone(), None);
    loop {
        let page = {
            let mut asking = pin!(client.log_page(id, &query));
            match tokio::time::timeout(LONG_WAIT, &mut asking).await {
                Ok(page) => page?,
                Err(_) => {
                    view.explain_wait();
                    asking.await?
                }
            }
        };
        client = client.retrying_for(PATIENCE);
        if let Some(plan) = page.job.own_plan.as_ref().filter(|&it| Some(it) != shown_plan.as_ref())
        {
            Box::pin(follow(&client, plan, view, to_the_end)).await?;
            view.begin_next_job();
            shown_plan = Some(plan.clone());
            continue;
        }
        for chunk in &page.chunks {
            view.show_lines(&page.job, &client.log_chunk(chunk).await?);
        }
        query = LogQuery { from: query.from + page.chunks.len(), revision: Some(page.revision) };
        if page.more {
            continue;
        }
        view.show_status(&page.job);
        if page.job.status.is_final() || !to_the_end {
            return Ok(());
        }
        if page.retry_after > 0.0 {
            tokio::time::sleep(pause(page.retry_after)).await;
            view.explain_wait();
        }
    }
}

/// Waits for the job to end, and returns it.
pub(crate) async fn wait(client: &Client, id: &JobId) -> Result<JobView, Problem> {
    let mut query = LogQuery { from: u32::MAX as usize, revision: None };
    let mut page = client.log_page(id, &query).await?;
    let client = client.retrying_for(PATIENCE);
    while !page.job.status.is_final() {
        tokio::time::sleep(pause(page.retry_after)).await;
        query.revision = Some(page.revision);
        page = client.log_page(id, &query).await?;
    }
    client.job(id).await
}

/// Listens for Ctrl-C and SIGTERM. Once this is created, they no longer end the process.
pub(crate) struct Interrupts([Signal; 2]);

impl Interrupts {
    pub(crate) fn listen() -> Result<Self, Problem> {
        let listen = |kind| signal(kind).map_err(|error| Problem::failed(error.to_string()));
        Ok(Self([listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?]))
    }

    pub(crate) async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }

    /// The first interrupt cancels the job, and the second kills its engine. The third makes this
    /// function return, so that the command stops waiting.
    pub(crate) async fn cancel(&mut self, client: &Client, id: &JobId) -> Problem {
        let steps = [
            (false, "Canceling. The engine will save its state; interrupt again to kill it."),
            (true, "Killing the engine. The state may lack what it was making."),
        ];
        for (force, message) in steps {
            self.next().await;
            ui::note(message);
            if let Err(problem) = client.cancel(id, force).await {
                ui::report_problem(Some(&format!("could not cancel {id}")), &problem);
            }
        }
        self.next().await;
        Problem::failed(format!("stopped waiting for {id}"))
            .hint(format!("see `tfleet job show {id}`"))
    }
}
