//! An engine on someone's own machine, which applies under a client's lock.

use std::sync::Arc;
use tfleet_types::WorkspaceKey;

use tfleet_api_types::SettingsRequest;
use tfleet_types::{Digest, Principal, ProblemCode, WorkspaceName};

use crate::functions::call;
use crate::users::state;
use crate::world::World;

impl World {
    pub(crate) async fn apply_under_a_lock(self: &Arc<Self>, name: WorkspaceName) -> Option<()> {
        let user = Principal {
            name: format!("engine-{}", self.oracle.lock().asking().0),
            ..Principal::admin()
        };
        let init = call!(
            [name] | api | {
                let request = SettingsRequest { create: true, ..SettingsRequest::default() };
                api.workspaces().change_settings(&Principal::admin(), &name, &request).await
            }
        );
        self.insist(init).await.ok()?;
        let at = self.oracle.lock().key_of(&name);

        let locked =
            self.insist(call!([user, at] | api | api.states().lock(&user, &at).await)).await;
        match &locked {
            Err(problem) if problem.code == ProblemCode::Locked => self.count("lock refused"),
            Err(_) => return None,
            Ok(_) => {
                self.oracle.lock().began_local_apply(&name, &user.name);
                for _ in 0..self.pick(1..=3) {
                    self.pause(0..=40_000).await;
                    let json = state(self.oracle.lock().serial_of(&name) + 1, &user.name);
                    let save = call!(
                        [user, at, json] | api | {
                            let save = || {
                                api.states().save_client_state(
                                    &user,
                                    &at,
                                    (json.clone().into(), false),
                                    |_, _| Ok(()),
                                )
                            };
                            api.db().retrying(save).await
                        }
                    );
                    let refusal = self.insist(save).await.and_then(|saved| saved).err();
                    self.oracle.lock().delivered(&Digest::of(json), refusal);
                }
                self.oracle.lock().ended_local_apply(&name);
                self.count("applied under a lock");
            }
        }

        // An engine that is killed leaves its lock, and so does one that never heard that it has it.
        if locked.is_ok() && !self.one_in(4) {
            self.unlock(user.name.clone(), at).await;
        }
        self.oracle.lock().engine_exited(user.name);
        Some(())
    }

    pub(crate) async fn unlock(self: &Arc<Self>, name: String, at: WorkspaceKey) {
        let user = Principal { name, ..Principal::admin() };
        // A repeat of the call is refused if another engine has the lock by then.
        let _ = self
            .insist(call!([user, at] | api | api.states().unlock(&user, &at, false).await))
            .await;
    }
}
