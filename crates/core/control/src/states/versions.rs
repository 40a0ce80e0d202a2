//! Managed state, and the uploads by which users bring states and bundles.

use crate::storage::db::Stored;
use tfleet_api_types::{
    Content, Download, Exported, Page, PageQuery, StateDownload, StatePush, UploadAnswer,
    UploadKind, UploadRequest,
};
use tfleet_decisions::Bypass;
use tfleet_decisions::import_state;
use tfleet_decisions::{ParsedState, push_state, roll_back};
use tfleet_ports::{BlobKey, Query};
use tfleet_types::{
    AuditAction, Digest, Job, Principal, Problem, Role, StateHeader, StateKind, StateVersion,
    StoredState, TeamName, Workspace, WorkspaceName, WorkspaceRef, limits, with_serial,
};

use crate::jobs::views::{next_cursor, page_query};
use crate::storage::blob_keys;
use crate::storage::db::Tx;
use crate::storage::records::{number_key, partition};
use crate::workspaces::queries::workspace_of;
use crate::{AuditEvent, Error, Result, States, WorkspaceLookup};

/// A state version with its JSON.
pub struct StateFile {
    pub about: StateVersion,
    pub json: Vec<u8>,
}

impl States {
    pub async fn begin_upload(
        &self,
        principal: &Principal,
        UploadRequest { kind, content }: &UploadRequest,
    ) -> Result<UploadAnswer> {
        let key = match kind {
            UploadKind::Bundle => {
                principal.require(Role::Planner, "upload a bundle")?;
                limits::check("the packed bundle", content.size, limits::BUNDLE_BYTES)?;
                self.storage().keep_bundle(&principal.team, &content.digest).await?;
                blob_keys::bundle(&principal.team, &content.digest)?
            }
            UploadKind::State => {
                principal.require(Role::Applier, "push a state")?;
                limits::check("the state", content.size, limits::STATE_BYTES)?;
                blob_keys::pushed_state(&principal.team, &content.digest)?
            }
        };
        self.storage().upload_url_if_missing(&key, content).await
    }

    /// Reads and parses an uploaded state, so that its lineage and serial are not taken on trust.
    pub(crate) async fn read_and_parse(
        &self,
        key: &BlobKey,
        kind: StateKind,
        actor: &str,
    ) -> Result<ParsedState> {
        let state = self.storage().read_blob(key).await?;
        let state = state.ok_or_else(|| Problem::invalid("the state was not uploaded"))?;
        self.parse_state(key, &state, kind, actor)
    }

    pub(crate) fn parse_state(
        &self,
        key: &BlobKey,
        state: &[u8],
        kind: StateKind,
        actor: &str,
    ) -> Result<ParsedState> {
        let header = StateHeader::parse(state).map_err(|error| {
            Problem::invalid(format!("the uploaded state is not valid: {error}"))
        })?;
        let Content { digest, size } = Content::of(state);
        let about = StateVersion {
            version: 0,
            kind,
            aside: false,
            header,
            digest,
            size,
            job: None,
            actor: actor.to_owned(),
            created_at: self.now(),
            imported_id: None,
        };
        Ok(ParsedState { blob: key.to_string(), about })
    }

    pub(crate) async fn read_job_state(
        &self,
        job: &Job,
        digest: &Digest,
        kind: StateKind,
    ) -> Result<ParsedState> {
        let key = match kind {
            StateKind::Checkpoint => blob_keys::checkpoint(&job.reference(), job.epoch, digest)?,
            _ => blob_keys::job_state(&job.reference(), job.epoch, digest)?,
        };
        let mut candidate = self.read_and_parse(&key, kind, &job.actor).await?;
        candidate.about.job = Some(job.id.clone());
        Ok(candidate)
    }

    /// Makes an uploaded state current, creating the workspace if needed. Also repairs any damaged
    /// version with the same content, even if the upload is too old to become current.
    pub async fn push_state(
        &self,
        principal: &Principal,
        name: &WorkspaceName,
        push: &StatePush,
    ) -> Result<StateVersion> {
        principal.require(Role::Applier, "push a state")?;
        let key = blob_keys::pushed_state(&principal.team, &push.digest)?;
        let candidate = self.read_and_parse(&key, StateKind::Push, &principal.name).await?;
        let at = workspace_of(principal, name);
        if let Some(import) = &push.import {
            principal.require(Role::Admin, "import a state's history")?;
            let import =
                |workspace: &mut Workspace| import_state(workspace, candidate.clone(), import);
            return self.replace_state(principal, at, "imported", import).await;
        }
        limits::check_json("the root's address", &push.root, limits::ROOT_BYTES)?;
        let push = |workspace: &mut Workspace| {
            if workspace.root.is_none()
                && push.root.as_ref().is_some_and(|it| workspace.is_named_after(it))
            {
                (workspace.root, workspace.is_default) = (push.root.clone(), true);
            }
            push_state(workspace, candidate.clone(), push.force)
        };
        let workspace = self.db.retrying(|| self.workspaces().named(&at)).await?.workspace;
        let mended = self.storage().repair_states(&workspace, &key).await?;
        match (self.replace_state(principal, at, "pushed", push).await, mended.last()) {
            (Err(Error::Refused(problem)), Some(version)) => {
                let message = format!(
                    "{problem}; but the upload repaired version {version}, which was damaged"
                );
                Err(Problem { message, ..problem }.into())
            }
            (pushed, _) => pushed,
        }
    }

