//! Polls GitLab's API for recent events, since a disabled webhook keeps no deliveries to resend.

use serde::Deserialize;
use tfleet_ports::{Comment, ForgeError, ForgeEvent, ForgeResult};
use tfleet_types::{CommitHash, Timestamp};

use super::{EXTERNAL, GitLab, Note, Pipeline};
use crate::api::escape;
use crate::webhook::Push;

#[derive(Deserialize)]
struct Updated {
    iid: u64,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
struct Event {
    created_at: Timestamp,
    push_data: Option<PushData>,
}

#[derive(Deserialize)]
struct PushData {
    ref_type: String,
    #[serde(rename = "ref")]
    name: Option<String>,
    commit_from: Option<CommitHash>,
    commit_to: Option<CommitHash>,
}

impl GitLab {
    pub(super) async fn events_since(&self, since: Timestamp) -> ForgeResult<Vec<ForgeEvent>> {
        let url = self.api.in_repository("/events?action=pushed");
        let pushes = self.api.list_since(&url, since, |it: &Event| it.created_at).await?;
        let mut event: Vec<_> = pushes.into_iter().filter_map(push_event).collect();

        let url = self.api.in_repository("/merge_requests?state=all&order_by=updated_at");
        let requests = self.api.list_since(&url, since, |it: &Updated| it.updated_at).await?;
        for number in requests.into_iter().map(|it| it.iid) {
            event.push(ForgeEvent::Pull { number });
            let url = self.in_request(number, "/notes?order_by=created_at&sort=desc");
            let notes = self.api.list_since(&url, since, |it: &Note| it.created_at).await?;
            event.extend(notes.into_iter().filter_map(|note| note_event(number, note)));
        }

        let after = escape(&since.to_string());
        let url = self.api.in_repository(&format!("/pipelines?updated_after={after}"));
        let pipelines: Vec<Pipeline> = match self.api.list(&url).await {
            // The project has CI/CD turned off.
            Err(ForgeError::Refused(_)) => Vec::new(),
            other => other?,
        };
        event.extend(pipelines.into_iter().filter(|it| it.source != EXTERNAL).map(|it| {
            let number = it.merge_request();
            number.map_or(ForgeEvent::Pipeline { commit: it.sha }, |number| ForgeEvent::Pull {
                number,
            })
        }));
        Ok(event)
    }
}

fn push_event(event: Event) -> Option<ForgeEvent> {
    let push = event.push_data.filter(|it| it.ref_type == "branch")?;
    let reference = format!("refs/heads/{}", push.name?);
    Some(Push { reference, before: push.commit_from?, after: push.commit_to? }.into())
}

/// An edited note is left out: a maintainer may have changed its author's words.
fn note_event(number: u64, note: Note) -> Option<ForgeEvent> {
    let Note { id, author, body, system, created_at: written_at, updated_at } = note;
    let comment = Comment { id, author: author.into(), body, written_at };
    (!system && updated_at == Some(written_at)).then_some(ForgeEvent::Comment { number, comment })
}
