//! A syntax error on a runner, which gets an engine just to word it.

use tfleet_model::{EngineKind, Inputs, Problem};
use tfleet_process::Shell;

use super::{Engine, Requirement, default_kind, pinned};
use crate::config::Unparsed;
use crate::stages::WorkDir;
use crate::{Log, Result, Supply};

/// Puts a syntax error of the parse stage in the engine's words. Any other problem stays as it is.
pub async fn diagnose(
    problem: Problem,
    (work, inputs): (&WorkDir, &Inputs),
    kind: Option<EngineKind>,
    (supply, shell, log): (&Supply, &Shell, &Log),
) -> Problem {
    let Ok(root) = work.find_root() else { return problem };
    let Some(file) = Unparsed::behind(&problem, &root, inputs) else { return problem };
    let kind = kind.unwrap_or_else(|| default_kind(&root, &work.tree(), None, shell));
    let found: Result<_> = async {
        let requirement = Requirement::new(kind, &[], pinned(kind, &root, &work.tree())?)?;
        Engine::find(&requirement, supply, shell, log).await
    }
    .await;
    match found {
        Ok(engine) => file.diagnose(problem, shell.command(&engine.path), &shell.scratch).await,
        Err(_) => problem,
    }
}
