//! Trying the forges' credentials, for `tfleet doctor`.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use futures_util::future::join_all;
use tfleet_api_types::ForgeCheck;
use tfleet_control::{Control, Result};
use tfleet_http::extract::User;
use tfleet_http::{Answer, Routes, routes};
use tfleet_types::{Principal, Role};

use crate::Pulls;

pub(super) fn routes() -> Routes {
    routes![check_forges]
}

/// Test the forge credential of each of the team's repositories, and list any missing access.
#[utoipa::path(get, path = "/forges", responses((status = 200, description = "One for each repository on a forge", body = Vec<ForgeCheck>)))]
async fn check_forges(
    State(control): State<Arc<Control>>,
    Extension(pulls): Extension<Arc<Pulls>>,
    User(user): User,
) -> Answer<Vec<ForgeCheck>> {
    Ok(Json(pulls.check_forges(&control, &user).await?))
}

impl Pulls {
    pub async fn check_forges(
        &self,
        control: &Control,
        user: &Principal,
    ) -> Result<Vec<ForgeCheck>> {
        user.require(Role::Admin, "check the forges")?;
        let all = control.config().repositories.iter();
        let own = all.filter(|it| it.team == user.team || user.is_fleet_admin());
        let forges = own.filter_map(|it| self.forges.get_key_value(&it.name));
        let checks = forges.map(|(repository, forge)| async {
            let (gaps, error) = match forge.check_access().await {
                Ok(gaps) => (gaps, None),
                Err(error) => (Vec::new(), Some(error.to_string())),
            };
            ForgeCheck { repository: repository.clone(), error, gaps }
        });
        Ok(join_all(checks).await)
    }
}
