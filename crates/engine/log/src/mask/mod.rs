//! Keeping known secrets out of text.

mod encodings;
mod marks;
mod public;
mod secrets;

use std::collections::{BTreeSet, HashSet};
use std::ops::{Bound, Range};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
pub use marks::{marked, secrets_in, sensitive_in_state};
pub use public::PublicText;
pub(crate) use secrets::Source;
use serde_json::Value;
use tfleet_types::split_at_most;

use self::secrets::Secrets;

const MASK: &str = "***";
/// Masking anything shorter would blot out much of a log, and so give the value away.
const SHORTEST: usize = tfleet_types::limits::MASKED_BYTES;
/// A line that ends with this many of a secret's first bytes is masked as a split secret. Fewer
/// bytes match by chance, and waiting for the next line to be sure would delay the log.
pub const SHORTEST_START: usize = 8;

#[derive(Default)]
pub(crate) struct Masks {
    secrets: Secrets,
    /// Each secret in each of its encodings.
    forms: BTreeSet<String>,
    finder: Option<AhoCorasick>,
    /// The first two bytes of each form, which quickly rule out most positions in a text.
    heads: HashSet<[u8; 2]>,
    longest: usize,
}

/// The end of a stream's previous line, if it could be the start of a secret.
#[derive(Default)]
pub struct SplitSecret(String);

impl Masks {
    /// Adds every string and number in each of `values`.
    pub(crate) fn add<'a>(&mut self, values: impl IntoIterator<Item = &'a Value>, source: Source) {
        let known = self.secrets.count();
        values.into_iter().for_each(|value| self.secrets.add(value, source));
        if self.secrets.count() > known {
            self.rebuild();
        }
    }

    /// From here on, a member of a sensitive collection is not masked if it appears in `public`.
    pub(crate) fn exempt(&mut self, public: PublicText) {
        self.secrets.public = public;
        self.rebuild();
    }

    fn rebuild(&mut self) {
        let is_word = |text: &str| matches!(text, "true" | "false" | "null");
        let forms = self.secrets.to_mask().flat_map(|secret| encodings::forms_of(secret));
        self.forms = forms.filter(|form| form.len() >= SHORTEST && !is_word(form)).collect();
        self.heads =
            self.forms.iter().filter_map(|it| it.as_bytes().first_chunk().copied()).collect();
        self.longest = self.forms.iter().map(String::len).max().unwrap_or(0);
        self.finder = finder_of(self.forms.iter()).or(self.finder.take());
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.forms.is_empty()
    }

    pub(crate) fn are_in(&self, text: &str) -> bool {
        self.finder.as_ref().is_some_and(|finder| finder.is_match(text))
    }

    /// Masks only the instance keys of addresses in `text`, except keys that the root shows in
    /// clear. A sensitive value `prod` must not hide which resource is meant.
    pub(crate) fn apply_to_keys(&self, text: &str) -> String {
        let mut spans = self.find(text);
        spans.retain(|span| {
            is_in_key(&text[..span.start]) && !self.secrets.public.has(&text[span.clone()])
        });
        mask_spans(text, spans)
    }

    pub(crate) fn apply(&self, text: &str) -> String {
        mask_spans(text, self.find(text))
    }

    /// Masks one line of a stream, including any part of a secret that is split across lines.
    pub(crate) fn apply_after(&self, cut: &mut SplitSecret, line: &str) -> String {
        let (mut spans, before) = (self.find(line), std::mem::take(&mut cut.0));
        let indent = line.len() - line.trim_start_matches([' ', '\t', '│']).len();
        // Rejoin the lines in each way: plainly cut, or wrapped (at a space or not) and indented.
        let joins = [("", 0), ("", indent), (" ", indent)];
        for (glue, skipped) in &joins[..if before.is_empty() { 1 } else { joins.len() }] {
            let (head, rest) = split_at_most(&line[*skipped..], self.longest + 4);
            let joined = [&before, *glue, head].concat();
            let seam = joined.len() - head.len();
            let in_line = |span: Range<usize>| {
                span.start.max(seam) - seam + skipped..span.end - seam + skipped
            };
            spans
                .extend(self.find(&joined).into_iter().filter(|span| span.end > seam).map(in_line));

            let start = self.secret_prefix_at_end(if rest.is_empty() { &joined } else { line });
            if start.len() > cut.0.len() {
                start.clone_into(&mut cut.0);
            }
        }
        if cut.0.len() >= SHORTEST_START {
            spans
                .push(line.floor_char_boundary(line.len().saturating_sub(cut.0.len()))..line.len());
        }
        mask_spans(line, spans)
    }

    /// The ranges of secrets in `text`. Overlapping matches merge, so no part of either is left.
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut spans: Vec<Range<usize>> = Vec::new();
        for found in self.finder.iter().flat_map(|finder| finder.find_overlapping_iter(text)) {
            let mut start = found.start();
            while let Some(earlier) = spans.pop_if(|earlier| earlier.end >= start) {
                start = start.min(earlier.start);
            }
            spans.push(start..found.end());
        }
        spans
    }

    /// The longest suffix of `text` that is a proper prefix of a secret.
    fn secret_prefix_at_end<'a>(&self, text: &'a str) -> &'a str {
        let ends =
            (text.len().saturating_sub(self.longest)..text.len()).filter_map(|at| text.get(at..));
        let mut likely = ends.filter(|end| {
            end.as_bytes().first_chunk::<2>().is_none_or(|head| self.heads.contains(head))
        });
        let starts_one = |end: &&str| {
            let mut later = self.forms.range::<str, _>((Bound::Excluded(*end), Bound::Unbounded));
            later.next().is_some_and(|secret| secret.starts_with(end))
        };
        likely.find(starts_one).unwrap_or_default()
    }
}

