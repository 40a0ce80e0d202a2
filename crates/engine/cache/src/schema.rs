//! Recognises the calls for a provider's schemas, and reads and trims their responses.

use prost::decode_length_delimiter as read_number;

use crate::TypeNames;
use crate::grpc::{Answer, Status};

/// Protobuf field numbers, which are the same in plugin protocols 5 and 6.
const SCHEMA_DIAGNOSTICS: usize = 4;
const SCHEMA_CAPABILITIES: usize = 6;
const CAPABILITY_SCHEMA_OPTIONAL: usize = 2;
const IDENTITY_DIAGNOSTICS: usize = 2;
/// The maps by type name: of resources, data sources, ephemeral resources, lists and actions.
const SCHEMA_MAPS: &[usize] = &[2, 3, 8, 9, 11];
const IDENTITY_MAPS: &[usize] = &[1];
const MAP_KEY: usize = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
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

    pub(crate) fn path(self, protocol: u32) -> String {
        let method = match (self, protocol) {
            (Self::Provider, 5) => "GetSchema",
            (Self::Provider, _) => "GetProviderSchema",
            (Self::Identities, _) => "GetResourceIdentitySchemas",
        };
        format!("/tfplugin{protocol}.Provider/{method}")
    }

    /// The answer without the types that the root does not name. An engine takes seconds to decode
    /// thousands of them. Returns `None` if it should get them all, as it must to suggest a spelling.
    pub(crate) fn trim(self, whole: &Answer, wanted: &TypeNames) -> Option<Answer> {
        let maps = match self {
            Self::Provider => SCHEMA_MAPS,
            Self::Identities => IDENTITY_MAPS,
        };
        let (mut kept, mut types) = (Vec::new(), Vec::new());
        for Field { number, value, encoded } in fields(whole.message()?)? {
            if maps.contains(&number) {
                let name = str::from_utf8(field(value, MAP_KEY)?).ok()?;
                types.push(name);
                if !wanted.contains(name) {
                    continue;
                }
            }
            kept.extend(encoded);
        }
        if self == Self::Provider {
            if wanted.misspells_one_of(&types) {
                return None;
            }
            wanted.note_hidden(&types);
        }
        Some(Answer::of_message(&kept))
    }

    /// Whether the answer can be cached. An answer with diagnostics may differ next time.
    pub(crate) fn is_cacheable(self, answer: &Answer) -> bool {
        let diagnostics = match self {
            Self::Provider => SCHEMA_DIAGNOSTICS,
            Self::Identities if answer.has(Status::Unimplemented) => return true,
            Self::Identities => IDENTITY_DIAGNOSTICS,
        };
        let fields = answer.message().and_then(fields);
        fields.is_some_and(|fields| fields.iter().all(|it| it.number != diagnostics))
    }
}

/// Whether the provider declares that its processes work without a schema call first.
pub(crate) fn is_optional(answer: &Answer) -> bool {
    let capabilities = answer.message().and_then(|message| field(message, SCHEMA_CAPABILITIES));
    capabilities.and_then(|it| field(it, CAPABILITY_SCHEMA_OPTIONAL)) == Some(&[1])
}

struct Field<'a> {
    number: usize,
    value: &'a [u8],
    /// With its key and length.
    encoded: &'a [u8],
}

fn field(message: &[u8], wanted: usize) -> Option<&[u8]> {
    fields(message)?.into_iter().rfind(|it| it.number == wanted).map(|it| it.value)
}

/// Splits a protobuf message into numbered fields. Returns `None` if it is malformed, or has a
/// field that is neither a varint nor length-delimited.
fn fields(mut rest: &[u8]) -> Option<Vec<Field<'_>>> {
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let start = rest;
        let key = read_number(&mut rest).ok()?;
        let length = match key & 7 {
            0 => rest.iter().position(|byte| byte & 0x80 == 0)? + 1,
            2 => read_number(&mut rest).ok()?,
            _ => return None,
        };
        let value = rest.split_off(..length)?;
        fields.push(Field { number: key >> 3, value, encoded: &start[..start.len() - rest.len()] });
    }
    Some(fields)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(message: &[u8]) -> Answer {
        Answer::of_message(message)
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
    fn only_named_types_stay_unless_one_is_misspelt() {
        let entry = |map: u8, name: &str| [&[map << 3 | 2, 5, 0x0a, 3], name.as_bytes()].concat();
        let (used, function) = (entry(2, "a_b"), entry(7, "a_f"));
        let whole =
            answer(&[used.clone(), entry(2, "a_c"), entry(3, "a_d"), function.clone()].concat());
        let trimmed = |configuration| {
            let mut wanted = TypeNames::default();
            wanted.add(configuration);
            Schema::Provider.trim(&whole, &wanted).map(|it| it.message().unwrap().to_vec())
        };
        assert_eq!(
            trimmed("moved { from = a_b.it }\nresource z_z it {}"),
            Some([used, function].concat())
        );
        assert_eq!(trimmed("resource \"a_bb\" \"it\" {}"), None);
    }

    #[test]
    fn schema_is_needed_unless_the_provider_says_otherwise() {
        assert!(is_optional(&answer(&[0x0a, 0, 0x32, 4, 0x08, 1, 0x10, 1])));
        for needed in [&[][..], &[0x32, 2, 0x08, 1], &[0x32, 2, 0x10, 0], &[0x10, 1]] {
            assert!(!is_optional(&answer(needed)), "{needed:?}");
        }
    }
}