    /// Makes a stored version current: an earlier one, or one that never became current.
    pub async fn roll_back(
        &self,
        principal: &Principal,
        name: &WorkspaceName,
        version: u64,
    ) -> Result<StateVersion> {
        principal.require(Role::Applier, "roll a state back")?;
        let before = self.workspaces().workspace(&workspace_of(principal, name)).await?.record;
        let mut to = self.stored_state(&before, version).await?;
        if before.backend.is_none() {
            self.prepare_rollback(before.state.as_ref().map(|it| &it.about), &mut to).await?;
        }
        let decide = |workspace: &mut Workspace| {
            if workspace.state.as_ref().is_some_and(|now| {
                Some(now) != before.state.as_ref() && now.about.digest != to.about.digest
            }) {
                return Err(Problem::conflict("the state has just changed; look at it again"));
            }
            roll_back(workspace, &to, &principal.name, self.now())
        };
        self.replace_state(
            principal,
            before.reference(),
            &format!("restored version {version} as"),
            decide,
        )
        .await
    }

    /// Prepares a stored version to replace `current` as the current state.
    async fn prepare_rollback(
        &self,
        current: Option<&StateVersion>,
        state: &mut StoredState,
    ) -> Result<()> {
        let mut json = self.storage().read_stored_state(state).await?;
        let about = &mut state.about;
        // Raise the serial above the current one, so that a copy of the current state is not pushed
        // back by mistake. An encrypted state also has its serial inside, so it is left unchanged.
        let serial = current
            .filter(|current| current.digest != about.digest && about.header.resources.is_some())
            .map(|current| current.header.serial.saturating_add(1))
            .filter(|serial| *serial > about.header.serial);
        if let Some(serial) = serial {
            let unreadable =
                || Error::Internal(format!("version {} cannot be read", about.version));
            json = with_serial(&json, serial).ok_or_else(unreadable)?;
            about.header.serial = serial;
        } else if !blob_keys::is_checkpoint(&state.blob) {
            // Only a checkpoint needs a copy, since its job may yet delete it.
            return Ok(());
        }
        Content { digest: about.digest, size: about.size } = Content::of(&json);
        let key = blob_keys::pushed_state(&state.workspace.team, &about.digest)?;
        self.ports.blobs.put(&key, json.into()).await?;
        state.blob = key.to_string();
        Ok(())
    }

    /// Returns the state that is current after `decide`.
    async fn replace_state(
        &self,
        by: &Principal,
        at: WorkspaceRef,
        verb: &str,
        decide: impl Fn(&mut Workspace) -> Result<Option<StoredState>, Problem> + Sync,
    ) -> Result<StateVersion> {
        self.db
            .retrying(|| async {
                let WorkspaceLookup { stored: before, mut workspace, .. } =
                    self.workspaces().named(&at).await?;
                let added = decide(&mut workspace)?;
                // A first state, or a history that is being copied, replaces nothing that was approved.
                let replaces = |it: &&Stored<Workspace>| {
                    it.has_state()
                        && added.as_ref().is_some_and(|new| new.about.imported_id.is_none())
                };
                if let Some(before) = before.as_ref().filter(replaces) {
                    self.check_bypass(by, before, Bypass::State, "replace its state").await?;
                }
                let mut tx = Tx::default();
                tx.change(before.as_ref(), Some(&workspace))?;
                tx.change(None, added.as_ref())?;
                if let Some(StoredState { about, .. }) = &added {
                    let act = AuditEvent::new(
                        AuditAction::ChangedState,
                        format!("{verb} version {}", about.version),
                    );
                    tx.create(&self.audit_log().audit_entry(by, act.in_workspace(&at.name)))?;
                }
                self.db.commit(tx).await?;
                let missing = || Error::Internal(format!("`{}` has no state", at.name));
                Ok(workspace.state.ok_or_else(missing)?.about)
            })
            .await
    }

    pub async fn pull_state(
        &self,
        principal: &Principal,
        name: &WorkspaceName,
        version: Option<u64>,
    ) -> Result<StateDownload> {
        principal.require(Role::Applier, "read state, which holds secrets")?;
        let workspace = self.workspaces().workspace(&workspace_of(principal, name)).await?;
        let state = match (version, &workspace.backend, &workspace.state) {
            (Some(version), ..) => self.stored_state(&workspace, version).await?,
            (None, None, Some(state)) => state.clone(),
            (None, Some(backend), _) => {
                let message =
                    format!("workspace `{name}` keeps its state in its {backend} backend");
                return Err(Problem::conflict(message).hint("use `terraform state pull`").into());
            }
            (None, None, None) if workspace.deleted => {
                let hint = format!(
                    "`tfleet state list --workspace {name}` lists the versions that it had; pull \
                     one with --version"
                );
                let message = format!("workspace `{name}` was deleted");
                return Err(Problem::not_found(message).hint(hint).into());
            }
            (None, None, None) => {
                return Err(
                    Problem::not_found(format!("workspace `{name}` has no state yet")).into()
                );
            }
        };
        self.storage().check_stored_state(&state).await?;
        let act =
            AuditEvent::new(AuditAction::ReadState, format!("version {}", state.about.version));
        self.audit_log().audit(principal, act.in_workspace(name)).await?;
        self.offer_state(state).await
    }

