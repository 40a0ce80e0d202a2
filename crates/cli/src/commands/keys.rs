//! `key` and `identity`.

use std::process::ExitCode;

use tfleet_client::Client;

use super::Outcome;
use crate::args::{IdentityCommand, KeyRingCommand};
use crate::ui::{self, Output};
use std::cmp::Ordering;
use tfleet_api_types::{KeyRingView, RotateRequest};
use tfleet_files::Context;
use tfleet_types::{KeyKind, KeyVersion, millis};

pub(super) async fn key(command: KeyRingCommand, client: &Client, output: Output) -> Outcome {
    let rings = match command {
        KeyRingCommand::List => client.key_rings().await?,
        KeyRingCommand::Retire { key } => vec![client.retire_key(key).await?],
        KeyRingCommand::Rotate { key, after } => {
            let ring =
                client.rotate_key(key, &RotateRequest { after_ms: after.map(millis) }).await?;
            if key == KeyKind::Identity {
                ui::note(
                    "If you serve exported discovery files, run `tfleet identity export` again before the new key takes over.",
                );
            }
            vec![ring]
        }
    };
    output.result(&rings, |rings| {
        ui::table(["KEY", "SECRET", "STATUS"], rings.iter().flat_map(rows), "")
    })?;
    Ok(ExitCode::SUCCESS)
}

fn rows(ring: &KeyRingView) -> impl Iterator<Item = [String; 3]> {
    ring.versions.iter().enumerate().map(|(index, KeyVersion { secret, active_at })| {
        let status = match index.cmp(&ring.active) {
            Ordering::Less => "old, and kept while it is needed".into(),
            Ordering::Equal => "in use".into(),
            Ordering::Greater => format!("takes over at {active_at}"),
        };
        [ring.kind.as_str().into(), secret.to_string(), status]
    })
}

pub(super) async fn identity(command: IdentityCommand, client: &Client, output: Output) -> Outcome {
    match command {
        IdentityCommand::Subjects { workspace } => {
            let identity = client.workspace_identity(&workspace).await?;
            if !identity.gets_tokens {
                ui::warn(&format!(
                    "workspace `{workspace}` gets no tokens until it is bound, or an admin sets --trusted true"
                ));
            }
            output.result(&identity, |it| {
                ui::fields(
                    [
                        ("Issuer", &it.issuer),
                        ("Id", &it.id),
                        ("Plan", &it.plan_subject),
                        ("Apply", &it.apply_subject),
                    ]
                    .map(|(name, text)| (name, Some(text.clone()))),
                )
            })?;
        }
        IdentityCommand::Export { dir } => {
            let (files, into) = (client.discovery_files().await?, dir.join(".well-known"));
            std::fs::create_dir_all(&into).doing("make", &into)?;
            for (name, json) in
                [("openid-configuration", &files.openid_configuration), ("jwks.json", &files.jwks)]
            {
                std::fs::write(into.join(name), format!("{json:#}\n")).doing("write in", &into)?;
            }
            let issuer = files.openid_configuration["issuer"].as_str().unwrap_or_default();
            output.result(&files, |_| {
                format!(
                    "Wrote {}. Serve both files as application/json below {issuer}/.well-known/\n",
                    into.display()
                )
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
