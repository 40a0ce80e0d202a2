//! Limits that bound the size of records and comments. `docs/guides/pull-requests.md` lists the
//! ones that users can reach.

/// The most that GitHub sends.
pub(crate) const DELIVERY_BYTES: u64 = 25 * 1024 * 1024;
pub(crate) const COMMAND_BYTES: usize = 1000;
/// Commands that have arrived but are not yet processed, per pull request.
pub(crate) const UNREAD_COMMANDS: usize = 25;
/// Commands that wait for the roots to be found.
pub(crate) const WAITING_COMMANDS: usize = 10;
/// Comment ids only increase, so an id below all the remembered ones counts as processed.
pub(crate) const REMEMBERED_COMMENTS: usize = 200;
pub(crate) const ANSWERS: usize = 3;
pub(crate) const OVERRIDES: usize = 5;
/// The most warnings to list, and the most removed roots.
pub(crate) const REMARKS: usize = 15;
pub(crate) const ERROR_BYTES: usize = 3000;
pub(crate) const ROOT_BYTES: u64 = 40 * 1024;
/// The most pull requests to mark as due when a workspace is held or freed, or when their commit
/// has a new pipeline.
pub(crate) const WATCHERS: usize = 200;
/// A longer comment is slow to load, even where a forge takes it.
pub(crate) const COMMENT_BYTES: usize = 65_000;
/// With more roots, only those that fail get a status of their own. GitHub allows 500 writes an
/// hour.
pub(crate) const ROOT_STATUSES: usize = 50;
/// The largest page that fits in a Lambda response.
pub(crate) const PAGE_BYTES: u64 = 4 * 1024 * 1024;
