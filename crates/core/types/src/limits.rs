//! Size limits for all outside input. `docs/reference/limits.md` lists them for users.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::{Problem, ProblemCode};

const KIB: u64 = 1024;
const MIB: u64 = 1024 * KIB;
const GIB: u64 = 1024 * MIB;

/// A Lambda accepts 6 MB, and base64 makes a binary body a third larger.
pub const REQUEST_BYTES: u64 = 4 * MIB;
/// The most that a client reads of one response.
pub const ANSWER_BYTES: u64 = 16 * MIB;
pub const WEBHOOK_BYTES: u64 = MIB;
/// The request's share of a 64 KB job record; the rest is for results.
pub const JOB_SPEC_BYTES: u64 = 24 * KIB;
pub const PROGRESS_BYTES: u64 = 14 * KIB;
/// A root's repository, directory and backend files, as JSON.
pub const ROOT_BYTES: u64 = 8 * KIB;
pub const BACKEND_STATE_BYTES: u64 = 2 * KIB;
/// The share of a 64 KB workspace record for its tags and the readers of its outputs.
pub const WORKSPACE_SETTINGS_BYTES: u64 = 24 * KIB;
pub const LABEL_BYTES: u64 = 256;
/// The summary of a state, or a state that the server summarises itself.
pub const SUMMARY_BYTES: u64 = 32 * MIB;
pub const MANUAL_DEPENDENCIES: usize = 10;
/// How many other workspaces' outputs one plan may read.
pub const OUTPUT_READS: usize = 50;
pub const INPUTS_BYTES: u64 = 2 * MIB;
/// Outputs, resources and edges must fit in one API response.
pub const RESULTS_BYTES: u64 = 3 * MIB;
pub const DISCOVERY_BYTES: u64 = 16 * MIB;
pub const BUNDLE_BYTES: u64 = GIB;
pub const BUNDLE_UNPACKED_BYTES: u64 = 4 * GIB;
pub const BUNDLE_FILES: u64 = 250_000;
/// The server holds a remote run's archive, or a module's, in memory while it checks it.
pub const CHECKED_ARCHIVE_BYTES: u64 = 256 * MIB;
/// How many of the files that one apply writes or removes are kept.
pub const CHANGED_FILES: usize = 50_000;
pub const CHANGED_FILES_BYTES: u64 = GIB;
pub const CHANGED_FILES_LIST_BYTES: u64 = 64 * MIB;
pub const ARTIFACT_BYTES: u64 = 2 * GIB;
pub const STATE_BYTES: u64 = 512 * MIB;
pub const CONFIG_FILE_BYTES: u64 = 32 * MIB;
pub const ENGINE_ARCHIVE_BYTES: u64 = 512 * MIB;
pub const CACHED_ARCHIVE_BYTES: u64 = GIB;
/// Per team. The cache's index must fit in one record.
pub const CACHE_BYTES: u64 = 10 * GIB;
pub const CACHE_ENTRIES: usize = 200;
pub const LOG_CHUNK_BYTES: u64 = MIB;
pub const LOG_LINE_BYTES: usize = 64 * KIB as usize;
pub const BOOT_FAILURE_BYTES: u64 = 4 * KIB;
pub const IDEMPOTENCY_KEY_BYTES: u64 = 256;
pub const PAGE_ITEMS: usize = 200;
/// A longer log keeps this much of its start, and [`LOG_TAIL_BYTES`] or more of its end.
pub const LOG_HEAD_BYTES: u64 = 96 * MIB;
pub const LOG_TAIL_BYTES: u64 = 2 * MIB;
/// A shorter secret is not masked, because it would match all over the log.
pub const MASKED_BYTES: usize = 4;
pub const REASON_BYTES: u64 = KIB;
pub const HOOKS: usize = 100;
pub const HOOK_BYTES: u64 = 8 * KIB;
pub const TEAMS: usize = 1000;
/// Per team.
pub const FREEZES: usize = 100;
pub const MEMBERS: usize = 400;
pub const TEMPLATE_ACCESS_BYTES: u64 = 8 << 10;
/// A team's members or a group, as JSON.
pub const USER_LIST_BYTES: u64 = 60 << 10;
pub const GROUPS: usize = 200;
pub const RUNNER_KEYS: usize = 200;
pub const VARIABLE_SETS: usize = 100;
pub const VARIABLE_NAME_BYTES: u64 = 256;
pub const VARIABLE_BYTES: u64 = 16 * KIB;
/// A variable set must fit in one record.
pub const VARIABLE_SET_BYTES: u64 = 60 * KIB;
/// A job's variables from all sets must fit in one API response, together with its inputs.
pub const JOB_VARIABLES_BYTES: u64 = MIB;
pub const BLUEPRINT_BYTES: u64 = 3 * MIB;
pub const README_BYTES: u64 = 256 * KIB;
/// A template's variables are stored, encrypted, in its version's record.
pub const TEMPLATE_VARIABLES_BYTES: u64 = 32 * KIB;
/// A job's record holds both the current and the previous build's values.
pub const PARAMETER_VALUES_BYTES: u64 = 6 * KIB;
pub const PARAMETERS: usize = 100;
pub const PRESETS: usize = 50;
/// Per template, across all its presets.
pub const PREBUILDS: usize = 200;
/// Per workspace.
pub const PENDING_BUILDS: usize = 10;
/// Per template.
pub const PENDING_IMPORTS: usize = 10;
pub const WORKSPACE_TIMER: Duration = Duration::from_secs(3660 * 24 * 3600);
/// How many timing spans a job keeps; later spans are dropped.
pub const SPANS: usize = 20_000;
/// An agent keeps fewer files than this, so any extra files were written by the job.
pub const SALVAGED_FILES: usize = 16;
pub const DRIFT_RULES: usize = 100;
pub const DRIFT_INTERVALS: RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(90 * 24 * 3600);
/// How many drifted resources a workspace's record lists. The drift check's job lists the rest.
pub const DRIFTED_RESOURCES: usize = 50;
pub const NOTIFICATIONS: usize = 20;
pub const APPROVAL_RULES: usize = 100;
/// Per plan.
pub const APPROVALS: usize = 10;
/// In the config, and pushed by each team.
pub const POLICY_SETS: usize = 50;
/// A pushed set must fit in one request.
pub const POLICY_SET_BYTES: u64 = 3 * MIB;
/// How many of a plan's violations are listed, the strictest first.
pub const VIOLATIONS: usize = 200;
pub const VIOLATION_BYTES: usize = 4 * KIB as usize;
/// The JSON of a plan that policies see.
pub const POLICY_INPUT_BYTES: u64 = 256 * MIB;
pub const BREAK_GLASS_TIME: Duration = Duration::from_secs(24 * 3600);
pub const OIDC_GROUPS: usize = 200;
/// How many entries one filtered list call scans.
pub const SEARCHED_ITEMS: usize = 1000;
pub const TOKEN_LIFE: Duration = Duration::from_secs(366 * 24 * 3600);
/// Per user token, after a burst of [`CALLS_AT_ONCE`].
pub const CALLS_PER_SECOND: u32 = 200;
pub const CALLS_AT_ONCE: u32 = 2000;
/// How many times as many calls an admin's token may make, for an import or a restore.
pub const ADMIN_CALLS_FACTOR: u32 = 5;

