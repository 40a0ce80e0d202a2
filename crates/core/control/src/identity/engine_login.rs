//! The tokens that `terraform login` gets, by OAuth with PKCE.

use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest as _, Sha256};
use tfleet_types::{AuditAction, Digest, Secret, Token, TokenId, TokenKind};

use super::tokens::unauthenticated;
use crate::storage::db::{Tx, committed_unless_raced};
use crate::{AuditEvent, Identity, Result, Session};

const CODE_LIFE: Duration = Duration::from_secs(120);
/// For a user who signed in with a token. The new token also ends with that one.
const TOKEN_LIFE: Duration = Duration::from_secs(90 * 24 * 3600);

/// The stored hash covers the challenge too, so a code is useless without its verifier.
fn with_challenge(code: &Secret, challenge: &str) -> Secret {
    format!("{}{challenge}", code.expose()).into()
}

impl Identity {
    pub async fn authorize_engine(&self, session: &Session, challenge: &str) -> Result<Secret> {
        let session = &session.0;
        let until = self.now() + CODE_LIFE;
        let (code, draft) =
            self.draft(TokenKind::AuthorizationCode, session.principal.clone(), until);
        let hash = with_challenge(&code, challenge).digest();
        self.db
            .change(None, Some(&Token { hash, parent: session.parent.clone(), ..draft }))
            .await?;
        Ok(code)
    }

    pub async fn redeem_code(&self, code: &Secret, verifier: &Secret) -> Result<Secret> {
        let challenge = URL_SAFE_NO_PAD.encode(Sha256::digest(verifier.expose()));
        let code =
            self.verify(&with_challenge(code, &challenge), TokenKind::AuthorizationCode).await?;
        let (user, id) = (&code.principal, TokenId::derived(&Digest::of(self.nonce())));
        let life = self
            .config()
            .oidc
            .as_ref()
            .filter(|_| code.parent.is_none())
            .map_or(TOKEN_LIFE, |it| it.token_life);
        let secret = self.generate_token(&user.team, &id);
        let event = AuditEvent::new(
            AuditAction::ChangedAccess,
            format!("made {id} for an engine's `login`"),
        );
        let token = Token::new(id, user.clone(), secret.digest(), Some(self.now() + life));

        let mut tx = Tx::default();
        tx.change(Some(&code), None)?;
        tx.create(&Token { parent: code.parent.clone(), ..token })?;
        tx.create(&self.audit_log().audit_entry(user, event))?;
        let is_first_use = committed_unless_raced(self.db.commit(tx).await)?;
        Ok(is_first_use.then_some(secret).ok_or_else(unauthenticated)?)
    }
}
