//! The home page: which jobs are running, which are waiting, and why.

use std::time::Duration;

use maud::{Markup, html};
use tfleet_api_types::{JobFilter, PageQuery, PoolView, RunnerStatus, RunnerView};
use tfleet_types::{PoolMode, describe_tags, limits};

use crate::chart::{History, Wait};
use crate::failure::{Answer, Failure};
use crate::frame::Area;
use crate::visitor::Visitor;
use crate::widgets::{Tone, badge, table};
use crate::{frame, jobs, widgets};

const PERIODS: [(&str, u64); 3] = [("hour", 1), ("day", 24), ("week", 7 * 24)];
const LATEST_JOBS: usize = 5;
const SHOWN_RUNNERS: usize = 200;

fn period(visitor: &Visitor) -> (&'static str, u64) {
    let asked = PERIODS.into_iter().find(|(name, _)| visitor.query.text("last") == Some(name));
    asked.unwrap_or(PERIODS[0])
}

async fn past(visitor: &Visitor) -> Result<Markup, Failure> {
    let (period, hours) = period(visitor);
    let history = history(visitor, Duration::from_secs(hours * 3600)).await?;
    Ok(
        html! { #history data-replace data-follow={ "/ui/history?last=" (period) } data-wait="10" { (history.charts()) } },
    )
}

pub(crate) async fn charts(visitor: Visitor) -> Answer {
    frame::fragment(past(&visitor).await?)
}

pub(crate) async fn page(visitor: Visitor) -> Answer {
    let ((period, _), (present, past)) =
        (period(&visitor), tokio::try_join!(present(&visitor), past(&visitor))?);
    let content = html! {
        h1 { "Fleet" }
        (present)
        .title {
            h2 { "The queue over time" }
            nav.switch aria-label="Period" {
                @for (name, _) in PERIODS {
                    a href={ "?last=" (name) } aria-current=[(name == period).then_some("true")] { "Last " (name) }
                }
            }
        }
        (past)
    };
    frame::page(&visitor, Area::Fleet, "Fleet", &content)
}

pub(crate) async fn news(visitor: Visitor) -> Answer {
    frame::fragment(present(&visitor).await?)
}

async fn present(visitor: &Visitor) -> Result<Markup, Failure> {
    let status = visitor.control.fleet().status(visitor.who()).await?;
    let figures = [
        ("Waiting", status.queued),
        ("Running", status.running),
        ("Runners", status.runners.len()),
    ];
    let runners = status.runners.iter().take(SHOWN_RUNNERS);
    let ended = visitor.control.jobs().lately_ended(visitor.who(), LATEST_JOBS).await?;
    let awaiting = visitor.control.jobs().awaiting_approval(visitor.who()).await?.len();
    Ok(html! {
        #now data-replace data-follow="/ui/now" data-wait="3" {
            dl.figures {
                (widgets::fact("Awaiting approval", html! { a href="/ui/inbox" { (awaiting) } }))
                @for (name, figure) in figures { (widgets::fact(name, figure)) }
            }
            @for freeze in &status.freezes {
                p.notice.wary { code { (freeze.glob) } " was frozen by " (freeze.by) " " (visitor.when(freeze.at)) ": " (freeze.reason) }
            }
            @if !status.jobs.is_empty() { h2 { "Jobs under way" } (jobs::table(visitor, &status.jobs, "")) }
            @if status.jobs.len() < status.queued + status.running { p.quiet { "These are the oldest " (status.jobs.len()) "." } }
            @if !ended.is_empty() { section #ended { h2 { "Lately ended" } (jobs::table(visitor, &ended, "")) } }
            h2 { "Pools" }
            (table(&["Pool", "Status", "Provider", "Runners", "Kept warm", "Tags"], &status.pools, "No pool is open to this team. A one-shot command brings its own runner.", pool))
            h2 { "Runners" }
            (table(&["Runner", "Status", "Pool", "Machine", "Job", "Launched"], runners, "None is running.", |it| runner(visitor, it)))
        }
    })
}

fn pool(pool: &PoolView) -> Markup {
    let tone = if pool.mode == PoolMode::Open { Tone::Good } else { Tone::Wary };
    html! {
        td { b { (pool.name) } }
        td { (badge(tone, pool.mode.as_str())) (launch_error(pool.launch_error.as_deref())) }
        td { (pool.provider) }
        td { meter value=(pool.runners) max=(pool.max) aria-label="Share in use" {} " " (pool.runners) " of " (pool.max) }
        td { (pool.warm) }
        td.long { (describe_tags(&pool.tags)) }
    }
}

fn runner(visitor: &Visitor, runner: &RunnerView) -> Markup {
    let tone = if runner.status == RunnerStatus::Busy { Tone::Busy } else { Tone::Plain };
    html! {
        td { span.id { (runner.id) } }
        td { (badge(tone, runner.status.as_str())) (launch_error(runner.launch_error.as_deref())) }
        td { (runner.pool) }
        td { @if let Some(name) = &runner.name { (name) } @else if let Some(id) = &runner.machine { span.id { (id) } } }
        td { @if let Some(id) = &runner.job { (widgets::job_link(id)) } }
        td { (visitor.when(runner.created_at)) }
    }
}

fn launch_error(error: Option<&str>) -> Markup {
    html! { @if let Some(error) = error { p.why.red { (widgets::with_code_spans(error)) } } }
}

/// Computes the queue's history from job records, so that an idle fleet has no samples to store.
async fn history(visitor: &Visitor, period: Duration) -> Result<History, Failure> {
    let until = visitor.control.now();
    let mut history = History { from: until - period, until, waits: Vec::new(), is_cut: false };
    let mut page = PageQuery { after: None, limit: Some(50) };
    loop {
        let jobs =
            visitor.control.jobs().list_jobs(visitor.who(), &JobFilter::default(), &page).await?;
        let waits = jobs.items.iter().map(|job| Wait {
            from: job.created_at,
            ready: job.ready_at,
            until: job.started_at.or(job.finished_at).unwrap_or(until),
        });
        history.waits.extend(waits);
        let oldest = history.waits.last().map_or(until, |wait| wait.from);
        if jobs.next.is_none() || oldest < history.from {
            return Ok(history);
        }
        if history.waits.len() >= limits::SEARCHED_ITEMS {
            return Ok(History { from: oldest, is_cut: true, ..history });
        }
        page = PageQuery {
            after: jobs.next,
            limit: Some(limits::PAGE_ITEMS.min(limits::SEARCHED_ITEMS - history.waits.len())),
        };
    }
}
