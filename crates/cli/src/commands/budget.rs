//! `budget`.

use std::process::ExitCode;

use tfleet_api_types::BudgetRequest;
use tfleet_client::Client;

use super::Outcome;
use crate::args::{BudgetCommand, InTeam};
use crate::ui;
use crate::ui::{Output, or_dash};

pub(super) async fn run(args: InTeam<BudgetCommand>, client: &Client, output: Output) -> Outcome {
    let (command, team) = args.resolve(client).await?;
    let change = match command {
        BudgetCommand::Show => None,
        BudgetCommand::Set { limit, of } => {
            Some(BudgetRequest { of: of.into(), limit: Some(limit) })
        }
        BudgetCommand::Unset(of) => Some(BudgetRequest { of: of.into(), limit: None }),
    };
    let budgets = match change {
        Some(change) => client.set_budget(&team, &change).await?,
        None => client.budgets(&team).await?,
    };
    output.result(&budgets, |budgets| {
        let whole = [format!("team {team}"), or_dash(budgets.limit), budgets.spent.to_string()];
        let each =
            budgets.each_owner.map(|limit| ["each owner".into(), limit.to_string(), "-".into()]);
        let owners = budgets
            .owners
            .iter()
            .map(|it| [it.owner.clone(), or_dash(it.limit), it.spent.to_string()]);
        ui::table(
            ["OF", "DAILY BUDGET", "SPENT"],
            [whole].into_iter().chain(each).chain(owners),
            "",
        )
    })?;
    Ok(ExitCode::SUCCESS)
}
