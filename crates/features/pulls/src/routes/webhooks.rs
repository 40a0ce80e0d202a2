//! Verifies a forge's delivery, and records it. Nothing here calls the forge.

use std::collections::BTreeSet;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use tfleet_config::{ForgeKind, Repository};
use tfleet_control::Result;
use tfleet_http::{Refusal, read_body, routes};
use tfleet_ports::{Delivery, Forge, ForgeEvent, WebhookEvent};
use tfleet_types::{Problem, ProblemCode, shorten};

use super::{RouteState, Routes};
use crate::event::Receipt;
use crate::limits::DELIVERY_BYTES;

pub(super) fn routes() -> Routes {
    routes![forge_webhook]
}

fn unproven(message: impl Into<String>) -> Problem {
    Problem::new(ProblemCode::Unauthenticated, message)
}

/// Receive a forge's webhook, signed in that forge's own way.
#[utoipa::path(post, path = "/webhooks/{forge}", security(()), params(("forge" = inline(ForgeKind), Path)),
    request_body(description = "The forge's payload", content_type = "application/json"),
    responses(
        (status = 202, description = "Recorded", body = Receipt),
        (status = 200, description = "Ignored", body = Receipt)))]
async fn forge_webhook(
    State(parts): State<RouteState>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Receipt>), Refusal> {
    let kind = uri.path().rsplit('/').next().unwrap_or_default();
    let repositories = parts.control.config().repositories.iter();
    let on_forge: Vec<_> =
        repositories.filter(|it| it.forge().is_some_and(|it| it.kind.as_str() == kind)).collect();
    let Some(forge) = on_forge.first().and_then(|it| parts.pulls.forges.get(&it.name)) else {
        let message = format!("no repository in the config is on {:?}", shorten(kind, 100));
        return Err(unproven(message).hint("the forges are github, gitlab and gitea").into());
    };

    let body = read_body(body, DELIVERY_BYTES).await?;
    let headers = headers.iter().filter_map(|(name, it)| Some((name.as_str(), it.to_str().ok()?)));
    let delivery = Delivery { headers: headers.collect(), body: &body };
    let receipt = parts.receive(&**forge, &on_forge, &delivery).await?;
    let is_accepted = matches!(receipt, Receipt::Accepted(_));
    Ok((if is_accepted { StatusCode::ACCEPTED } else { StatusCode::OK }, Json(receipt)))
}

impl RouteState {
    async fn receive(
        &self,
        forge: &dyn Forge,
        repositories: &[&Repository],
        delivery: &Delivery<'_>,
    ) -> Result<Receipt> {
        let notice = forge.read(delivery);
        let project = notice.as_ref().ok().and_then(|notice| notice.project.as_deref());
        let is_meant = |repository: &&Repository| {
            repository
                .forge()
                .zip(project)
                .is_some_and(|(it, p)| it.project.eq_ignore_ascii_case(p))
        };
        let meant: Vec<_> = repositories.iter().copied().filter(is_meant).collect();
        // An App's or a group's hook also sends events of other projects. Refusing those would get
        // the hook disabled, so they are ignored if any of our secrets signed them.
        let signers = if meant.is_empty() { repositories } else { &meant };
        let Some(repository) = self.signer(forge, signers, delivery).await? else {
            let hint =
                "set the webhook's secret on the forge to the repository's complete webhook secret";
            return Err(unproven("the webhook's signature does not match").hint(hint).into());
        };
        match notice {
            // GitLab disables a hook that is answered with errors.
            Err(problem) => Ok(Receipt::Ignored(problem.message)),
            Ok(WebhookEvent { event: ForgeEvent::Ignored(why), .. }) => Ok(Receipt::Ignored(why)),
            _ if meant.is_empty() => Ok(Receipt::Ignored("the config lacks its repository".into())),
            Ok(WebhookEvent { event, .. }) => self.pulls.record(repository, event).await,
        }
    }

    async fn signer<'a>(
        &self,
        forge: &dyn Forge,
        repositories: &[&'a Repository],
        delivery: &Delivery<'_>,
    ) -> Result<Option<&'a Repository>> {
        let mut tried = BTreeSet::new();
        for repository in repositories {
            if tried.insert(repository.webhook_secret())
                && let Some(secret) = self.control.vault().webhook_secret(repository).await?
                && forge.is_signed(delivery, &secret)
            {
                return Ok(Some(repository));
            }
        }
        Ok(None)
    }
}
