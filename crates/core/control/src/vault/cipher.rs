//! Encrypts the secrets of variable sets, so that reading the store reveals none of them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305, XNonce};
use sha2::{Digest as _, Sha256};
use tfleet_ports::Entropy;
use tfleet_types::{Digest, Secret};

use crate::{Error, Result, Vault};

const NONCE_BYTES: usize = 24;

pub(crate) struct Cipher {
    cipher: XChaCha20Poly1305,
    pepper: Digest,
}

impl Cipher {
    pub(crate) fn new(key: &Secret) -> Self {
        let cipher = XChaCha20Poly1305::new(&Sha256::digest(key.expose()));
        Self { cipher, pepper: Digest::of(format!("fingerprints\0{}", key.expose())) }
    }

    pub(crate) fn fingerprint(&self, secret: &Secret) -> Digest {
        Digest::of(format!("{}{}", self.pepper, secret.digest()))
    }

    /// Decrypting needs the same `place`, so the ciphertext cannot be moved to another variable.
    pub(crate) fn seal(
        &self,
        secret: &Secret,
        place: &str,
        entropy: &dyn Entropy,
    ) -> Result<String> {
        let random = [(); 2].map(|()| entropy.draw().to_le_bytes()).concat();
        let nonce = XNonce::from_fn(|index| random[index]);
        let payload = Payload { msg: secret.expose().as_bytes(), aad: place.as_bytes() };
        let sealed = self.cipher.encrypt(&nonce, payload);
        let sealed = sealed.map_err(|_| Error::Internal("could not encrypt a secret".into()))?;
        Ok(STANDARD.encode([&nonce[..], &sealed].concat()))
    }

    pub(crate) fn open(&self, sealed: &str, place: &str) -> Option<Secret> {
        let bytes = STANDARD.decode(sealed).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        let clear =
            self.cipher.decrypt(nonce.into(), Payload { msg, aad: place.as_bytes() }).ok()?;
        String::from_utf8(clear).ok().map(Secret::from)
    }
}

impl Vault {
    /// Encrypts with the key of the variable sets. Decrypting needs the same `place`.
    pub async fn seal(&self, secret: &Secret, place: &str) -> Result<String> {
        self.cipher().await?.seal(secret, place, &*self.ports.entropy)
    }

    /// Returns a keyed hash of `secret`, so that guesses cannot be tested without the key.
    pub async fn fingerprint(&self, secret: &Secret) -> Result<Digest> {
        Ok(self.cipher().await?.fingerprint(secret))
    }

    pub async fn open_seal(&self, sealed: &str, place: &str) -> Result<Option<Secret>> {
        Ok(self.cipher().await?.open(sealed, place))
    }
}
