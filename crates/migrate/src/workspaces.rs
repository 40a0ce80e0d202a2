//! Copying one workspace: its settings, its grants and its lock at the source.

use std::collections::BTreeMap;

use flate2::read::GzDecoder;
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use tfleet_api_types::{BindRequest, JobRequest, SettingsRequest, UploadKind};
use tfleet_client::Payload;
use tfleet_types::{
    Digest, EngineKind, Operation, Problem, ProblemCode, RelativePath, Result, Source, TeamName,
    WorkspaceGlob, WorkspaceName, limits,
};

use crate::hcp::Resource;
use crate::variables::SourceSet;
use crate::{Hcp, Migration};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct Attributes {
    name: String,
    execution_mode: Option<String>,
    terraform_version: Option<String>,
    working_directory: Option<String>,
    tag_names: Option<Vec<String>>,
    global_remote_state: bool,
    auto_apply: bool,
    pub(crate) vcs_repo: Option<VcsRepo>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct VcsRepo {
    pub(crate) branch: Option<String>,
    pub(crate) repository_http_url: Option<String>,
}

#[derive(Deserialize)]
struct Named {
    #[serde(alias = "key")]
    name: String,
    value: Option<String>,
}

pub struct SourceWorkspace {
    pub(crate) resource: Resource<Attributes>,
    project: Option<String>,
}

impl SourceWorkspace {
    pub(crate) async fn list(source: &Hcp, organization: &TeamName) -> Result<Vec<Self>> {
        let all =
            source.list::<Attributes>(&format!("organizations/{organization}/workspaces")).await?;
        let projects = source
            .list_if_served::<Named>(&format!("organizations/{organization}/projects"))
            .await?;
        let projects: BTreeMap<_, _> =
            projects.into_iter().map(|it| (it.id, it.attributes.name)).collect();
        let with_project = |resource: Resource<_>| {
            let project =
                resource.related("project").first().and_then(|id| projects.get(*id)).cloned();
            Self { resource, project }
        };
        Ok(all.into_iter().map(with_project).collect())
    }

    pub fn name(&self) -> &str {
        &self.resource.attributes.name
    }

    pub(crate) fn own_name(&self) -> Result<WorkspaceName> {
        self.name().parse().map_err(|error| Problem::invalid(format!("{error}")))
    }

    pub(crate) fn matches(&self, glob: &WorkspaceGlob) -> bool {
        self.own_name().is_ok_and(|name| glob.matches(&name))
    }

    pub(crate) fn dir(&self) -> Result<RelativePath> {
        let dir = self.resource.attributes.working_directory.as_deref().unwrap_or_default();
        dir.trim_start_matches('/').parse().map_err(|error| Problem::invalid(format!("{error}")))
    }

    pub(crate) fn path(&self, rest: &str) -> String {
        format!("workspaces/{}/{rest}", self.resource.id)
    }
}

impl Migration<'_> {
    pub(crate) async fn create(&self, workspace: &SourceWorkspace) -> Result<()> {
        // A name that cannot be used is reported when the workspace is copied.
        let Some(name) = workspace.own_name().ok().filter(|it| !self.existing.contains_key(it))
        else {
            return Ok(());
        };
        let request =
            SettingsRequest { create: true, importing: Some(true), ..SettingsRequest::default() };
        match self.write(self.client.change_settings(&name, &request)).await {
            Err(Problem { code: ProblemCode::Invalid | ProblemCode::Conflict, .. }) => Ok(()),
            created => created,
        }
    }

    pub(crate) async fn copy_workspace(
        &self,
        workspace: &SourceWorkspace,
        sets: &[SourceSet],
        link: Option<&BindRequest>,
    ) -> Result<()> {
        let name = workspace.own_name()?;
        let existing = self.existing.get(&name);
        if existing.is_some_and(|it| {
            it.backend.is_some() || it.state.iter().any(|it| it.imported_id.is_none())
        }) {
            return self.leave_alone(workspace, &name).await;
        }
        if self.options.cut_over {
            self.write(self.lock_at_source(workspace)).await?;
        }
        let settings = self.settings(workspace).await?;
        self.copy_states(workspace, &name, existing.and_then(|it| it.state.as_ref())).await?;
        self.copy_own_variables(workspace, &name, sets).await?;
        self.write(self.client.change_settings(&name, &settings)).await?;
        if let Some(link) = link.filter(|_| existing.is_none_or(|it| it.binding.is_none())) {
            self.write(self.client.bind_workspace(&name, link)).await?;
        }
        self.report.lock().workspaces += 1;
        Ok(())
    }

    /// A workspace whose state was written here has moved, or is another of the same name.
    async fn leave_alone(&self, workspace: &SourceWorkspace, name: &WorkspaceName) -> Result<()> {
        let history = self.client.states(name, usize::MAX).await?.items;
        let Some(last) = history.iter().find(|state| state.imported_id.is_some()) else {
            return Err(Problem::conflict(
                "the team has another workspace of that name, with a state",
            )
            .hint(format!("move it out of the way with `tfleet workspace rename {name} NEW`")));
        };
        if self.options.cut_over {
            self.write(self.lock_at_source(workspace)).await?;
        }
        if let Some(newest) = self.new_states(workspace, Some(last)).await?.first() {
            let digest = Digest::of(self.read_state(&newest.attributes).await?);
            if self.existing.get(name).is_none_or(|it| !it.pushed.contains(&digest)) {
                return Err(Problem::conflict("its state has changed both here and at the source").hint(
                    "download the source's newest state, and `tfleet state push --force` it; to keep this side's, then use `tfleet state rollback`",
                ));
            }
        }
        self.note(format!("{name} was left as it is, since it is in use here"));
        Ok(())
    }

    async fn settings(&self, workspace: &SourceWorkspace) -> Result<SettingsRequest> {
        let (name, attributes) = (workspace.name(), &workspace.resource.attributes);
        let bindings = self.source.list_if_served::<Named>(&workspace.path("tag-bindings")).await?;
        let plain = attributes.tag_names.iter().flatten().map(|tag| (tag.clone(), String::new()));
        let pairs = bindings
            .into_iter()
            .map(|it| (it.attributes.name, it.attributes.value.unwrap_or_default()));
        let version = attributes.terraform_version.clone().unwrap_or_else(|| "latest".into());
        if version.parse().is_ok_and(|it: semver::Version| (it.major, it.minor) < (1, 5)) {
            self.note(format!("{name} has Terraform {version}, and tfleet runs 1.5 or later; see `tfleet workspace set`"));
        }
        if attributes.auto_apply {
            self.note(format!("{name} applied without approval; here only `pulls.on_push` in the server's config does that"));
        }
        Ok(SettingsRequest {
            add_tags: plain.chain(pairs).collect(),
            project: workspace.project.clone(),
            engine: Some(EngineKind::Terraform),
            engine_version: Some(version),
            working_directory: Some(workspace.dir()?),
            local_execution: Some(attributes.execution_mode.as_deref() == Some("local")),
            cloud: Some(true),
            // Every workspace gets identity tokens on HCP Terraform.
            trusted: Some(true),
            importing: Some(false),
            shares_outputs_with_team: Some(attributes.global_remote_state),
            add_output_readers: self.readers(workspace).await?,
            ..SettingsRequest::default()
        })
    }

    async fn readers(&self, workspace: &SourceWorkspace) -> Result<Vec<String>> {
        if workspace.resource.attributes.global_remote_state {
            return Ok(Vec::new());
        }
        let (path, mut readers) =
            (workspace.path("relationships/remote-state-consumers"), Vec::new());
        for Resource { attributes: Named { name, .. }, .. } in
            self.source.list_if_served(&path).await?
        {
            let is_here = |it: &WorkspaceName| self.existing.contains_key(it) || self.is_chosen(it);
            match name.parse().ok().filter(is_here) {
                Some(reader) => readers.push(reader.to_string()),
                None => self.note(format!(
                    "{name} may read {}; copy both in one run to grant that here",
                    workspace.name()
                )),
            }
        }
        Ok(readers)
    }

    fn is_chosen(&self, name: &WorkspaceName) -> bool {
        let globs = &self.options.workspaces;
        globs.is_empty() || globs.iter().any(|glob| glob.matches(name))
    }

    /// A lock of the token's own user, as from an earlier run, will do. A run's lock will not.
    async fn lock_at_source(&self, workspace: &SourceWorkspace) -> Result<()> {
        let reason = json!({"reason": format!("Moved to {}", self.client.url())});
        match self.source.send(Method::POST, &workspace.path("actions/lock"), Some(&reason)).await {
            Err(Problem { code: ProblemCode::Conflict, .. }) => {}
            locked => return locked.map(drop),
        }
        let now =
            self.source.one::<IgnoredAny>(&format!("workspaces/{}", workspace.resource.id)).await?;
        let user = self.source.one::<IgnoredAny>("account/details").await?;
        let ours = [vec![user.id.as_str()], user.related("authenticated-resource")].concat();
        match now.related("locked-by").first() {
            Some(holder) if ours.contains(holder) => Ok(()),
            holder => Err(Problem::conflict(format!(
                "it is locked at the source, by {}",
                holder.unwrap_or(&"someone")
            ))
            .hint("wait until that run or person is done, and run the command again")),
        }
    }

    /// A plan of the files that the workspace last ran at the source, if the source still has them.
    pub async fn plan_of_last_files(
        &self,
        workspace: &SourceWorkspace,
    ) -> Result<Option<JobRequest>> {
        #[derive(Deserialize)]
        struct Files {
            status: String,
            speculative: bool,
        }
        let is_real = |it: &Resource<Files>| {
            !it.attributes.speculative
                && matches!(it.attributes.status.as_str(), "uploaded" | "archived")
        };
        let all =
            self.source.list_until(&workspace.path("configuration-versions"), is_real).await?;
        let Some(last) =
            all.into_iter().find(is_real).filter(|it| it.attributes.status == "uploaded")
        else {
            return Ok(None);
        };
        let path = format!("configuration-versions/{}/download", last.id);
        let archive = self.source.download(&path, limits::CHECKED_ARCHIVE_BYTES).await?;
        let bundle = zstd::encode_all(
            std::io::Read::take(GzDecoder::new(&archive[..]), limits::BUNDLE_UNPACKED_BYTES),
            1,
        );
        let bundle = bundle
            .map_err(|error| Problem::failed(format!("its files cannot be read: {error}")))?;
        let bundle = self.client.put(UploadKind::Bundle, &Payload::Bytes(bundle.into())).await?;
        let source = Source::Upload {
            bundle,
            dir: workspace.dir()?,
            location: workspace.name().parse().unwrap_or_default(),
        };
        Ok(Some(JobRequest {
            workspace: Some(workspace.own_name()?),
            ..JobRequest::new(Operation::Plan, source)
        }))
    }
}
