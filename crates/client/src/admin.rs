//! The calls about teams, tokens and freezes.

use std::path::Path;

use reqwest::Method;
use tfleet_api_types::{
    Download, Exported, FreezeRequest, FreezeScope, Group, IssuedToken, MemberDeclaration,
    MembersRequest, MembersView, Page, PageQuery, PoolModeRequest, PoolView, Revoked, TeamView,
    TokenRequest, TokenView, UnlinkRequest,
};
use tfleet_types::{Freeze, PoolMode, PoolName, Principal, TeamName, TokenId, UserName};

use crate::{Client, Result};

impl Client {
    pub async fn caller(&self) -> Result<Principal> {
        self.get("me", &()).await
    }

    pub async fn teams(&self) -> Result<Vec<TeamView>> {
        self.get("teams", &()).await
    }

    pub async fn create_team(&self, name: TeamName) -> Result<TeamView> {
        self.post("teams", &TeamView { name }).await
    }

    pub async fn members(&self, team: &TeamName) -> Result<MembersView> {
        self.get(&format!("teams/{team}/members"), &()).await
    }

    pub async fn set_members(
        &self,
        team: &TeamName,
        request: &MembersRequest,
    ) -> Result<MembersView> {
        self.replace(&format!("teams/{team}/members"), request).await
    }

    pub async fn declare_member(
        &self,
        team: &TeamName,
        request: &MemberDeclaration,
    ) -> Result<MembersView> {
        self.post(&format!("teams/{team}/members/declare"), request).await
    }

    pub async fn groups(&self, team: &TeamName) -> Result<Vec<Group>> {
        self.get(&format!("teams/{team}/groups"), &()).await
    }

    pub async fn save_group(&self, team: &TeamName, group: &Group) -> Result<Group> {
        self.post(&format!("teams/{team}/groups"), group).await
    }

    pub async fn unlink_user(&self, user: UserName) -> Result<UnlinkRequest> {
        self.post("sign-on/unlink", &UnlinkRequest { user }).await
    }

    pub async fn tokens(&self, team: &TeamName) -> Result<Vec<TokenView>> {
        Ok(self.pages(&format!("teams/{team}/tokens"), &(), usize::MAX).await?.items)
    }

    pub async fn create_token(
        &self,
        team: &TeamName,
        request: &TokenRequest,
    ) -> Result<IssuedToken> {
        self.post_once(&format!("teams/{team}/tokens"), request).await
    }

    pub async fn revoke_token(&self, team: &TeamName, id: &TokenId) -> Result<Revoked> {
        self.post(&format!("teams/{team}/tokens/{id}/revoke"), &()).await
    }

    /// Returns one page of states. Its URLs expire, so use them before asking for the next page.
    pub async fn exported(&self, team: &TeamName, page: &PageQuery) -> Result<Page<Exported>> {
        self.call(|| self.request(Method::GET, &format!("teams/{team}/states")).query(page)).await
    }

    pub async fn download(&self, download: &Download, to: &Path) -> Result<()> {
        self.retry(|| self.download_once(download, to)).await
    }

    pub async fn pools(&self) -> Result<Vec<PoolView>> {
        self.get("pools", &()).await
    }

    pub async fn set_pool_mode(&self, pool: &PoolName, mode: PoolMode) -> Result<PoolView> {
        self.post(&format!("pools/{pool}/mode"), &PoolModeRequest { mode }).await
    }

    pub async fn freezes(&self) -> Result<Vec<Freeze>> {
        self.get("freezes", &()).await
    }

    pub async fn freeze(&self, request: &FreezeRequest) -> Result<Freeze> {
        self.post("freezes", request).await
    }

    /// Returns the freezes that are still active.
    pub async fn unfreeze(&self, scope: &FreezeScope) -> Result<Vec<Freeze>> {
        self.post("freezes/lift", scope).await
    }
}
