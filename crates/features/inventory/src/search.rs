//! The two searches.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use futures_util::{StreamExt, TryStreamExt, stream};
use tfleet_api_types::{FoundResource, FoundUsage, SearchQuery, SearchResults, UsageQuery};
use tfleet_control::{Control, Result};
use tfleet_http::extract::{Query, User};
use tfleet_http::{Answer, Routes, routes};
use tfleet_types::{Principal, Problem, Usage, WorkspaceKey, WorkspaceName, limits};

use crate::records::{Page, Uses, pages_in, resource_in, uses_in};

const MOST_RESULTS: usize = 500;
const TEXT_BYTES: u64 = 2048;

pub fn routes() -> Routes {
    routes![search, usage]
}

/// `text` as it is compared.
fn wanted(text: &str) -> Result<String, Problem> {
    limits::check("the text to find", text.len() as u64, TEXT_BYTES)?;
    Ok(text.trim().to_lowercase())
}

/// The records have only ids, so that a rename need not rewrite them.
async fn names_of(
    control: &Control,
    keys: Vec<WorkspaceKey>,
) -> Result<BTreeMap<WorkspaceKey, WorkspaceName>> {
    let name = |at: WorkspaceKey| async move {
        Ok((at.clone(), control.workspaces().workspace_by_key(&at).await?.record.name))
    };
    stream::iter(std::collections::BTreeSet::from_iter(keys))
        .map(name)
        .buffered(16)
        .try_collect()
        .await
}

/// Find the team's resources by id, ARN, name, type or address.
#[utoipa::path(get, path = "/search", params(SearchQuery), responses((status = 200, description = "The first 500", body = SearchResults)))]
async fn search(
    State(control): State<Arc<Control>>,
    User(user): User,
    Query(query): Query<SearchQuery>,
) -> Answer<SearchResults> {
    Ok(Json(find_resources(&control, &user, &query).await?))
}

pub async fn find_resources(
    control: &Control,
    user: &Principal,
    query: &SearchQuery,
) -> Result<SearchResults> {
    let text = wanted(&query.text)?;
    if text.is_empty() || text.contains(char::is_control) {
        return Err(Problem::invalid("the text to find must be one line, and not empty").into());
    }
    control.workspaces().report_changes_of(&user.team).await?;
    let (pages, mut found) = (control.db().list::<Page>(&pages_in(&user.team)).await?, Vec::new());
    for page in &pages {
        let lower = page.lines.to_lowercase();
        if lower.contains(&text) {
            let matches =
                lower.lines().zip(page.lines.lines()).filter(|(lower, _)| lower.contains(&text));
            found.extend(matches.map(|(lower, line)| {
                (lower.split('\t').all(|field| field != text), &page.at, line)
            }));
        }
    }
    found.sort_by_key(|&(is_partial, ..)| is_partial);
    let omitted = found.len().saturating_sub(MOST_RESULTS);
    found.truncate(MOST_RESULTS);
    let names = names_of(control, found.iter().map(|(_, at, _)| (*at).clone()).collect()).await?;
    let item = |(_, at, line)| {
        Some(FoundResource { workspace: names.get(at).cloned()?, resource: resource_in(line) })
    };
    Ok(SearchResults { items: found.into_iter().filter_map(item).collect(), omitted })
}

/// Whether `version` is `start`, or goes on from it with another part: `1.5` is not in `1.15` or `1.50`.
fn has_version(version: Option<&String>, start: &str) -> bool {
    let rest = version
        .and_then(|it| it.trim_start_matches('v').strip_prefix(start.trim_start_matches('v')));
    rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// List the team's workspaces that use a module, a provider or an engine.
#[utoipa::path(get, path = "/usage", params(UsageQuery), responses((status = 200, description = "Each use", body = Vec<FoundUsage>)))]
async fn usage(
    State(control): State<Arc<Control>>,
    User(user): User,
    Query(query): Query<UsageQuery>,
) -> Answer<Vec<FoundUsage>> {
    Ok(Json(find_usage(&control, &user, &query).await?))
}

pub async fn find_usage(
    control: &Control,
    user: &Principal,
    query: &UsageQuery,
) -> Result<Vec<FoundUsage>> {
    let (text, version) = (wanted(&query.text)?, query.version.as_deref().map(wanted).transpose()?);
    let matches = |it: &Usage| {
        it.kind == query.kind
            && (it.name.to_lowercase().contains(&text) || has_version(it.version.as_ref(), &text))
            && version.as_ref().is_none_or(|start| has_version(it.version.as_ref(), start))
    };
    control.workspaces().report_changes_of(&user.team).await?;
    let mut all: Vec<_> = control
        .db()
        .list::<Uses>(&uses_in(&user.team))
        .await?
        .into_iter()
        .map(|it| it.record)
        .collect();
    all.iter_mut().for_each(|it| it.uses.retain(matches));
    all.retain(|it| !it.uses.is_empty());
    let names = names_of(control, all.iter().map(|it| it.at.clone()).collect()).await?;
    let mut found = Vec::new();
    for Uses { at, uses } in all {
        found
            .extend(uses.into_iter().filter_map(|usage| {
                Some(FoundUsage { workspace: names.get(&at)?.clone(), usage })
            }));
    }
    found.sort_by(|a, b| a.workspace.cmp(&b.workspace));
    Ok(found)
}
