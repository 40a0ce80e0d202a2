//! Encrypts the secrets of variable sets, so that reading the store reveals none of them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305, XNonce};
use sha2::{Digest as _, Sha256};
use tfleet_ports::Entropy;
use tfleet_types::KeyKind;
use tfleet_types::{Digest, Secret};

use crate::{Error, Result, Vault};

const NONCE_BYTES: usize = 24;

const PEPPER_PLACE: &str = "pepper";

pub(crate) struct Cipher {
    active: XChaCha20Poly1305,
    /// The other versions of the key.
    others: Vec<XChaCha20Poly1305>,
    pepper: Secret,
}

impl Cipher {
    pub(crate) fn new(key: &Secret) -> Self {
        let pepper = Digest::of(format!("fingerprints\0{}", key.expose())).as_str().into();
        Self {
            active: XChaCha20Poly1305::new(&Sha256::digest(key.expose())),
            others: Vec::new(),
            pepper,
        }
    }

    /// The pepper, sealed with another key.
    pub(crate) fn pepper_under(&self, key: &Secret, entropy: &dyn Entropy) -> Result<String> {
        Self::new(key).seal(&self.pepper, PEPPER_PLACE, entropy)
    }

    /// Returns `None` unless another version of the key sealed it.
    pub(crate) fn reseal(
        &self,
        sealed: &str,
        place: &str,
        entropy: &dyn Entropy,
    ) -> Result<Option<String>> {
        open_with(&self.others, sealed, place)
            .map(|secret| self.seal(&secret, place, entropy))
            .transpose()
    }

    pub(crate) fn fingerprint(&self, secret: &Secret) -> Digest {
        Digest::of(format!("{}{}", self.pepper.expose(), secret.digest()))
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
        let sealed = self.active.encrypt(&nonce, payload);
        let sealed = sealed.map_err(|_| Error::Internal("could not encrypt a secret".into()))?;
        Ok(STANDARD.encode([&nonce[..], &sealed].concat()))
    }

    pub(crate) fn open(&self, sealed: &str, place: &str) -> Option<Secret> {
        open_with([&self.active].into_iter().chain(&self.others), sealed, place)
    }
}

fn open_with<'a>(
    keys: impl IntoIterator<Item = &'a XChaCha20Poly1305>,
    sealed: &str,
    place: &str,
) -> Option<Secret> {
    let bytes = STANDARD.decode(sealed).ok()?;
    let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
    let clear = keys
        .into_iter()
        .find_map(|key| key.decrypt(nonce.into(), Payload { msg, aad: place.as_bytes() }).ok())?;
    String::from_utf8(clear).ok().map(Secret::from)
}

impl Vault {
    pub(crate) async fn cipher(&self) -> Result<Cipher> {
        let ring = self.key_ring(KeyKind::Variables).await?;
        let active = ring.secret_at(self.now());
        let mut cipher = Cipher::new(&self.key(active).await?);
        for version in ring.versions.iter().filter(|it| it.secret != *active) {
            cipher.others.push(Cipher::new(&self.key(&version.secret).await?).active);
        }
        cipher.pepper = ring
            .pepper
            .and_then(|sealed| cipher.open(&sealed, PEPPER_PLACE))
            .unwrap_or(cipher.pepper);
        Ok(cipher)
    }

    /// Seals with the current key what another version had sealed. Returns `None` if there is no need.
    pub async fn reseal(&self, sealed: &str, place: &str) -> Result<Option<String>> {
        self.cipher().await?.reseal(sealed, place, &*self.ports.entropy)
    }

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
