//! Signs tokens, and publishes the keys that verify them.

use aws_lc_rs::rsa::KeyPair;
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use tfleet_control::{Control, Error, Result};
use tfleet_types::{Digest, KeyKind, Secret, SecretName};

struct SigningKey(KeyPair);

impl SigningKey {
    async fn read(control: &Control, name: &SecretName) -> Result<Self> {
        let der = STANDARD.decode(control.vault().key(name).await?.expose()).unwrap_or_default();
        KeyPair::from_pkcs8(&der)
            .map(Self)
            .map_err(|_| Error::Internal(format!("the secret `{name}` is no RSA key")))
    }

    fn id(&self) -> String {
        Digest::of(self.0.public_key()).as_str()[..16].to_owned()
    }

    /// Google refuses a key with any other field.
    fn jwk(&self) -> Value {
        let public = self.0.public_key();
        let [n, e] = [
            public.modulus().big_endian_without_leading_zero(),
            public.exponent().big_endian_without_leading_zero(),
        ]
        .map(|it| URL_SAFE_NO_PAD.encode(it));
        json!({"kty": "RSA", "alg": "RS256", "use": "sig", "kid": self.id(), "n": n, "e": e})
    }
}

pub(crate) async fn sign(control: &Control, claims: &Value) -> Result<Secret> {
    let ring = control.vault().key_ring(KeyKind::Identity).await?;
    let key = SigningKey::read(control, ring.secret_at(control.now())).await?;
    let header = json!({"typ": "JWT", "alg": "RS256", "kid": key.id()});
    let signed = [&header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.0.public_modulus_len()];
    let random = aws_lc_rs::rand::SystemRandom::new();
    key.0
        .sign(&RSA_PKCS1_SHA256, &random, signed.as_bytes(), &mut signature)
        .map_err(|_| Error::Internal("could not sign a token".into()))?;
    Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)).into())
}

/// Every version, with one that does not sign yet and those that no longer do.
pub(crate) async fn jwks(control: &Control) -> Result<Value> {
    let mut keys = Vec::new();
    for version in control.vault().key_ring(KeyKind::Identity).await?.versions {
        keys.push(SigningKey::read(control, &version.secret).await?.jwk());
    }
    Ok(json!({"keys": keys}))
}
