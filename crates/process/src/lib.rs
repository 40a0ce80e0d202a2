//! Runs commands that can be stopped, and ends all the processes of a runner.

mod family;
mod lines;
mod shell;

pub use family::{Family, MARK};
pub use lines::Lines;
pub use shell::{Exit, Shell, Stop};
