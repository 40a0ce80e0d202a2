//! What a comment says about the workspaces that read a pull request's outputs.

use tfleet_api_types::{Preview, PreviewStatus};
use tfleet_types::ChangeAction;

use super::{Counts, View};
use crate::markdown::{code, counted};

fn counts_of<'a>(previews: impl IntoIterator<Item = &'a Preview>) -> Counts {
    Counts::sum(previews.into_iter().map(|it| (it.changes, it.replacements)))
}

fn verb(action: ChangeAction) -> &'static str {
    match action {
        ChangeAction::Destroy => "**destroys**",
        ChangeAction::Replace => "**replaces**",
        ChangeAction::Forget => "forgets",
        ChangeAction::Update => "changes",
        ChangeAction::Create => "adds",
    }
}

impl View<'_> {
    /// A few words for the title and the status.
    pub(super) fn downstream_words(&self) -> Option<String> {
        let previews = &self.state.previews.as_ref()?.downstream.previews;
        let lacking = previews.iter().filter(|it| it.status != PreviewStatus::Planned).count();
        let mut parts = counts_of(previews).parts();
        parts.extend((lacking > 0).then(|| format!("{lacking} not previewed")));
        let words = if parts.is_empty() { "no changes".into() } else { parts.join(", ") };
        (!previews.is_empty()).then(|| format!("downstream: {words}"))
    }

    pub(super) fn downstream(&self) -> String {
        let downstream = self.state.previews.as_ref().map(|it| &it.downstream);
        let Some(downstream) = downstream.filter(|it| !it.previews.is_empty()) else {
            return String::new();
        };
        let mut text =
            "**Downstream**, with the planned outputs. A preview is never applied.\n".to_owned();
        text.extend(downstream.previews.iter().map(|it| self.preview(it)));
        if downstream.omitted > 0 {
            text += &format!(
                "- {} further down not previewed\n",
                counted(downstream.omitted, "workspace")
            );
        }
        text + "\n"
    }

    fn preview(&self, preview: &Preview) -> String {
        let (name, is_public) = (code(&preview.workspace), !preview.is_in_another_repository);
        let words = match (preview.status, counts_of([preview]).parts()) {
            (PreviewStatus::Running, _) => "planning".into(),
            (PreviewStatus::Failed, _) => "❌ its plan fails".into(),
            (PreviewStatus::Skipped, _) => "not previewed".into(),
            (PreviewStatus::Planned, parts) if parts.is_empty() => "no resource changes".into(),
            (PreviewStatus::Planned, parts) => parts.join(", "),
        };
        // The readers of this comment may have no access to another repository.
        let words = match self.server.zip(preview.job.as_ref()) {
            Some((server, job)) if !is_public => format!("[{words}]({server}/ui/jobs/{job})"),
            _ => self.linked(&words, preview.job.as_ref()),
        };
        let mut details = Vec::new();
        if is_public {
            details.extend(
                preview
                    .resources
                    .iter()
                    .map(|it| format!("This {} {} in {name}.", verb(it.action), code(&it.address))),
            );
        }
        details.extend(
            preview.reason.iter().filter(|_| is_public || preview.job.is_none()).map(|it| code(it)),
        );
        if !preview.unknown_outputs.is_empty() {
            let which = if is_public {
                format!("the {}", preview.unknown_outputs)
            } else {
                "some outputs".into()
            };
            details.push(format!("⚠️ Until the apply, tfleet cannot know {which} that it reads, so its real plan may differ."));
        }
        let place = if is_public { "" } else { ", in another repository" };
        format!(
            "- {name}{place}: {words}\n{}",
            String::from_iter(details.iter().map(|it| format!("  - {it}\n")))
        )
    }
}
