//! The HTTP routes for the graph, triggers and previews.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use tfleet_api_types::{DependencyEdge, DependencyGraph, Downstream, EdgeRequest, TriggerView};
use tfleet_control::{Control, Result, workspace_of};
use tfleet_http::extract::{Body, Path, User};
use tfleet_http::{Answer, Routes, routes};
use tfleet_types::{JobId, JobKind, JobRef, JobStatus, Principal, Problem, Role, WorkspaceName};

use crate::graph::{Node, cycle_of};
use crate::records::{Reader, readers_in};

pub fn routes() -> Routes {
    routes![show_dependencies, show_trigger, change_dependency, preview_downstream]
}

/// The team's own readers, and those of other teams that it has granted outputs to.
pub async fn show_graph(
    control: &Control,
    Principal { team, .. }: &Principal,
) -> Result<DependencyGraph> {
    let (db, mut graph) = (control.db(), DependencyGraph::default());
    control.workspaces().report_changes_of(team).await?;
    let granted = control
        .workspaces()
        .all_workspaces(team)
        .await?
        .into_iter()
        .flat_map(|it| it.settings.output_readers);
    let own = db.list::<Reader>(&readers_in(team)).await?.into_iter().map(|it| it.record.at);
    for at in BTreeSet::from_iter(own.chain(granted)) {
        let Some(workspace) = db.workspace(&at).await? else { continue };
        let node = Node::read(db, workspace).await?;
        for upstream in
            node.upstream.iter().filter(|it| at.team == *team || it.workspace.team == *team)
        {
            let (reader, source) =
                (node.workspace.name_for(team), upstream.workspace.name_for(team));
            graph.edges.push(DependencyEdge {
                reader,
                source,
                outputs: upstream.edge.outputs.clone(),
                manual: upstream.edge.is_manual,
            });
        }
        if at.team == *team {
            graph.triggers.extend(node.trigger(control).await?);
        }
    }
    graph.edges.sort_by(|a, b| (&a.reader, &a.source).cmp(&(&b.reader, &b.source)));
    graph.cycles =
        cycles(graph.edges.iter().map(|it| (it.reader.clone(), it.source.clone())).collect());
    Ok(graph)
}

fn cycles(mut edges: Vec<(String, String)>) -> Vec<Vec<String>> {
    // A workspace that nothing reads is in no cycle. Dropping those leaves few to search.
    loop {
        let (sources, before): (BTreeSet<_>, _) =
            (edges.iter().map(|(_, source)| source.clone()).collect(), edges.len());
        edges.retain(|(reader, _)| sources.contains(reader));
        if edges.len() == before {
            let all: BTreeSet<_> =
                sources.iter().map(|it| cycle_of(it, &edges)).filter(|it| !it.is_empty()).collect();
            return all.into_iter().map(Vec::from_iter).collect();
        }
    }
}

/// Show which workspace reads which, and the triggers that are open or have failed.
#[utoipa::path(get, path = "/dependencies", responses((status = 200, description = "The graph", body = DependencyGraph)))]
async fn show_dependencies(
    State(control): State<Arc<Control>>,
    User(user): User,
) -> Answer<DependencyGraph> {
    Ok(Json(show_graph(&control, &user).await?))
}

/// Show a workspace's trigger, if one is open or has failed.
#[utoipa::path(get, path = "/workspaces/{name}/trigger", params(("name" = WorkspaceName, Path)),
    responses((status = 200, description = "The trigger, or null", body = Option<TriggerView>)))]
async fn show_trigger(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
) -> Answer<Option<TriggerView>> {
    let workspace = control.workspaces().workspace(&workspace_of(&user, &name)).await?.record;
    Ok(Json(Node::read(control.db(), workspace).await?.trigger(&control).await?))
}

/// Add or remove a dependency by hand.
#[utoipa::path(post, path = "/workspaces/{name}/dependencies", params(("name" = WorkspaceName, Path)),
    request_body = EdgeRequest, responses((status = 200, description = "It is done")))]
async fn change_dependency(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    Body(request): Body<EdgeRequest>,
) -> Answer<()> {
    Ok(Json(crate::change_manual_edge(&control, &user, &name, &request).await?))
}

/// Preview the workspaces that read a plan's outputs. Repeat the request until it is done.
#[utoipa::path(post, path = "/jobs/{id}/downstream", params(("id" = JobId, Path)),
    responses((status = 200, description = "The previews so far", body = Downstream)))]
async fn preview_downstream(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(id): Path<JobId>,
) -> Answer<Downstream> {
    Ok(Json(preview_plan(&control, &user, &id).await?))
}

pub async fn preview_plan(control: &Control, user: &Principal, id: &JobId) -> Result<Downstream> {
    user.require(Role::Planner, "start previews")?;
    let job = control.db().job(&JobRef { team: user.team.clone(), id: id.clone() }).await?;
    let job = job.ok_or_else(|| Problem::not_found(format!("there is no job `{id}`")))?;
    if job.spec.kind != JobKind::Plan || job.status() != JobStatus::Succeeded {
        return Err(Problem::conflict(format!("{id} is not a plan that has succeeded")).into());
    }
    control.workspaces().report_changes_of(&user.team).await?;
    crate::preview(control, user, &[job], None).await
}
