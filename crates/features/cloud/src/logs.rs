//! The log of a run's plan or apply. A client reads it by byte offset, and sends no token.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::routing::get;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tfleet_api_types::LogQuery;
use tfleet_control::{Claims, Control};
use tfleet_http::extract::{Path, Query};
use tfleet_types::{Job, JobId, JobRef, Principal, Problem, ProblemCode, Role, Secret, Timestamp};

use crate::jsonapi::Parameters;
use crate::run_view::RunView;
use crate::{Answer, Caller, Router};

const START: &str = "\u{2}";
const END: &str = "\u{3}";
/// A client drops the first three lines of an apply's log.
const START_OF_APPLY: &str = "\u{2}\n\n\n";
const MOST_BYTES: usize = 1 << 20;
/// After an empty answer a client sleeps for half a second or more, so a server holds the call.
const LONGEST_HOLD: Duration = Duration::from_secs(10);
const REMEMBERED_CURSORS: usize = 1000;

pub(crate) fn routes() -> Router {
    Router::new().route("/logs/{token}", get(read)).layer(Extension(Cursors::default()))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum LogPhase {
    Plan,
    Apply,
}

#[derive(Serialize, Deserialize)]
struct LogLink {
    run: JobRef,
    phase: LogPhase,
    expires_at: Timestamp,
}

impl Claims for LogLink {
    const KIND: &'static str = "tfleet-log";
}

pub(crate) async fn url(caller: &Caller, run: JobRef, phase: LogPhase) -> Answer<String> {
    let (control, jobs) = (&caller.control, &caller.control.config().jobs);
    let longest =
        control.config().pools.iter().map(|pool| pool.timeout(jobs)).max().unwrap_or(jobs.timeout);
    let link = LogLink { run, phase, expires_at: control.now() + jobs.queue_timeout + longest };
    Ok(caller.absolute(&format!("api/v2/logs/{}", control.vault().sign(&link).await?.expose())))
}

/// A chunk of the job's log, and the offset at which its text starts.
#[derive(Clone, Copy)]
struct Cursor {
    chunk: usize,
    offset: usize,
}

/// Where each log was last read, so that the next call need not read it from its start.
#[derive(Clone, Default)]
struct Cursors(Arc<Mutex<HashMap<(JobId, LogPhase), Cursor>>>);

impl Cursors {
    fn set(&self, key: &(JobId, LogPhase), cursor: Cursor) {
        let mut all = self.0.lock();
        if all.len() >= REMEMBERED_CURSORS {
            all.clear();
        }
        all.insert(key.clone(), cursor);
    }
}

/// The job whose log has the phase, and whether the phase has ended.
fn source(run: &RunView, phase: LogPhase) -> (Option<&Job>, bool) {
    match (phase, &run.applier) {
        (LogPhase::Plan, _) => (Some(&run.planner), run.has_planned()),
        (LogPhase::Apply, Some(job)) => (Some(job), job.status().is_final()),
        (LogPhase::Apply, None) => (None, run.has_planned() && !run.is_confirmable()),
    }
}

/// The text goes straight to a terminal, and two control characters mark the log's ends.
fn without_controls(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

/// The job's error, which the log has only if the engine reported it.
fn ending_of(run: &RunView, phase: LogPhase) -> String {
    let is_last_phase = run.applier.is_some() == (phase == LogPhase::Apply);
    let error = run.active_job().ending().and_then(|ending| ending.error.as_ref());
    let error = error.filter(|it| {
        is_last_phase && (it.diagnostics.is_empty() || it.code != ProblemCode::Failed)
    });
    let describe = |Problem { message, hint, .. }: &Problem| {
        format!("\nError: {message}\n{}\n", hint.as_deref().unwrap_or_default())
    };
    without_controls(&error.map(describe).unwrap_or_default()) + END
}

async fn read(
    State(control): State<Arc<Control>>,
    Extension(cursors): Extension<Cursors>,
    Path(token): Path<Secret>,
    Query(parameters): Query<Parameters>,
) -> Answer<Vec<u8>> {
    let LogLink { run: at, phase, expires_at } = control.vault().verify(&token).await?;
    if control.now() > expires_at {
        return Err(Problem::new(ProblemCode::Forbidden, "the log's link has expired").into());
    }
    let offset = parameters.number("offset")?.unwrap_or(0);
    let limit = parameters.number("limit")?.unwrap_or(MOST_BYTES).min(MOST_BYTES);
    let reader = Principal::new(at.team.clone(), "log", Role::Viewer);
    let (key, hold_until) = ((at.id.clone(), phase), control.now() + LONGEST_HOLD);
    let known = cursors.0.lock().get(&key).copied().filter(|it| it.offset <= offset);
    let (mut cursor, mut revision) = (known.unwrap_or(Cursor { chunk: 0, offset: 0 }), None);
    loop {
        // The run is read before the log, so the log is whole if the phase had ended.
        let run = RunView::read(&control, &at).await?;
        let (mut job, mut has_ended) = source(&run, phase);
        // The log of an auto-apply's own plan comes first.
        let mut skipped = 0;
        if let Some(plan) = run.own_plan.as_ref().filter(|_| phase == LogPhase::Plan) {
            skipped = plan.log_from(0).count();
            if cursor.chunk < skipped || !plan.status().is_final() {
                (job, skipped, has_ended) = (Some(plan), 0, has_ended && !plan.status().is_final());
            }
        }
        let start = if phase == LogPhase::Apply { START_OF_APPLY } else { START };
        let mut text = if cursor.offset == 0 { start.to_owned() } else { String::new() };
        let (mut next, mut more, mut may_hold) = (cursor.chunk, false, false);
        if let Some(job) = job {
            let query = LogQuery {
                from: cursor.chunk - skipped,
                revision: revision.take().filter(|_| !has_ended),
            };
            let page =
                control.jobs().read_log_lines(&reader, &job.id, Some(&query), MOST_BYTES).await?;
            text.extend(page.lines.iter().map(|line| without_controls(&line.text) + "\n"));
            (next, more, may_hold) =
                (skipped + page.chunks.end, page.more, page.retry_after == 0.0);
            revision = Some(page.revision);
        }
        let after = Cursor { chunk: next, offset: cursor.offset + text.len() };
        if has_ended && !more {
            text += &ending_of(&run, phase);
        }
        let unread = text.as_bytes().get(offset - cursor.offset..).unwrap_or_default();
        let is_worth_waiting = may_hold && !has_ended && control.now() < hold_until;
        // The start mark alone would make the client sleep.
        let is_news = !unread.is_empty() && (unread != START.as_bytes() || !is_worth_waiting);
        if is_news || !(more || is_worth_waiting) {
            cursors.set(&key, cursor);
            return Ok(unread[..unread.len().min(limit)].to_vec());
        }
        if after.offset <= offset {
            cursor = after;
        } else if next > cursor.chunk {
            // A call that is held returns at once while there are chunks after the cursor.
            return Ok(unread.to_vec());
        }
    }
}