    /// Returns the previous current version, if any, and `version`. Fails if either is larger than
    /// `limit` bytes.
    pub async fn read_state_pair(
        &self,
        principal: &Principal,
        name: &WorkspaceName,
        version: u64,
        limit: u64,
    ) -> Result<(Option<StateFile>, StateFile)> {
        principal.require(Role::Applier, "read state, which holds secrets")?;
        let workspace = self.workspaces().workspace(&workspace_of(principal, name)).await?;
        let (at, after) = (workspace.key(), self.stored_state(&workspace, version).await?);
        let earlier =
            Query::new(partition::states(&at), 50).descending().after(Some(number_key(version)));
        // A job's own checkpoints have part of what it changed.
        let is_from_before = |it: &Stored<StoredState>| {
            !it.about.aside && (after.about.job.is_none() || it.about.job != after.about.job)
        };
        let before = self.db.list::<StoredState>(&earlier).await?.into_iter().find(is_from_before);
        let act =
            AuditEvent::new(AuditAction::ReadState, format!("what version {version} changed"));
        self.audit_log().audit(principal, act.in_workspace(name)).await?;
        let before = match before {
            Some(before) => Some(self.read_state(before.record, limit).await?),
            None => None,
        };
        Ok((before, self.read_state(after, limit).await?))
    }

    pub(crate) async fn read_state(&self, state: StoredState, limit: u64) -> Result<StateFile> {
        limits::check("the state", state.about.size, limit)?;
        Ok(StateFile { json: self.storage().read_stored_state(&state).await?, about: state.about })
    }

    pub(crate) async fn versions_of(&self, workspace: &Workspace) -> Result<Vec<StoredState>> {
        let all = Query::new(partition::states(&workspace.key()), usize::MAX);
        Ok(self.db.list(&all).await?.into_iter().map(|state| state.record).collect())
    }

    pub async fn stored_state(&self, workspace: &Workspace, version: u64) -> Result<StoredState> {
        let name = &workspace.name;
        let missing = Problem::not_found(format!("`{name}` has no state version {version}"))
            .hint(format!("see `tfleet state list --workspace {name}`"));
        Ok(self.db.get::<StoredState>(&(workspace.key(), version)).await?.ok_or(missing)?.record)
    }

    pub(crate) async fn download_state(
        &self,
        workspace: &Workspace,
        version: u64,
    ) -> Result<StateDownload> {
        let state = self.stored_state(workspace, version).await?;
        self.storage().check_stored_state(&state).await?;
        self.offer_state(state).await
    }

    async fn offer_state(&self, state: StoredState) -> Result<StateDownload> {
        let from = self.ports.blobs.download_url(&BlobKey::new(state.blob)?).await?;
        let download = Download { from, digest: state.about.digest.clone() };
        Ok(StateDownload { version: state.about, download })
    }

    /// Each of a team's workspaces, by name, with its current managed state.
    pub async fn export_states(
        &self,
        principal: &Principal,
        team: &TeamName,
        page: &PageQuery,
    ) -> Result<Page<Exported>> {
        self.identity().check_admin_of(principal, team, "export the states").await?;
        let Page { items: workspaces, next } =
            self.workspaces().team_workspaces(team, page).await?;
        let act = AuditEvent::new(
            AuditAction::ReadState,
            format!("an export of {} workspaces", workspaces.len()),
        );
        self.audit_log().audit(principal, act.in_team(team)).await?;
        let mut items = Vec::new();
        for Workspace { name, backend, state, .. } in workspaces {
            let state = match state.filter(|_| backend.is_none()) {
                Some(state) => Some(self.offer_state(state).await?),
                None => None,
            };
            items.push(Exported { workspace: name, backend, state });
        }
        Ok(Page { items, next })
    }

    /// Lists a workspace's state versions, newest first.
    pub async fn list_states(
        &self,
        principal: &Principal,
        name: &WorkspaceName,
        page: &PageQuery,
    ) -> Result<Page<StateVersion>> {
        let workspace = self.workspaces().workspace(&workspace_of(principal, name)).await?;
        let query = page_query(partition::states(&workspace.key()), page)?.descending();
        let mut states = self.db.list::<StoredState>(&query).await?;
        let next = next_cursor(&mut states, &query, |state| number_key(state.about.version));
        Ok(Page { items: states.into_iter().map(|state| state.record.about).collect(), next })
    }
}
