//! Finds the change symbols (`+`, `-`, `~`) in a plan's diff, so that it can be coloured.

/// The kind of change that a symbol in a plan's diff stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Destroy,
    Replace,
    Forget,
    Update,
    Create,
    Read,
}

const SYMBOLS: [(&str, Mark); 7] = [
    ("-/+", Mark::Replace),
    ("+/-", Mark::Replace),
    ("+", Mark::Create),
    ("-", Mark::Destroy),
    ("~", Mark::Update),
    ("<=", Mark::Read),
    (".", Mark::Forget),
];

/// A diff line that starts with a change symbol.
#[derive(Debug, PartialEq)]
pub struct Marked<'a> {
    pub mark: Mark,
    pub indent: &'a str,
    pub symbol: &'a str,
    pub rest: &'a str,
}

/// Finds each line's change symbol. It tracks heredocs, so it must be given every line in order.
#[derive(Default)]
pub struct DiffReader {
    /// The column at which the content of the open heredoc starts.
    heredoc: Option<usize>,
}

impl DiffReader {
    pub fn read<'a>(&mut self, line: &'a str) -> Option<Marked<'a>> {
        let text = line.trim_start_matches(' ');
        let indent = &line[..line.len() - text.len()];
        let marked = SYMBOLS.iter().find_map(|&(symbol, mark)| {
            let rest = text.strip_prefix(symbol).filter(|rest| rest.starts_with(' '))?;
            Some(Marked { mark, indent, symbol, rest })
        });
        match self.heredoc {
            // Dashes in a heredoc (a YAML list, say) are content. Change symbols are further left.
            Some(content) if indent.len() >= content => return None,
            Some(_) if text.starts_with("EOT") => self.heredoc = None,
            None if text.contains("<<-EOT") => {
                self.heredoc = Some(indent.len() + if marked.is_some() { 6 } else { 4 });
            }
            _ => {}
        }
        marked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn list_in_a_heredoc_is_not_taken_for_a_deletion() {
        let diff = [
            ("      ~ input = <<-EOT", true),
            ("            - kept", false),
            ("          - - removed", true),
            ("            EOT", false),
            ("            - still content", false),
            ("        EOT", false),
            ("              - nested = 1 -> null", true),
        ];
        let mut reader = DiffReader::default();
        for (line, is_marked) in diff {
            assert_eq!(reader.read(line).is_some(), is_marked, "{line}");
        }
    }
}
