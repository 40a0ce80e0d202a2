//! Which prebuilt workspaces to make and to delete.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tfleet_api_types::PrebuildsView;
use tfleet_types::{
    Calendar, JobId, Prebuilds, Preset, Timestamp, Transition, WorkspaceName, shorten,
};

use crate::lifecycle::{Condition, Lifecycle};

const FIRST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// The minimum TTL in seconds. With less, a runner would be rebuilding workspaces all day.
const SHORTEST_TTL: u64 = 600;
/// No more prebuilt workspaces are made while this many cannot be deleted.
const MOST_STUCK: usize = 10;

/// The status of the prebuilt workspaces of a template's active version.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PrebuildPool {
    pub(crate) counts: Vec<PrebuildsView>,
    /// The dry run of a claim, until its result has been read.
    #[serde(rename = "rehearsal")]
    pub(crate) dry_run: Option<DryRun>,
    pub(crate) error: Option<String>,
    failures: u32,
    paused_until: Option<Timestamp>,
    /// When each workspace's deletion was last tried, keyed by the last part of its name.
    deleting: BTreeMap<String, Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct DryRun {
    pub(crate) preset: String,
    pub(crate) workspace: WorkspaceName,
    pub(crate) job: JobId,
}

#[derive(Default)]
pub(crate) struct PrebuildActions<'a> {
    /// The preset's name, once for each workspace to make.
    pub(crate) make: Vec<&'a str>,
    pub(crate) delete: Vec<&'a Lifecycle>,
    /// A ready workspace of a preset whose claim has had no dry run yet.
    pub(crate) start_dry_run: Option<&'a Lifecycle>,
}

impl Lifecycle {
    pub(crate) fn is_ready_to_claim(&self, version: u32, preset: &str) -> bool {
        self.is_of(version, preset)
            && self.condition == Condition::Started
            && self.pending.is_empty()
    }

    fn is_of(&self, version: u32, preset: &str) -> bool {
        self.version == version && self.preset.as_deref() == Some(preset)
    }

    fn short_name(&self) -> &str {
        self.at.name.as_str().rsplit('.').next().unwrap_or_default()
    }

    fn is_being_made(&self) -> bool {
        self.pending.last().is_some_and(|build| build.transition == Transition::Start)
    }
}

fn wanted(prebuilds: &Prebuilds, now: Timestamp) -> u32 {
    let holds =
        |cron| Calendar::of_period(cron, &prebuilds.timezone).is_ok_and(|it| it.holds_at(now));
    prebuilds
        .schedule
        .iter()
        .find(|it| holds(&it.cron))
        .map_or(prebuilds.instances, |it| it.instances)
}

impl PrebuildPool {
    /// Pauses prebuilds with backoff. A broken template would otherwise launch runners without end.
    pub(crate) fn fail(&mut self, cause: &str, now: Timestamp) {
        self.error = Some(shorten(cause, 1000));
        if !self.is_paused(now) {
            let pause = FIRST_PAUSE.saturating_mul(1 << self.failures.min(10)).min(LONGEST_PAUSE);
            (self.failures, self.paused_until) = (self.failures + 1, Some(now + pause));
        }
    }

    fn is_paused(&self, now: Timestamp) -> bool {
        self.paused_until.is_some_and(|until| now < until)
    }

    /// Counts `prebuilt`, and returns the actions that reach the numbers that `presets` ask for.
    pub(crate) fn plan<'a>(
        &mut self,
        (version, presets): (u32, &'a [Preset]),
        prebuilt: &'a [Lifecycle],
        now: Timestamp,
    ) -> PrebuildActions<'a> {
        let (mut moves, mut kept, earlier) =
            (PrebuildActions::default(), Vec::new(), std::mem::take(&mut self.counts));
        for (preset, prebuilds) in
            presets.iter().filter_map(|it| Some((&*it.name, it.prebuilds.as_ref()?)))
        {
            let wanted = wanted(prebuilds, now);
            let is_fresh = |it: &&Lifecycle| {
                prebuilds.ttl == 0
                    || now.since(it.created_at).as_secs() < prebuilds.ttl.max(SHORTEST_TTL)
            };
            let mut ready: Vec<_> = prebuilt
                .iter()
                .filter(|it| it.is_ready_to_claim(version, preset))
                .filter(is_fresh)
                .collect();
            ready.sort_by_key(|it| std::cmp::Reverse(it.created_at));
            ready.truncate(wanted as usize);
            let building = prebuilt
                .iter()
                .filter(|it| it.is_of(version, preset) && it.is_being_made())
                .count();
            let missing = (wanted as usize).saturating_sub(ready.len() + building);
            moves.make.extend(std::iter::repeat_n(preset, missing));

            let claim_replaces = earlier
                .iter()
                .find(|it| it.preset == preset)
                .and_then(|it| it.claim_replaces.clone());
            if claim_replaces.is_none() && self.dry_run.is_none() {
                moves.start_dry_run = moves.start_dry_run.or(ready.first().copied());
            }
            let (preset, building) = (preset.to_owned(), building as u32);
            self.counts.push(PrebuildsView {
                preset,
                wanted,
                ready: ready.len() as u32,
                building,
                claim_replaces,
            });
            kept.extend(ready.iter().map(|it| &it.at));
        }
        self.deleting.retain(|name, _| prebuilt.iter().any(|it| it.short_name() == name));
        let doomed = prebuilt.iter().filter(|it| it.pending.is_empty() && !kept.contains(&&it.at));
        let (stuck, fresh): (Vec<_>, Vec<_>) =
            doomed.partition(|it| self.deleting.contains_key(it.short_name()));

        let mut failed = fresh.iter().filter(|it| it.version == version);
        if let Some(cause) = failed.find_map(|it| it.error.as_deref()) {
            self.fail(cause, now);
        } else if !self.is_paused(now) && self.counts.iter().all(|it| it.ready == it.wanted) {
            self.failures = 0;
            self.error = stuck.first().map(|it| format!("`{}` could not be deleted", it.at.name));
        }
        if self.is_paused(now) || stuck.len() >= MOST_STUCK {
            (moves.make, moves.start_dry_run) = (Vec::new(), None);
        }
        let is_due = |it: &&Lifecycle| now.since(self.deleting[it.short_name()]) >= LONGEST_PAUSE;
        moves.delete = stuck.into_iter().filter(is_due).chain(fresh).collect();
        moves
    }

    pub(crate) fn note_deletion(&mut self, prebuilt: &Lifecycle, now: Timestamp) {
        self.deleting.insert(prebuilt.short_name().to_owned(), now);
    }
}
