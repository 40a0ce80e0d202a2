//! What provisioners print on a slow machine.

use super::Sandbox;

/// All provisioner output, without whitespace. An engine that stalls for 100 ms, as it does in an
/// emulated guest, splits the line there and trims the pieces.
pub(crate) fn provisioners_said(log: &str) -> String {
    let pieces = log.lines().filter_map(|line| Some(line.split_once("(local-exec): ")?.1));
    let printed = pieces.filter(|piece| !piece.starts_with("Executing: "));
    printed.flat_map(str::split_whitespace).collect()
}

impl Sandbox {
    /// Waits for `word` in the provisioners' output, for a job that shares no file with the test.
    #[track_caller]
    pub(crate) fn wait_for_provisioner(&self, job: &str, word: &str) {
        let mut follower = self.start(&format!("job logs {job}"));
        follower.wait_for(word, |log| provisioners_said(log).contains(word));
    }
}
