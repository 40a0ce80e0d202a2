//! Questions at a terminal.

use std::io::Write;

use nix::sys::termios::{LocalFlags, SetArg, tcgetattr, tcsetattr};
use tfleet_parameters::{Scope, check_value, normalize_value};
use tfleet_types::{Parameter, Problem};

use super::template::constraints;
use super::{BOLD, RED, note, paint, plain};
use crate::follow::Interrupts;

/// Prints the question, and returns the typed line, trimmed.
pub(crate) async fn ask(question: String) -> Result<String, Problem> {
    let _ = write!(std::io::stderr(), "{}", plain(question));
    match tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await {
        Ok(Some(Ok(line))) => Ok(line.trim().to_owned()),
        _ => Err(Problem::failed("no answer came, so nothing was changed")),
    }
}

/// Like [`ask`], but does not echo what is typed.
pub(crate) async fn ask_hidden(question: &str) -> Result<String, Problem> {
    let (terminal, mut interrupts) = (std::io::stdin(), Interrupts::listen()?);
    let failed = |error| Problem::failed(format!("could not hide what you type: {error}"));
    let usual = tcgetattr(&terminal).map_err(failed)?;
    let mut quiet = usual.clone();
    quiet.local_flags = quiet.local_flags.difference(LocalFlags::ECHO).union(LocalFlags::ECHONL);
    tcsetattr(&terminal, SetArg::TCSANOW, &quiet).map_err(failed)?;
    let answer = tokio::select! {
        answer = ask(question.to_owned()) => answer,
        () = interrupts.next() => Err(Problem::failed("interrupted")),
    };
    tcsetattr(&terminal, SetArg::TCSANOW, &usual).map_err(failed)?;
    answer
}

/// Prompts until the value is valid. Returns `None` if the user accepts the default.
pub(crate) async fn ask_for(parameter: &Parameter) -> Result<Option<String>, Problem> {
    let Parameter { name, display_name, description, default, required, .. } = parameter;
    let title = if display_name.is_empty() { name } else { display_name };
    note(&format!("\n{} ({})", paint(BOLD, plain(title)), plain(constraints(parameter))));
    description.lines().for_each(|line| note(&plain(format!("  {line}"))));
    let question = if *required { format!("{name}: ") } else { format!("{name} [{default}]: ") };
    loop {
        let answer = ask(question.clone()).await?;
        if answer.is_empty() && !required {
            return Ok(None);
        }
        let checked = normalize_value(parameter, &answer)
            .and_then(|it| check_value(parameter, &it, &Scope::default()));
        match checked {
            _ if answer.is_empty() => note(&paint(RED, "it needs a value")),
            Ok(()) => return Ok(Some(answer)),
            Err(problem) => note(&paint(RED, plain(problem.message))),
        }
    }
}
