//! Escapes untrusted text for a comment. It all goes in code spans or blocks, where no forge looks
//! for markup, mentions or commands.

use tfleet_types::shorten;

const SPAN_BYTES: usize = 400;
/// How many names a sentence lists.
const NAMES: usize = 3;

/// Cuts `text` to about `max_bytes`, and replaces control, line-separator and bidi characters.
pub(crate) fn printable(text: &str, max_bytes: usize) -> String {
    let is_odd = |c: char| {
        c.is_control() && !matches!(c, '\n' | '\t')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    shorten(&text.replace("\r\n", "\n").replace(is_odd, "\u{fffd}"), max_bytes)
}

/// A span of code, which is safe in a table too.
pub(crate) fn code(text: &str) -> String {
    // Substitute look-alike characters, since forges escape these differently in table cells.
    let text = printable(text, SPAN_BYTES).replace('`', "ˋ").replace('|', "¦");
    let text = text.replace(['\n', '\t'], " ");
    format!("`{}`", if text.is_empty() { " " } else { &text })
}

pub(crate) fn codes(names: &[String]) -> String {
    let first: Vec<_> = names.iter().take(NAMES).map(|name| code(name)).collect();
    match names.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

pub(crate) fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// A code block of at most `max_bytes`, with as many of `lines` as fit. Each line is prefixed with
/// its sign, because GitLab runs a line that starts with a slash as a quick action.
pub(crate) fn block<'a>(
    language: &str,
    lines: impl IntoIterator<Item = (char, &'a str)>,
    max_bytes: usize,
) -> String {
    const LINE_BYTES: usize = 1000;
    const CUT: &str = " … the rest is cut\n";
    const END: &str = "```\n";
    let mut text = format!("```{language}\n");
    for (sign, line) in lines {
        // Zero-width spaces keep backticks from forming a code fence.
        let line =
            printable(line, LINE_BYTES).replace('\n', " ").replace("``", "`\u{200b}`\u{200b}");
        let line = format!("{sign}{line}\n");
        if text.len() + line.len() + CUT.len() + END.len() > max_bytes {
            text += CUT;
            break;
        }
        text += &line;
    }
    text + END
}

pub(crate) fn plain_block(text: &str, max_bytes: usize) -> String {
    block("text", text.lines().map(|line| (' ', line)), max_bytes)
}
