//! A user's name as Coder's templates expect it, since they put it into the names of pods and disks.

use tfleet_types::Digest;

const MOST_BYTES: usize = 32;
const HASH_BYTES: usize = 12;

/// Returns lower-case letters, digits and single hyphens. A hash is appended to a name that had to
/// be changed or that already looks hashed, so two users never get the same username.
pub(crate) fn username_of(user: &str) -> String {
    let lower = user.to_ascii_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-");
    let last = name.rsplit('-').next().unwrap_or_default();
    let looks_hashed = last.len() == HASH_BYTES && last.bytes().all(|it| it.is_ascii_hexdigit());
    if name == user && name.len() <= MOST_BYTES && !looks_hashed {
        return name;
    }
    name.truncate(MOST_BYTES - HASH_BYTES - 1);
    let hashed =
        format!("{}-{}", name.trim_end_matches('-'), &Digest::of(user).as_str()[..HASH_BYTES]);
    hashed.trim_start_matches('-').into()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn names_follow_coders_rules_and_stay_distinct() {
        assert_eq!(username_of("ann-2"), "ann-2");
        let (imitation, long) = (username_of("ann@example.com"), "a".repeat(33));
        assert!(imitation.starts_with("ann-example-com-"));
        let users = [
            "ann",
            "Ann",
            "ann-",
            "a--nn",
            "ann@example.com",
            "ann.example@com",
            "ann-example-com",
            "eighteen-bytes-abc.d",
            "王",
            "李",
            &imitation,
            &long,
        ];
        let names = BTreeSet::from(users.map(username_of));
        assert_eq!(names.len(), users.len());
        let is_word =
            |it: &str| !it.is_empty() && it.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9'));
        for name in names {
            assert!(name.len() <= 32 && name.split('-').all(is_word), "{name}");
        }
    }
}
