//! Inspects the state lock of the root's own backend.

use tfleet_files::Context;
use tfleet_releases::Capability;
use tfleet_types::{DeadLockOwner, Problem, Result, Timestamp};

use crate::Root;

/// A lock as the engines describe it when they cannot take it.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Lock {
    pub id: String,
    who: String,
    created: Option<Timestamp>,
}

impl Lock {
    fn read(&mut self, line: &str) {
        let Some((field, value)) = line.trim_start_matches(['│', ' ']).split_once(':') else {
            return;
        };
        let value = value.trim();
        match field {
            "ID" => value.clone_into(&mut self.id),
            "Who" => value.clone_into(&mut self.who),
            "Created" => {
                // Go appends the zone's name, which is redundant after the offset.
                let time: Vec<_> = value.split(' ').take(3).collect();
                let time = jiff::Timestamp::strptime("%Y-%m-%d %H:%M:%S%.f %z", time.join(" "));
                self.created = time.ok().map(Timestamp::from);
            }
            _ => {}
        }
    }

    pub(crate) fn is_of(&self, dead: &DeadLockOwner) -> bool {
        self.created.is_some_and(|created| dead.took(&self.who, created))
    }
}

impl std::fmt::Display for Lock {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "lock {}, which {} took", self.id, self.who)?;
        self.created.map_or(Ok(()), |created| write!(f, " at {created}"))
    }
}

impl Root {
    /// Returns the current lock, if any. No command shows a lock, so this runs a command that needs
    /// the lock but changes nothing, and reads its error.
    pub(crate) async fn find_lock(&self) -> Result<Option<Lock>> {
        let probe = ["state", "rm", "-no-color", "-dry-run", "-lock-timeout=0s"];
        let mut command = self.command_with(Capability::BackendVariables, &probe);
        command.arg("tfleet_probe.none");
        let mut lock = Lock::default();
        self.shell
            .run(command, None, |line| lock.read(line))
            .await
            .doing("run", &self.engine.path)?;
        Ok(Some(lock).filter(|lock| !lock.id.is_empty()))
    }

    /// Fails if the `dead` job seems to have left a lock. The lock is never released automatically,
    /// since a person on the same host could have taken it at that time.
    pub async fn check_no_orphaned_lock(&self, dead: &DeadLockOwner) -> Result<()> {
        let Some(lock) = self.find_lock().await?.filter(|lock| lock.is_of(dead)) else {
            return Ok(());
        };
        let message =
            format!("the backend has an orphaned {lock}: its engine died in {}", dead.job);
        Err(Problem::conflict(message).hint(format!(
            "release it with `tfleet force-unlock {}`, given the same root and settings",
            lock.id
        )))
    }
}

#[cfg(test)]
mod tests {
    use tfleet_types::LockOwner;

    use super::*;

    #[test]
    fn lock_is_the_dead_jobs_only_if_taken_on_its_host_in_its_time() {
        let at = |seconds: u64| Timestamp::from_millis(1_767_225_600_000 + seconds * 1000);
        let locker = LockOwner { host: "ip-10-0-0-1".into(), since: at(10) };
        let dead = DeadLockOwner { job: "job-1".parse().unwrap(), locker, until: at(20) };
        for (who, created, expected) in [
            ("tfleet@ip-10-0-0-1", "2026-01-01 00:00:15.123456789 +0000 UTC", true),
            ("tfleet@ip-10-0-0-1", "2026-01-01 01:00:15 +0100 CET", true),
            ("tfleet@ip-10-0-0-1", "2026-01-01 00:00:21 +0000 UTC", false),
            ("tfleet@ip-10-0-0-1", "2026-01-01 00:00:09 +0000 UTC", false),
            ("tfleet@ip-10-0-0-11", "2026-01-01 00:00:15 +0000 UTC", false),
            ("tfleet@ip-10-0-0-1", "lately", false),
        ] {
            let mut lock = Lock::default();
            format!("Lock Info:\n│   ID:  a-b\n  Who:  {who}\n  Created:  {created}")
                .lines()
                .for_each(|line| lock.read(line));
            assert_eq!((&*lock.id, lock.is_of(&dead)), ("a-b", expected), "{who} {created}");
        }
    }
}
