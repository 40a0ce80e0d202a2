//! In-memory cloud roles.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tfleet_types::{Credentials, RoleArn};

use crate::{Clock, RoleError, Roles, SESSION_LIFETIME, Session};

/// Fake roles, whose credentials grant no access.
pub struct MemoryRoles {
    clock: Arc<dyn Clock>,
    distrusting: Mutex<Vec<RoleArn>>,
    sessions: Mutex<Vec<Session>>,
}

impl MemoryRoles {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, distrusting: Mutex::default(), sessions: Mutex::default() }
    }

    pub fn refuse(&self, role: RoleArn) {
        self.distrusting.lock().push(role);
    }

    /// Every session ever started, oldest first.
    pub fn sessions(&self) -> Vec<Session> {
        self.sessions.lock().clone()
    }
}

#[async_trait]
impl Roles for MemoryRoles {
    async fn assume(&self, session: &Session) -> Result<Credentials, RoleError> {
        if self.distrusting.lock().contains(&session.role) {
            return Err(RoleError::Refused("AccessDenied".into()));
        }
        let mut sessions = self.sessions.lock();
        sessions.push(session.clone());
        let number = sessions.len();
        Ok(Credentials {
            access_key_id: format!("key-{number}"),
            secret_access_key: format!("secret-{number}").into(),
            session_token: format!("token-{number}").into(),
            expires_at: self.clock.now() + SESSION_LIFETIME,
        })
    }
}
