//! Recognises the calls for a provider's schemas, and reads a few fields of their responses.

use prost::decode_length_delimiter as read_number;

use crate::grpc::{Answer, Status};

/// Protobuf field numbers, which are the same in plugin protocols 5 and 6.
const SCHEMA_DIAGNOSTICS: usize = 4;
const SCHEMA_CAPABILITIES: usize = 6;
const CAPABILITY_SCHEMA_OPTIONAL: usize = 2;
const IDENTITY_DIAGNOSTICS: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Schema {
    Provider,
    Identities,
}

impl Schema {
    pub(crate) fn asked_by(method: &str) -> Option<Self> {
        match method {
            "GetSchema" | "GetProviderSchema" => Some(Self::Provider),
            "GetResourceIdentitySchemas" => Some(Self::Identities),
            _ => None,
        }
    }

    /// Whether the answer can be cached. An answer with diagnostics may differ next time.
    pub(crate) fn is_cacheable(self, answer: &Answer) -> bool {
        let diagnostics = match self {
            Self::Provider => SCHEMA_DIAGNOSTICS,
            Self::Identities if answer.has(Status::Unimplemented) => return true,
            Self::Identities => IDENTITY_DIAGNOSTICS,
        };
        let fields = answer.message().and_then(fields);
        fields.is_some_and(|fields| fields.iter().all(|(number, _)| *number != diagnostics))
    }
}

/// Whether the provider declares that its processes work without a schema call first.
pub(crate) fn is_optional(answer: &Answer) -> bool {
    let field = |message, wanted| {
        fields(message)?.into_iter().rfind(|(number, _)| *number == wanted).map(|(_, value)| value)
    };
    let capabilities = answer.message().and_then(|message| field(message, SCHEMA_CAPABILITIES));
    capabilities.and_then(|it| field(it, CAPABILITY_SCHEMA_OPTIONAL)) == Some(&[1])
}

/// Splits a protobuf message into numbered fields. Returns `None` if it is malformed, or has a
/// field that is neither a varint nor length-delimited.
fn fields(mut rest: &[u8]) -> Option<Vec<(usize, &[u8])>> {
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let key = read_number(&mut rest).ok()?;
        let length = match key & 7 {
            0 => rest.iter().position(|byte| byte & 0x80 == 0)? + 1,
            2 => read_number(&mut rest).ok()?,
            _ => return None,
        };
        fields.push((key >> 3, rest.split_off(..length)?));
    }
    Some(fields)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(message: &[u8]) -> Answer {
        Answer::new(Status::Ok, [&[0, 0, 0, 0, message.len() as u8], message].concat().into())
    }

    #[test]
    fn only_a_whole_answer_without_diagnostics_is_kept() {
        assert!(Schema::Provider.is_cacheable(&answer(&[0x0a, 1, 0xff, 0x12, 0])));
        assert!(!Schema::Identities.is_cacheable(&answer(&[0x12, 0])));
        for doubtful in [&[0x22, 0][..], &[0x0a, 5, 0], &[0x08, 0x80], &[0x80], &[0x0d, 0]] {
            assert!(!Schema::Provider.is_cacheable(&answer(doubtful)), "{doubtful:?}");
        }
        let unknown = Answer::failure(Status::Unimplemented);
        assert!(
            Schema::Identities.is_cacheable(&unknown) && !Schema::Provider.is_cacheable(&unknown)
        );
        assert!(!Schema::Identities.is_cacheable(&Answer::failure(Status::Unavailable)));
    }

    #[test]
    fn schema_is_needed_unless_the_provider_says_otherwise() {
        assert!(is_optional(&answer(&[0x0a, 0, 0x32, 4, 0x08, 1, 0x10, 1])));
        for needed in [&[][..], &[0x32, 2, 0x08, 1], &[0x32, 2, 0x10, 0], &[0x10, 1]] {
            assert!(!is_optional(&answer(needed)), "{needed:?}");
        }
    }
}
