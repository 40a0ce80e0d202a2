//! Teams, tokens, freezes and export.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use tfleet_api_types::{
    Exported, FreezeRequest, FreezeScope, Group, IssuedToken, MemberDeclaration, MembersRequest,
    MembersView, Page, PageQuery, Revoked, TeamView, TokenRequest, TokenView, UnlinkRequest,
};
use tfleet_control::Control;
use tfleet_http::extract::{Body, IdempotencyKey, Path, Query, User};
use tfleet_http::{Answer, Routes, routes};
use tfleet_types::{Freeze, Principal, TeamName, TokenId};

pub(crate) fn routes() -> Routes {
    routes![
        show_caller,
        list_teams,
        create_team,
        show_members,
        set_members,
        declare_member,
        list_groups,
        save_group,
        unlink_user,
        list_tokens,
        create_token,
        revoke_token,
        export_states,
        list_freezes,
        freeze,
        unfreeze
    ]
}

/// Show the user, team and role of the caller's token.
#[utoipa::path(get, path = "/me", responses((status = 200, description = "The caller", body = Principal)))]
async fn show_caller(User(user): User) -> Json<Principal> {
    Json(user)
}

/// List the teams that the caller may see.
#[utoipa::path(get, path = "/teams", responses((status = 200, description = "The teams", body = Vec<TeamView>)))]
async fn list_teams(
    State(control): State<Arc<Control>>,
    User(user): User,
) -> Answer<Vec<TeamView>> {
    Ok(Json(control.identity().list_teams(&user).await?))
}

/// Create a team.
#[utoipa::path(post, path = "/teams", request_body = TeamView,
    responses((status = 200, description = "The team", body = TeamView)))]
async fn create_team(
    State(control): State<Arc<Control>>,
    User(user): User,
    Body(team): Body<TeamView>,
) -> Answer<TeamView> {
    Ok(Json(control.identity().create_team(&user, team).await?))
}

/// Show a team's members.
#[utoipa::path(get, path = "/teams/{team}/members", params(("team" = TeamName, Path)),
    responses((status = 200, description = "The members", body = MembersView)))]
async fn show_members(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(team): Path<TeamName>,
) -> Answer<MembersView> {
    Ok(Json(control.identity().show_members(&user, &team).await?))
}

/// Replace a team's members, and revoke the tokens of removed members.
#[utoipa::path(put, path = "/teams/{team}/members", params(("team" = TeamName, Path)),
    request_body = MembersRequest,
    responses((status = 200, description = "The members", body = MembersView)))]
async fn set_members(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(team): Path<TeamName>,
    Body(request): Body<MembersRequest>,
) -> Answer<MembersView> {
    Ok(Json(control.identity().set_members(&user, &team, &request).await?))
}

/// Declare one member, apart from the team's list.
#[utoipa::path(post, path = "/teams/{team}/members/declare", params(("team" = TeamName, Path)),
    request_body = MemberDeclaration,
    responses((status = 200, description = "The members", body = MembersView)))]
async fn declare_member(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(team): Path<TeamName>,
    Body(request): Body<MemberDeclaration>,
) -> Answer<MembersView> {
    Ok(Json(control.identity().declare_member(&user, &team, &request).await?))
}

/// List a team's groups.
#[utoipa::path(get, path = "/teams/{team}/groups", params(("team" = TeamName, Path)),
    responses((status = 200, description = "The groups", body = Vec<Group>)))]
async fn list_groups(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(team): Path<TeamName>,
) -> Answer<Vec<Group>> {
    Ok(Json(control.identity().list_groups(&user, &team).await?))
}

/// Make, replace or delete a group.
#[utoipa::path(post, path = "/teams/{team}/groups", params(("team" = TeamName, Path)),
    request_body = Group,
    responses((status = 200, description = "The group", body = Group)))]
async fn save_group(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(team): Path<TeamName>,
    Body(group): Body<Group>,
) -> Answer<Group> {
    Ok(Json(control.identity().save_group(&user, &team, group).await?))
}

