//! Terragrunt support: Terragrunt prepares each engine command, and tfleet runs it.
//!
//! If Terragrunt ran the engine, it would add pipes, send SIGINT late and repeatedly, and might
//! retry an apply. So it is given a [stand-in](stand_in) as its engine. The stand-in reports its
//! directory, arguments and environment, and waits while tfleet runs the real engine.

pub mod arguments;
pub mod cache;
pub mod dependencies;
pub mod disk;
pub mod output;
pub mod references;
pub mod session;
pub mod stand_in;

use std::path::Path;

pub use cache::{check_no_stray_state, selected_cli_workspace};
pub use stand_in::act_as_stand_in;
use tfleet_types::{Problem, Result};

pub const PROGRAM: &str = "terragrunt";
pub const UNIT_FILES: [&str; 2] = ["terragrunt.hcl", "terragrunt.hcl.json"];
pub const STACK_FILE: &str = "terragrunt.stack.hcl";
pub const CACHE_DIR: &str = ".terragrunt-cache";

/// Whether `dir` is a Terragrunt unit. A stack is refused, so it is not mistaken for a plain root.
pub fn is_unit(dir: &Path) -> Result<bool> {
    if dir.join(STACK_FILE).is_file() {
        return Err(Problem::invalid(format!(
            "the directory holds a {STACK_FILE}, and tfleet does not run Terragrunt's stacks"
        ))
        .hint("run `terragrunt stack generate`, and then each unit in .terragrunt-stack"));
    }
    Ok(has_unit_file(dir))
}

pub fn has_unit_file(dir: &Path) -> bool {
    UNIT_FILES.iter().any(|name| dir.join(name).is_file())
}
