//! Keeps the edges and the hashes of outputs in step with the workspaces.

use tfleet_api_types::EdgeRequest;
use tfleet_control::{AuditEvent, Control, Result, Summaries, workspace_of};
use tfleet_types::Timestamp;
use tfleet_types::{
    AuditAction, Job, Origin, OutputNames, OutputRead, Principal, Problem, Role, StateAddress,
    Workspace, WorkspaceKey, WorkspaceName, limits,
};

use crate::graph::{Node, linked_to, may_follow};
use crate::records::{Edge, Link, Reader, Source, mark_due, wake_waiters};
use crate::triggers::withdraw;

pub(crate) async fn learn(
    control: &Control,
    workspace: &Workspace,
    summaries: &Summaries,
) -> Result<()> {
    let (db, at) = (control.db(), workspace.key());
    if let Some((job, root)) = &summaries.root {
        db.retrying(|| learn_reads(control, workspace, job.as_ref(), &root.reads)).await?;
    }
    let update = |stored: &mut Option<Source>| {
        let source = stored.get_or_insert_with(|| Source {
            at: at.clone(),
            revision: 0,
            addresses: Vec::new(),
            outputs: Default::default(),
            changes: 0,
            changed: OutputNames::default(),
            changed_at: control.now(),
            changed_by: None,
        });
        if source.revision > workspace.revision {
            return Ok(());
        }
        source.revision = workspace.revision;
        source.addresses =
            if workspace.deleted { Vec::new() } else { StateAddress::all_of(workspace) };
        if let Some(state) = summaries.state.as_ref().filter(|it| it.outputs != source.outputs) {
            (source.changed, source.outputs) =
                (state.outputs.changed_since(&source.outputs), state.outputs.clone());
            (source.changes, source.changed_at) = (source.changes + 1, control.now());
            let by_state = workspace.state.as_ref().and_then(|it| it.about.job.clone());
            source.changed_by =
                workspace.state_summary.as_ref().map(|(_, it)| it.job.clone()).or(by_state);
        }
        Ok(())
    };
    db.edit(&at, update).await?;
    // Always, since an earlier pass may have died after it updated the source.
    for reader in linked_to(db, workspace).await?.iter().chain([&at]) {
        mark_due(db, reader).await?;
    }
    wake_waiters(db, &at).await
}

async fn learn_reads(
    control: &Control,
    workspace: &Workspace,
    job: Option<&Job>,
    reads: &[OutputRead],
) -> Result<()> {
    let (at, id) = (workspace.key(), job.map(|it| it.id.clone()));
    let before = control.db().get::<Reader>(&at).await?;
    let old = before.as_deref().cloned().unwrap_or_else(|| Reader::new(at.clone()));
    if old.learned_from == id && !workspace.deleted || before.is_none() && reads.is_empty() {
        return Ok(());
    }
    // Someone else's apply makes a triggered plan stale, and may have used older outputs than that one.
    let is_another_apply =
        job.is_some_and(|it| it.origin != Origin::Trigger && workspace.depends_on_job(&it.id));
    let edge = |read: &OutputRead| {
        let earlier =
            old.edges.iter().find(|it| it.from == read.from && !it.is_manual && !is_another_apply);
        Edge {
            from: read.from.clone(),
            outputs: read.outputs.clone(),
            hash: read.hash.clone(),
            read_at: job.map_or(control.now(), |it| it.created_at),
            triggered_by: earlier.map_or(0, |it| it.triggered_by),
            is_manual: false,
        }
    };
    let manual = old.edges.iter().filter(|it| it.is_manual && !workspace.deleted).cloned();
    let edges = reads.iter().take(limits::OUTPUT_READS).map(edge).chain(manual).collect();
    let mut after = Reader { edges, learned_from: id.clone(), ..old.clone() };
    if let Some(trigger) =
        after.trigger.take_if(|it| is_another_apply || id.as_ref().is_none_or(|id| *id > it.plan))
    {
        withdraw(control, &at, &trigger).await?;
    }
    save(control, before.as_ref(), &after).await
}

