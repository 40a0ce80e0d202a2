//! Gets an engine on the runner only to report a syntax error in the engine's own words.

use tfleet_cache::ToolSources;
use tfleet_files::WorkDir;
use tfleet_hcl::Unparsed;
use tfleet_hcl::version_files::pinned;
use tfleet_log::Log;
use tfleet_process::Shell;
use tfleet_types::{EngineKind, Inputs, Problem, Result};

use crate::{Engine, Requirement, default_kind};

/// Replaces a syntax error from the parse stage with the engine's. Other problems are unchanged.
pub async fn diagnose(
    problem: Problem,
    (work, inputs): (&WorkDir, &Inputs),
    kind: Option<EngineKind>,
    (tools, shell, log): (&ToolSources, &Shell, &Log),
) -> Problem {
    let Ok(root) = work.find_root() else { return problem };
    let Some(file) = Unparsed::behind(&problem, &root, inputs) else { return problem };
    let kind = kind.unwrap_or_else(|| default_kind(&root, &work.tree(), None, shell));
    let found: Result<_> = async {
        let requirement = Requirement::new(kind, &[], pinned(kind, &root, &work.tree())?)?;
        Engine::find(&requirement, tools, shell, log).await
    }
    .await;
    match found {
        Ok(engine) => file.diagnose(problem, shell.command(&engine.path), &shell.scratch).await,
        Err(_) => problem,
    }
}
