//! Helpers to decode, shorten and quote text.

/// Decodes a file as editors and shells save it: UTF-8, or UTF-16 with a byte order mark. Returns
/// `None` for any other encoding.
pub fn decode_text(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then(|| text.into_owned())
}

/// As [`decode_text`], with U+FFFD for each byte that is not text.
pub fn decode_lossy(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// `text`, cut to about `max_bytes` with an ellipsis where it was longer.
pub fn shorten(text: &str, max_bytes: usize) -> String {
    match split_at_most(text, max_bytes) {
        (whole, "") => whole.to_owned(),
        (start, _) => format!("{start}…"),
    }
}

/// As [`shorten`], but keeps the end too, where a command's output has its error.
pub fn shorten_middle(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let end = &text[text.ceil_char_boundary(text.len() - max_bytes * 2 / 3)..];
    format!("{}…{end}", split_at_most(text, (max_bytes / 3).saturating_sub(3)).0)
}

/// Shortens a user's text and puts it in backticks, for a message.
pub fn quoted(text: &str) -> String {
    format!("`{}`", shorten(text, 200))
}

/// `text` as one word that can be pasted into a shell.
pub fn shell_word(text: &str) -> String {
    match text.chars().all(|c| c.is_alphanumeric() || "/._-:@".contains(c)) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// Splits between characters, with at most `max_bytes` in the first part.
pub fn split_at_most(text: &str, max_bytes: usize) -> (&str, &str) {
    let mut ends = (0..=max_bytes.min(text.len())).rev();
    text.split_at(ends.find(|&end| text.is_char_boundary(end)).unwrap_or(0))
}

const ITEMS_SHOWN: usize = 5;

/// Lists the first few `items` and counts the rest. Returns `None` if there are no items.
pub fn list_first_few(items: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let mut items = items.into_iter().fuse();
    let first: Vec<_> =
        items.by_ref().take(ITEMS_SHOWN).map(|it| shorten(it.as_ref(), 500)).collect();
    (!first.is_empty()).then(|| match items.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    })
}

/// Replaces each `$NAME` and `${NAME}` that `value` knows. Returns the text, and the first name that
/// it does not know, which stays as it is.
pub fn expand_variables(
    text: &str,
    value: impl Fn(&str) -> Option<String>,
) -> (String, Option<String>) {
    let mut pieces = text.split('$');
    let (mut expanded, mut unknown) = (pieces.next().unwrap_or_default().to_owned(), None);
    for piece in pieces {
        let end =
            piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
        let braced = piece.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let (name, rest) = braced.unwrap_or(piece.split_at(end));
        match value(name) {
            Some(value) => expanded.extend([&value, rest]),
            None => {
                unknown.get_or_insert_with(|| name.to_owned());
                expanded.extend(["$", piece]);
            }
        }
    }
    (expanded, unknown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_marked_encoding_gives_the_same_text() {
        let marked = "\u{feff}é🦀";
        for bytes in [
            marked.as_bytes().to_vec(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ] {
            assert_eq!(decode_text(&bytes).as_deref(), Some("é🦀"));
        }
        assert_eq!(decode_text(&[0xe9]), None);
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(shorten("aéb", 2), "a…");
        assert_eq!(shorten("aéb", 4), "aéb");
    }
}