/// Free a user's name for the next single sign-on account that signs in with it.
#[utoipa::path(post, path = "/sign-on/unlink", request_body = UnlinkRequest,
    responses((status = 200, description = "The name is free", body = UnlinkRequest)))]
async fn unlink_user(
    State(control): State<Arc<Control>>,
    User(user): User,
    Body(request): Body<UnlinkRequest>,
) -> Answer<UnlinkRequest> {
    control.identity().unlink_user(&user, &request.user).await?;
    Ok(Json(request))
}

/// List a team's tokens.
#[utoipa::path(get, path = "/teams/{team}/tokens", params(("team" = TeamName, Path), PageQuery),
    responses((status = 200, description = "A page of tokens", body = Page<TokenView>)))]
async fn list_tokens(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(team): Path<TeamName>,
    Query(page): Query<PageQuery>,
) -> Answer<Page<TokenView>> {
    Ok(Json(control.identity().list_tokens(&user, &team, &page).await?))
}

/// Create a token.
#[utoipa::path(post, path = "/teams/{team}/tokens", request_body = TokenRequest,
    params(
        ("team" = TeamName, Path),
        ("Idempotency-Key" = Option<String>, Header, description = "A repeat gets the same token")),
    responses((status = 200, description = "The token", body = IssuedToken)))]
async fn create_token(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(team): Path<TeamName>,
    IdempotencyKey(key): IdempotencyKey,
    Body(request): Body<TokenRequest>,
) -> Answer<IssuedToken> {
    Ok(Json(control.identity().create_token(&user, &team, &request, key.as_deref()).await?))
}

/// Revoke a token.
#[utoipa::path(post, path = "/teams/{team}/tokens/{token}/revoke",
    params(("team" = TeamName, Path), ("token" = TokenId, Path)),
    responses((status = 200, description = "It opens nothing now", body = Revoked)))]
async fn revoke_token(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path((team, token)): Path<(TeamName, TokenId)>,
) -> Answer<Revoked> {
    Ok(Json(Revoked { revoked: control.identity().revoke_token(&user, &team, &token).await? }))
}

/// Get a URL for each of a team's managed states.
#[utoipa::path(get, path = "/teams/{team}/states", params(("team" = TeamName, Path), PageQuery),
    responses((status = 200, description = "A page of workspaces", body = Page<Exported>)))]
async fn export_states(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(team): Path<TeamName>,
    Query(page): Query<PageQuery>,
) -> Answer<Page<Exported>> {
    Ok(Json(control.states().export_states(&user, &team, &page).await?))
}

/// List the freezes that apply to the caller's team. A fleet admin sees all freezes.
#[utoipa::path(get, path = "/freezes", responses((status = 200, description = "The freezes", body = Vec<Freeze>)))]
async fn list_freezes(
    State(control): State<Arc<Control>>,
    User(user): User,
) -> Answer<Vec<Freeze>> {
    Ok(Json(control.jobs().list_freezes(&user).await?))
}

/// Freeze workspaces, which blocks their applies and destroys.
#[utoipa::path(post, path = "/freezes", request_body = FreezeRequest,
    responses((status = 200, description = "The freeze", body = Freeze)))]
async fn freeze(
    State(control): State<Arc<Control>>,
    User(user): User,
    Body(request): Body<FreezeRequest>,
) -> Answer<Freeze> {
    Ok(Json(control.jobs().freeze(&user, &request).await?))
}

/// Lift a freeze.
#[utoipa::path(post, path = "/freezes/lift", request_body = FreezeScope,
    responses((status = 200, description = "The freezes that still hold", body = Vec<Freeze>)))]
async fn unfreeze(
    State(control): State<Arc<Control>>,
    User(user): User,
    Body(scope): Body<FreezeScope>,
) -> Answer<Vec<Freeze>> {
    Ok(Json(control.jobs().unfreeze(&user, &scope).await?))
}