/// Commits a reader whose edges may have changed.
async fn save(
    control: &Control,
    before: Option<&tfleet_control::feature::Stored<Reader>>,
    after: &Reader,
) -> Result<()> {
    let db = control.db();
    let set = async |from: &StateAddress, is_linked: bool| {
        let link = Link { from: from.clone(), reader: after.at.clone() };
        let put = |stored: &mut Option<Link>| {
            *stored = is_linked.then(|| link.clone());
            Ok(())
        };
        db.edit(&link, put).await
    };
    for edge in &after.edges {
        set(&edge.from, true).await?;
    }
    db.change(before, Some(after).filter(|it| !it.edges.is_empty())).await?;
    for old in before.iter().flat_map(|it| &it.edges) {
        if after.edges.iter().all(|it| it.from != old.from) {
            set(&old.from, false).await?;
        }
    }
    Ok(())
}

/// Adds or removes an edge that no job can show, such as a read through a parameter store.
pub async fn change_manual_edge(
    control: &Control,
    by: &Principal,
    name: &WorkspaceName,
    request: &EdgeRequest,
) -> Result<()> {
    by.require(Role::Admin, "change a workspace's dependencies")?;
    let at = control.workspaces().workspace(&workspace_of(by, name)).await?.key();
    let source = control.workspaces().key_of(by, &request.source).await?;
    let from = StateAddress::of_workspace(&source);
    let added = match request.remove {
        true => None,
        false => Some(manual_edge(control, &at, &source, request).await?),
    };
    let change = || async {
        let before = control.db().get::<Reader>(&at).await?;
        let mut after = before.as_deref().cloned().unwrap_or_else(|| Reader::new(at.clone()));
        after.edges.retain(|it| !it.is_manual || it.from != from);
        after.edges.extend(added.clone());
        let manual = after.edges.iter().filter(|it| it.is_manual).count();
        limits::check_count(
            "dependencies that are added by hand",
            manual,
            limits::MANUAL_DEPENDENCIES,
        )?;
        save(control, before.as_ref(), &after).await
    };
    control.db().retrying(change).await?;
    mark_due(control.db(), &at).await?;
    let detail = format!(
        "{} the dependency on {}",
        if request.remove { "removed" } else { "added" },
        request.source
    );
    control
        .audit_log()
        .audit(by, AuditEvent::new(AuditAction::ChangedSettings, detail).in_workspace(name))
        .await
}

async fn manual_edge(
    control: &Control,
    reader: &WorkspaceKey,
    source: &WorkspaceKey,
    request: &EdgeRequest,
) -> Result<Edge> {
    let (db, name) = (control.db(), &request.source);
    let cycle = || {
        Problem::conflict(format!(
            "that would make a cycle, since `{name}` is or reads this workspace"
        ))
    };
    let workspace = db.workspace(source).await?.filter(|it| may_follow(reader, it)).ok_or_else(
        || match reader == source {
            true => cycle(),
            false => Problem::not_found(format!(
                "no workspace `{name}` grants its outputs to this one"
            ))
            .hint(
                "its admin grants them with `tfleet workspace set --share-outputs-with TEAM/NAME`",
            ),
        },
    )?;
    if Node::read(db, workspace)
        .await?
        .ancestors(db)
        .await?
        .iter()
        .any(|it| it.reader.at == *reader)
    {
        return Err(cycle().into());
    }
    control.workspaces().report_changes_of(&source.team).await?;
    let outputs = if request.outputs.is_empty() {
        OutputNames::all()
    } else {
        request.outputs.iter().cloned().collect()
    };
    let now = db.get::<Source>(source).await?.map(|it| it.record.outputs).unwrap_or_default();
    let (from, hash) = (StateAddress::of_workspace(source), now.hash_of(&outputs));
    Ok(Edge {
        from,
        outputs,
        hash,
        read_at: Timestamp::from_millis(0),
        triggered_by: 0,
        is_manual: true,
    })
}
