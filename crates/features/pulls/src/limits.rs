//! What keeps records and comments within their sizes. `docs/guides/pull-requests.md` lists those that
//! users can meet.

/// The most that GitHub sends.
pub(crate) const DELIVERY_BYTES: u64 = 25 * 1024 * 1024;
pub(crate) const COMMAND_BYTES: usize = 1000;
/// Commands that have come and are not yet read, for each pull request.
pub(crate) const UNREAD_COMMANDS: usize = 25;
/// Commands that wait for the roots to be found.
pub(crate) const WAITING_COMMANDS: usize = 10;
/// Comments are numbered in order, so those before the ones remembered count as heard.
pub(crate) const REMEMBERED_COMMENTS: usize = 200;
pub(crate) const ANSWERS: usize = 3;
pub(crate) const OVERRIDES: usize = 5;
/// Warnings and removed roots, each.
pub(crate) const REMARKS: usize = 15;
pub(crate) const ERROR_BYTES: usize = 3000;
pub(crate) const ROOT_BYTES: u64 = 40 * 1024;
/// Other pull requests that are told at once when a workspace is held or freed, or when their
/// commit has a new pipeline.
pub(crate) const WATCHERS: usize = 200;
/// A longer comment is slow to load, even where a forge takes it.
pub(crate) const COMMENT_BYTES: usize = 65_000;
/// With more roots, only those that fail get a status of their own. GitHub allows 500 writes an
/// hour.
pub(crate) const ROOT_STATUSES: usize = 50;
/// What a Lambda can answer with.
pub(crate) const PAGE_BYTES: u64 = 4 * 1024 * 1024;
