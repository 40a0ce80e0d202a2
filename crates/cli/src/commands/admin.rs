//! `team`, `member`, `group`, `token`, `freeze` and `unfreeze`.

use std::process::ExitCode;

use serde_json::json;
use tfleet_api_types::{
    FreezeRequest, FreezeScope, Group, MembersRequest, TokenRequest, TokenView,
};
use tfleet_client::Client;
use tfleet_types::{Freeze, Problem, TokenId, millis};

use super::Outcome;
use crate::args::{FreezeArgs, GroupCommand, InTeam, MemberCommand, TeamCommand, TokenCommand};
use crate::ui;
use crate::ui::Output;

pub(super) async fn team(command: TeamCommand, client: &Client, output: Output) -> Outcome {
    match command {
        TeamCommand::Create { name } => output.result(&client.create_team(name).await?, |team| {
            format!("Team {0} is ready. Give it a token with `tfleet token create USER --team {0} --role admin`.\n", team.name)
        })?,
        TeamCommand::List => output.result(&client.teams().await?, |teams| {
            ui::table(["TEAM"], teams.iter().map(|team| [team.name.to_string()]), "No teams.")
        })?,
        TeamCommand::Revoke { name } => {
            if client.caller().await?.team == name {
                let problem = Problem::invalid("you cannot revoke your own team: your token would stop working partway through");
                return Err(problem.hint("revoke your team's tokens one by one").into());
            }
            let mut tokens = client.tokens(&name).await?;
            tokens.retain(|token| token.id != TokenId::admin());
            for token in &tokens {
                client.revoke_token(&name, &token.id).await?;
            }
            for key in client.keys(&name).await? {
                client.revoke_key(&name, &key.id).await?;
            }
            output.result(&tokens, |tokens| format!("Revoked the tokens of team {name}: {}.\n", tokens.len()))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn member(
    args: InTeam<MemberCommand>,
    client: &Client,
    output: Output,
) -> Outcome {
    let (command, team) = args.resolve(client).await?;
    let mut view = client.members(&team).await?;
    let (members, if_version) = (view.members.clone(), Some(view.version));
    let mut request =
        MembersRequest { members, if_version, remove: None, manager: None, release: false };
    match &command {
        MemberCommand::List => {}
        MemberCommand::Set { user, role } => drop(request.members.insert(user.clone(), *role)),
        MemberCommand::Remove { user } => request.remove = Some(user.clone()),
        MemberCommand::Unlink { user } => {
            let said =
                |_: &_| format!("The next account that signs in as {user} gets that name.\n");
            output.result(&client.unlink_user(user.clone()).await?, said)?;
            return Ok(ExitCode::SUCCESS);
        }
        MemberCommand::Release => (request.manager, request.release) = (view.manager.clone(), true),
    }
    if !matches!(command, MemberCommand::List) {
        view = client.set_members(&team, &request).await?;
    }
    output.result(&view, |view| {
        let rows = view.members.iter().map(|(user, role)| [user.to_string(), role.as_str().into()]);
        let removed = view.removed.iter().map(|user| [user.to_string(), "(removed)".into()]);
        ui::table(["MEMBER", "ROLE"], rows.chain(removed), "No members.")
    })?;
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn group(args: InTeam<GroupCommand>, client: &Client, output: Output) -> Outcome {
    let (command, team) = args.resolve(client).await?;
    let change = match command {
        GroupCommand::List => None,
        GroupCommand::Set { name, users } => Some((name, users)),
        GroupCommand::Delete { name } => {
            if client.groups(&team).await?.iter().all(|it| it.name != name) {
                return Err(
                    Problem::not_found(format!("team `{team}` has no group `{name}`")).into()
                );
            }
            Some((name, Vec::new()))
        }
    };
    if let Some((name, users)) = change {
        let group = Group { name, members: users.into_iter().collect(), manager: None };
        client.save_group(&team, &group).await?;
    }
    output.result(&client.groups(&team).await?, |groups| {
        let members =
            |it: &Group| Vec::from_iter(it.members.iter().map(|it| it.as_str())).join(", ");
        ui::table(
            ["GROUP", "MEMBERS"],
            groups.iter().map(|it| [it.name.to_string(), members(it)]),
            "No groups.",
        )
    })?;
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn token(args: InTeam<TokenCommand>, client: &Client, output: Output) -> Outcome {
    let (command, team) = args.resolve(client).await?;
    let expiry =
        |token: &TokenView| token.expires_at.map_or_else(|| "never".into(), |at| at.to_string());
    match command {
        TokenCommand::Create { user, role, expires } => {
            let request = TokenRequest { user, role, expires_in_ms: expires.map(millis) };
            let issued = client.create_token(&team, &request).await?;
            output.result(&issued, |issued| format!("{}\n", issued.token.expose()))?;
            ui::note(&format!(
                "This is {}, good until {}. It is not shown again.",
                issued.about.id,
                expiry(&issued.about)
            ));
        }
        TokenCommand::List => output.result(&client.tokens(&team).await?, |tokens| {
            let row = |token: &TokenView| {
                [
                    token.id.to_string(),
                    token.user.clone(),
                    token.role.as_str().into(),
                    expiry(token),
                ]
            };
            ui::table(["TOKEN", "USER", "ROLE", "EXPIRES"], tokens.iter().map(row), "No tokens.")
        })?,
        TokenCommand::Revoke { id } => {
            if !client.revoke_token(&team, &id).await?.revoked {
                let problem = Problem::not_found(format!("team `{team}` has no token `{id}`"));
                return Err(problem.hint(format!("see `tfleet token list --team {team}`")).into());
            }
            output
                .result(&json!({"id": id, "revoked": true}), |_| format!("{id} is revoked.\n"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn table(freezes: &[Freeze]) -> String {
    let row = |Freeze { team, glob, reason, by, at }: &Freeze| {
        let team = team.as_ref().map_or_else(|| "(all)".into(), ToString::to_string);
        [glob.to_string(), team, at.to_string(), by.clone(), reason.clone()]
    };
    ui::table(
        ["FROZEN", "TEAM", "SINCE", "BY", "REASON"],
        freezes.iter().map(row),
        "No freeze is in force now.",
    )
}

pub(super) async fn freeze(
    FreezeArgs { scope, reason, list }: FreezeArgs,
    client: &Client,
    output: Output,
) -> Outcome {
    if let Some(reason) = reason.filter(|_| !list) {
        let freeze = client.freeze(&FreezeRequest { scope: scope.into(), reason }).await?;
        if freeze.team == Some(client.caller().await?.team)
            && !client.workspaces().await?.iter().any(|it| freeze.glob.matches(&it.name))
        {
            ui::warn(&format!("`{}` matches no workspace yet", freeze.glob));
        }
        ui::note("An apply that has already begun goes on; `tfleet job cancel` stops it.");
    }
    output.result(&client.freezes().await?, |freezes| table(freezes))?;
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn unfreeze(scope: FreezeScope, client: &Client, output: Output) -> Outcome {
    let before = client.freezes().await?;
    let own = client.caller().await?.team;
    let team = Some(scope.team.clone().unwrap_or(own)).filter(|_| !scope.all_teams);
    let is_meant = |freeze: &Freeze| freeze.glob == scope.glob && freeze.team == team;
    if !before.is_empty() && !before.iter().any(is_meant) {
        return Err(Problem::not_found(format!("there is no such freeze of `{}`", scope.glob))
            .hint("give the glob, and --team or --all-teams, as `tfleet freeze --list` shows them")
            .into());
    }
    output.result(&client.unfreeze(&scope).await?, |freezes| table(freezes))?;
    Ok(ExitCode::SUCCESS)
}
