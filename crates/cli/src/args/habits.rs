//! Advice for the engine's commands and flags that tfleet lacks. Without it, clap would suggest
//! whatever is spelt most alike.

use clap::error::{ContextKind, Error, ErrorKind};

const RUN_IT_YOURSELF: &str = "it needs no state, so run it with `terraform` or `tofu`";
const WITH_A_CLOUD_BLOCK: &str = "with a `cloud` block, `terraform` and `tofu` run it on tfleet's state; see docs/guides/cloud-block.md";

fn advice(word: &str) -> Option<&'static str> {
    Some(match word {
        "init" | "get" | "--upgrade" | "--reconfigure" => {
            "every job runs `init` by itself; to upgrade providers, run `terraform init -upgrade` and keep the lock file"
        }
        "fmt" | "validate" | "providers" | "version" | "modules" => RUN_IT_YOURSELF,
        "console" | "replace-provider" | "untaint" => WITH_A_CLOUD_BLOCK,
        "query" => {
            "run it with `terraform` on a copy of the root, and commit the `import` blocks that it writes"
        }
        "taint" => "use `tfleet apply --replace ADDRESS`",
        "refresh" => "use `tfleet apply --refresh-only`",
        "show" => {
            "use `tfleet job show JOB` for a plan, or `tfleet state show ADDRESS` for a resource"
        }
        "new" | "select" => {
            "name the workspace in each command, with --workspace or --cli-workspace"
        }
        "--lock" => {
            "a plan takes no lock, and a change always does; --lock-timeout limits the wait"
        }
        "--state" | "--state-out" | "--backup" => {
            "tfleet keeps every version of the state; see `tfleet state pull` and `push`"
        }
        "--compact-warnings" => "leave it out",
        _ => return None,
    })
}

pub(super) fn with_advice(error: Error) -> Error {
    let context = match error.kind() {
        ErrorKind::InvalidSubcommand => ContextKind::InvalidSubcommand,
        ErrorKind::UnknownArgument => ContextKind::InvalidArg,
        _ => return error,
    };
    let word = error.get(context).map(ToString::to_string).unwrap_or_default();
    match advice(&word) {
        Some(advice) => {
            Error::raw(error.kind(), format!("tfleet has no `{word}` here\n\nhint: {advice}\n"))
        }
        None => error,
    }
}