fn finder_of<'a>(texts: impl Iterator<Item = &'a String> + Clone) -> Option<AhoCorasick> {
    // The faster kind, a DFA, takes a kilobyte of memory for each byte of the patterns.
    let built =
        AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(texts.clone());
    built.or_else(|_| AhoCorasick::new(texts)).ok()
}

/// Whether the text that follows `start` is inside an instance key, between `["` and `"]`.
fn is_in_key(start: &str) -> bool {
    let (mut in_key, mut previous) = (false, ' ');
    for c in start.chars() {
        match (previous, c) {
            ('\\', _) => {
                previous = ' ';
                continue;
            }
            (_, '"') => in_key = !in_key && previous == '[',
            _ => {}
        }
        previous = c;
    }
    in_key
}

fn mask_spans(text: &str, mut spans: Vec<Range<usize>>) -> String {
    spans.sort_by_key(|span| span.start);
    let (mut masked, mut copied) = (String::with_capacity(text.len()), None);
    for span in spans.into_iter().filter(|span| !span.is_empty()) {
        if copied.is_none_or(|copied| span.start > copied) {
            masked.extend([&text[copied.unwrap_or(0)..span.start], MASK]);
        }
        copied = copied.max(Some(span.end));
    }
    masked + &text[copied.unwrap_or(0)..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn masks(value: Value) -> Masks {
        let mut masks = Masks::default();
        masks.add([&value], Source::Given);
        masks
    }

    #[test]
    fn overlapping_secrets_leave_no_part_of_either() {
        let masks = masks(json!(["abcdef", "defghi", "bcde"]));
        assert_eq!(masks.apply("x abcdefghi é abcdef"), "x *** é ***");
    }

    #[test]
    fn secret_of_several_lines_is_masked_by_line_and_in_quotes() {
        let masks = masks(json!({"key": "first \"line\"\nsecond line"}));
        assert_eq!(masks.apply("> second line"), "> ***");
        assert_eq!(masks.apply(r#"key = "first \"line\"\nsecond line""#), r#"key = "***""#);
    }

    #[test]
    fn secret_is_masked_in_its_usual_encodings() {
        let masks = masks(json!("p@ss <w>/'rd?~"));
        for (printed, expected) in [
            ("cEBzcyA8dz4vJ3JkP34=", "***"),
            ("Basic dXNlcjpwQHNzIDx3Pi8ncmQ/fg==", "Basic dXNlcjp***g=="),
            ("dXNlcjpwQHNzIDx3Pi8ncmQ_fg", "dXNlcjp***g"),
            ("https://u:p%40ss%20%3Cw%3E%2F%27rd%3F~@host", "https://u:***@host"),
            ("password=p%40ss+%3Cw%3E%2F%27rd%3F~&", "password=***&"),
            ("70407373203c773e2f2772643f7e", "***"),
            (r#"{"password":"p@ss \u003cw\u003e/'rd?~"}"#, r#"{"password":"***"}"#),
            (r"p@ss\ \<w\>/\'rd\?~", "***"),
            (r"+ login 'p@ss <w>/'\''rd?~'", "+ login '***'"),
        ] {
            assert_eq!(masks.apply(printed), expected);
        }
    }

    #[test]
    fn secret_is_followed_across_cuts_and_wrapped_words() {
        let masks = masks(json!("correct horse battery staple"));
        let mut cut = SplitSecret::default();
        for (line, expected) in [
            ("it is correct horse", "it is ***"),
            ("│ battery", "***"),
            ("  staple, they say: cor", "  ***, they say: cor"),
            ("rect horse battery sta", "***"),
            ("ple. Of course", "***. Of course"),
            ("staple is a word", "staple is a word"),
        ] {
            assert_eq!(masks.apply_after(&mut cut, line), expected);
        }
    }
}
