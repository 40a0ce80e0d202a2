//! Verifies a detached OpenPGP signature (RFC 9580) of the one kind that HashiCorp and OpenTofu
//! use: version 4, with RSA.
//!
//! The keys are built in or come from the config, so they are fully trusted. Expiry dates are
//! ignored, or tfleet would stop working on the day that its copy of a key expired.

use aws_lc_rs::signature::{
    RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_2048_8192_SHA384, RSA_PKCS1_2048_8192_SHA512,
    RsaPublicKeyComponents,
};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use tfleet_types::EngineKind;

const VERSION: u8 = 4;
const RSA: u8 = 1;
const SIGNATURE_TAG: u8 = 2;
const KEY_TAGS: [u8; 2] = [6, 14];
/// The signature type for a file's exact bytes.
const OF_BINARY: u8 = 0;

/// Each message is worded to follow the signature file's name.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum SignatureError {
    #[error("cannot be checked: the signing key is not an ASCII-armored RSA public key")]
    NoKey,
    #[error("is not a signature of the checksums by the trusted key")]
    Mismatch,
}

pub(crate) fn official_key(kind: EngineKind) -> &'static str {
    match kind {
        // C874 011F 0AB4 0511 0D02 1055 3436 5D94 72D7 468F
        EngineKind::Terraform => include_str!("keys/hashicorp.asc"),
        // E3E6 E43D 84CB 852E ADB0 051D 0C0A F313 E5FD 9F80
        EngineKind::Tofu => include_str!("keys/opentofu.asc"),
    }
}

/// Checks that one of the ASCII-armored `keys` made `signature` over `content`.
pub(crate) fn verify(keys: &str, content: &[u8], signature: &[u8]) -> Result<(), SignatureError> {
    let keyring = dearmor(keys);
    let keys: Vec<_> = packets(&keyring, &KEY_TAGS).filter_map(public_key).collect();
    if keys.is_empty() {
        return Err(SignatureError::NoKey);
    }
    let armored = dearmor(&String::from_utf8_lossy(signature));
    let signature = if armored.is_empty() { signature } else { &armored };
    let is_good = |packet| keys.iter().any(|key| check(key, content, packet).is_some());
    packets(signature, &[SIGNATURE_TAG]).any(is_good).then_some(()).ok_or(SignatureError::Mismatch)
}

/// The bytes of all armored blocks in `text`.
fn dearmor(text: &str) -> Vec<u8> {
    let decode = |block: &str| {
        let lines = block.lines().skip(1).map(str::trim).filter(|line| !line.contains(':'));
        let data: String = lines.take_while(|line| !line.starts_with(['=', '-'])).collect();
        STANDARD.decode(data).unwrap_or_default()
    };
    text.split("-----BEGIN PGP ").skip(1).flat_map(decode).collect()
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn number(&mut self, bytes: usize) -> Option<usize> {
        Some(self.bytes(bytes)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    fn big_integer(&mut self) -> Option<&'a [u8]> {
        let bits = self.number(2)?;
        self.bytes(bits.div_ceil(8))
    }

    /// Reads one packet, and returns its tag and body.
    fn packet(&mut self) -> Option<(u8, &'a [u8])> {
        let header = *self.bytes(1)?.first()?;
        let (tag, length) = match header >> 6 {
            0b10 => (header >> 2 & 0xf, self.number(1 << (header & 0b11))?),
            0b11 => match self.number(1)? {
                short @ ..192 => (header & 0x3f, short),
                high @ 192..224 => (header & 0x3f, ((high - 192) << 8) + self.number(1)? + 192),
                255 => (header & 0x3f, self.number(4)?),
                _ => return None,
            },
            _ => return None,
        };
        Some((tag, self.bytes(length)?))
    }
}

/// The bodies of the packets that have one of `tags`.
fn packets<'a>(data: &'a [u8], tags: &[u8]) -> impl Iterator<Item = &'a [u8]> {
    let mut reader = Reader(data);
    let all = std::iter::from_fn(move || reader.packet());
    all.filter(|(tag, _)| tags.contains(tag)).map(|(_, body)| body)
}

fn public_key(packet: &[u8]) -> Option<RsaPublicKeyComponents<&[u8]>> {
    let [VERSION, _, _, _, _, RSA, numbers @ ..] = packet else { return None };
    let mut reader = Reader(numbers);
    Some(RsaPublicKeyComponents { n: reader.big_integer()?, e: reader.big_integer()? })
}

fn check(key: &RsaPublicKeyComponents<&[u8]>, content: &[u8], packet: &[u8]) -> Option<()> {
    let mut reader = Reader(packet);
    let algorithm = match reader.bytes(4)? {
        [VERSION, OF_BINARY, RSA, 8] => &RSA_PKCS1_2048_8192_SHA256,
        [VERSION, OF_BINARY, RSA, 9] => &RSA_PKCS1_2048_8192_SHA384,
        [VERSION, OF_BINARY, RSA, 10] => &RSA_PKCS1_2048_8192_SHA512,
        _ => return None,
    };
    let length = reader.number(2)?;
    reader.bytes(length)?;
    let hashed = &packet[..packet.len() - reader.0.len()];
    // Skip the unsigned subpackets and the two-byte hash prefix.
    let length = reader.number(2)?;
    reader.bytes(length + 2)?;
    // OpenPGP drops leading zeros, and PKCS #1 wants them.
    let value = reader.big_integer()?;
    let value = [&vec![0; key.n.len().checked_sub(value.len())?], value].concat();
    let hashed_length = u32::try_from(hashed.len()).ok()?.to_be_bytes();
    let signed = [content, hashed, &[VERSION, 0xff], &hashed_length].concat();
    key.verify(algorithm, &signed, &value).ok()
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
    use tfleet_types::EngineKind::{Terraform, Tofu};

    use super::*;

    /// Real files from a HashiCorp release.
    const SUMS: &[u8] = include_bytes!("../tests/data/terraform-provider-null_3.1.0_SHA256SUMS");
    const SIGNATURE: &[u8] =
        include_bytes!("../tests/data/terraform-provider-null_3.1.0_SHA256SUMS.sig");

    #[test]
    fn makers_keys_have_their_published_fingerprints() {
        for (kind, published) in [
            (Terraform, "C874011F0AB405110D02105534365D9472D7468F"),
            (Tofu, "E3E6E43D84CB852EADB0051D0C0AF313E5FD9F80"),
        ] {
            let keyring = dearmor(official_key(kind));
            let [primary] = packets(&keyring, &[6]).collect::<Vec<_>>()[..] else { panic!() };
            let length = u16::try_from(primary.len()).unwrap().to_be_bytes();
            let hash = digest(&SHA1_FOR_LEGACY_USE_ONLY, &[&[0x99], &length[..], primary].concat());
            assert_eq!(hex::encode_upper(hash), published);
            assert!(public_key(primary).is_some());
        }
    }

    #[test]
    fn real_signature_holds_only_for_its_content_and_its_key() {
        let key = official_key(Terraform);
        assert_eq!(verify(key, SUMS, SIGNATURE), Ok(()));
        assert_eq!(verify(key, &SUMS[1..], SIGNATURE), Err(SignatureError::Mismatch));
        assert_eq!(verify(official_key(Tofu), SUMS, SIGNATURE), Err(SignatureError::Mismatch));
        assert_eq!(verify("key.asc", SUMS, SIGNATURE), Err(SignatureError::NoKey));
        for length in 0..SIGNATURE.len() {
            assert_eq!(verify(key, SUMS, &SIGNATURE[..length]), Err(SignatureError::Mismatch));
        }
    }
}
