//! Runs commands that can be stopped, and ends all the processes of a runner.

mod descendants;
mod disk;
mod family;
mod helper;
mod lines;
mod memory;
mod orphans;
mod shell;

pub use descendants::{Descendant, descendants, kill_descendants_except};
pub use disk::{LOW_DISK_BYTES, free_disk, job_disk_limit};
pub use family::{MARK, RunnerProcesses, is_suspended};
pub use helper::Helper;
pub use lines::Lines;
pub use memory::{available_memory, total_memory};
pub use orphans::adopt_orphans;
pub use shell::{Exit, Shell, Stop};
mod search_path;
pub use search_path::{find_all_on_path, program_on_path};
