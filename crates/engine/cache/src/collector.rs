//! Tunes Go's garbage collector, in which engines and providers spend a third of their time.

use std::collections::BTreeMap;
use std::ffi::OsString;

const GROWTH: &str = "GOGC";
const LIMIT: &str = "GOMEMLIMIT";
/// A Go program that needs more than `GOMEMLIMIT` collects garbage constantly, which is slower than
/// Go's default. So no lower limit is set.
const LEAST_LIMIT: u64 = 1 << 30;

/// Makes Go processes collect garbage less often, until `processes` of them use half of `memory`.
pub fn tune_go_gc(env: &mut BTreeMap<OsString, OsString>, memory: u64, processes: usize) {
    let limit = memory / 2 / processes.max(1) as u64;
    if limit >= LEAST_LIMIT && !env.contains_key(&OsString::from(GROWTH)) {
        env.insert(GROWTH.into(), "400".into());
        env.entry(LIMIT.into()).or_insert_with(|| format!("{}MiB", limit >> 20).into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn relaxed(given: &[(&str, &str)], gibibytes: u64, processes: usize) -> Vec<String> {
        let mut env = given.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        tune_go_gc(&mut env, gibibytes << 30, processes);
        env.iter().map(|(name, value)| format!("{}={}", name.display(), value.display())).collect()
    }

    #[test]
    fn processes_share_half_of_the_memory_and_a_small_share_changes_nothing() {
        assert_eq!(relaxed(&[], 16, 4), ["GOGC=400", "GOMEMLIMIT=2048MiB"]);
        assert_eq!(relaxed(&[], 16, 9), [""; 0]);
    }

    #[test]
    fn users_own_setting_wins() {
        assert_eq!(relaxed(&[("GOGC", "50")], 16, 4), ["GOGC=50"]);
        assert_eq!(relaxed(&[("GOMEMLIMIT", "1GiB")], 16, 4), ["GOGC=400", "GOMEMLIMIT=1GiB"]);
    }
}