/// Refuses a `count` of `things` over `limit`, naming both.
pub fn check_count(things: &str, count: usize, limit: usize) -> Result<(), Problem> {
    let message = || format!("that would be over the limit of {limit} {things}");
    if count <= limit { Ok(()) } else { Err(Problem::new(ProblemCode::TooLarge, message())) }
}

/// Refuses a `size` over `limit`, naming both.
pub fn check(what: &str, size: u64, limit: u64) -> Result<(), Problem> {
    if size <= limit { Ok(()) } else { Err(exceeded(what, limit)) }
}

/// Refuses a `value` whose JSON is over `limit`.
pub fn check_json(what: &str, value: &impl serde::Serialize, limit: u64) -> Result<(), Problem> {
    check(what, serde_json::to_vec(value).map_or(u64::MAX, |json| json.len() as u64), limit)
}

pub fn exceeded(what: &str, limit: u64) -> Problem {
    Problem::new(ProblemCode::TooLarge, format!("{what} is over the limit of {}", bytes(limit)))
}

fn bytes(size: u64) -> String {
    [(GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")]
        .into_iter()
        .find(|(unit, _)| size.is_multiple_of(*unit))
        .map_or_else(|| format!("{size} bytes"), |(unit, name)| format!("{} {name}", size / unit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusal_names_the_thing_and_its_limit() {
        assert_eq!(check("the state", STATE_BYTES, STATE_BYTES), Ok(()));
        let refusal = check("the state", STATE_BYTES + 1, STATE_BYTES).unwrap_err();
        assert_eq!(refusal.message, "the state is over the limit of 512 MiB");
    }
}
