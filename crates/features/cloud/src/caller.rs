//! Who is calling, with which engine, and at which address.

use std::sync::Arc;
use tfleet_types::TeamName;

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use tfleet_api_types::BlobUrl;
use tfleet_control::{Control, Reader};
use tfleet_http::extract::bearer;
use tfleet_types::{
    EngineKind, Principal, Problem, ProblemCode, Workspace, WorkspaceKey, WorkspaceRef,
};

use crate::{Answer, ApiError, ids};

/// A user, or a job whose engine reads outputs or modules through its agent.
pub struct Caller {
    pub control: Arc<Control>,
    pub reader: Reader,
    headers: HeaderMap,
}

impl FromRequestParts<Arc<Control>> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, control: &Arc<Control>) -> Answer<Self> {
        let reader = control.identity().authenticate_reader(&bearer(parts)?).await?;
        Ok(Self { control: Arc::clone(control), reader, headers: parts.headers.clone() })
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

impl Caller {
    pub(crate) fn user(&self) -> Result<&Principal, Problem> {
        match &self.reader {
            Reader::User(user) => Ok(user),
            Reader::Job(_) => {
                Err(Problem::new(ProblemCode::Forbidden, "a job may read only outputs and modules"))
            }
        }
    }

    pub(crate) fn check_organization(&self, name: &str) -> Result<(), Problem> {
        let team = self.reader.team();
        if team.as_str().eq_ignore_ascii_case(name) || matches!(self.reader, Reader::Job(_)) {
            return Ok(());
        }
        // Not a 404, whose text the client would hide. It says nothing about the other team.
        let message = format!("the organization is {name:?}, but the token is for team `{team}`");
        Err(Problem::new(ProblemCode::Forbidden, message)
            .hint("in tfleet, an organization is a team"))
    }

    pub(crate) async fn workspace(&self, id: &str) -> Answer<Workspace> {
        let key = ids::workspace_key(&self.reader, id)?;
        self.workspace_at(&key).await
    }

    pub(crate) async fn workspace_at(&self, key: &WorkspaceKey) -> Answer<Workspace> {
        let found = async {
            self.visible(self.control.workspaces().workspace_by_key(key).await?.record).await
        };
        self.unless_of_another_team(&key.team, key.id.as_str(), found.await)
    }

    pub(crate) async fn workspace_named(
        &self,
        organization: &str,
        name: &str,
    ) -> Answer<Workspace> {
        self.check_organization(organization)?;
        let name = name.parse().map_err(|error| Problem::invalid(format!("{error}")))?;
        let own = self.reader.team();
        let team =
            organization.parse().ok().filter(|_| !own.as_str().eq_ignore_ascii_case(organization));
        let at = WorkspaceRef { team: team.unwrap_or_else(|| own.clone()), name };
        let found =
            async { self.visible(self.control.workspaces().workspace(&at).await?.record).await };
        match (self.unless_of_another_team(&at.team, at.name.as_str(), found.await), &self.reader) {
            // After a 404, `terraform_remote_state` would try to create the workspace.
            (Err(ApiError(problem)), Reader::Job(_)) if problem.code == ProblemCode::NotFound => {
                Err(Problem { code: ProblemCode::Invalid, ..problem }.into())
            }
            (found, _) => found,
        }
    }

    /// A refusal must not tell whether another team has such a workspace.
    fn unless_of_another_team(
        &self,
        team: &TeamName,
        name: &str,
        found: Answer<Workspace>,
    ) -> Answer<Workspace> {
        match (found, &self.reader) {
            (Err(ApiError(problem)), Reader::Job(job))
                if *team != job.team && problem.code != ProblemCode::Unavailable =>
            {
                let message =
                    format!("team `{team}` has granted no outputs of a workspace `{name}`");
                let grant = format!(
                    "tfleet workspace set {name} --share-outputs-with {}/{}",
                    job.team, job.workspace
                );
                Err(Problem::new(ProblemCode::Forbidden, message)
                    .hint(format!("its admin grants them with `{grant}`"))
                    .into())
            }
            (found, _) => found,
        }
    }

    async fn visible(&self, workspace: Workspace) -> Answer<Workspace> {
        if workspace.deleted || workspace.internal {
            return Err(
                Problem::not_found(format!("there is no workspace `{}`", workspace.name)).into()
            );
        }
        if let Reader::Job(job) = &self.reader {
            self.control.states().check_may_read_outputs(job, &workspace).await?;
        }
        Ok(workspace)
    }

    /// The engine that is calling, unless the caller is another program.
    pub(crate) fn engine(&self) -> Option<EngineKind> {
        header(&self.headers, "terraform-version")?;
        let is_tofu = header(&self.headers, "user-agent").is_some_and(|it| it.contains("OpenTofu"));
        Some(if is_tofu { EngineKind::Tofu } else { EngineKind::Terraform })
    }

    /// Before 1.6, Terraform sends its token with an upload, and S3 refuses a signed URL then.
    pub(crate) fn uploads_with_token(&self) -> bool {
        let version = header(&self.headers, "terraform-version")
            .and_then(|it| it.parse::<semver::Version>().ok());
        version.is_some_and(|it| (it.major, it.minor) < (1, 6))
    }

    /// `url` as the caller can reach it, if it is relative to the server's own URL.
    pub(crate) fn absolute(&self, url: &str) -> String {
        if url.contains("://") {
            return url.to_owned();
        }
        let by_request = || {
            let scheme = header(&self.headers, "x-forwarded-proto").unwrap_or("http");
            format!("{scheme}://{}", header(&self.headers, "host").unwrap_or_default())
        };
        let base = self.control.config().public_url.clone().unwrap_or_else(by_request);
        format!("{}/{url}", base.trim_end_matches('/'))
    }
}

/// A client drops its token when a redirect leads to another host, as S3 requires.
pub fn redirect_to_blob(BlobUrl { url, .. }: &BlobUrl) -> Response {
    let root = if url.contains("://") { "" } else { "/" };
    Redirect::temporary(&format!("{root}{url}")).into_response()
}
