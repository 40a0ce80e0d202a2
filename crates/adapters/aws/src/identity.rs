//! Verifies EC2's instance identity documents. Anyone who may describe an instance can read the
//! launch token in its user data, but only the instance can get its signed document.

use aws_lc_rs::signature::{RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use tfleet_ports::Attestor;
use tfleet_types::MachineId;

pub struct InstanceIdentity {
    /// The region's RSA key, as DER in base64.
    pub public_key: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    instance_id: MachineId,
}

impl Attestor for InstanceIdentity {
    /// The proof is the document and its signature, each in base64, with a `~` between them.
    fn machine(&self, proof: &str) -> Option<MachineId> {
        let (document, signature) = proof.split_once('~')?;
        let [key, document, signature] =
            [&self.public_key, document, signature].map(|it| STANDARD.decode(it).ok());
        let (key, document) = (key?, document?);
        // AWS signs with 1024-bit keys.
        let key = UnparsedPublicKey::new(&RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY, key);
        key.verify(&document, &signature?).ok()?;
        Some(serde_json::from_slice::<Document>(&document).ok()?.instance_id)
    }
}
