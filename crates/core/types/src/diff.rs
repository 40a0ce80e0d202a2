//! Reading the marks in a plan's diff, to colour it.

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

/// A line that the engine has marked.
#[derive(Debug, PartialEq)]
pub struct Marked<'a> {
    pub mark: Mark,
    pub indent: &'a str,
    pub symbol: &'a str,
    pub rest: &'a str,
}

/// Give it every line, in order.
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
            // A YAML list's dashes are content; the engine's own marks stand left of it.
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
