use anstyle::Style;

use super::{BOLD, CYAN, GREEN, RED, YELLOW, paint};

const SYMBOLS: [(&str, Style); 6] =
    [("-/+", RED), ("+/-", RED), ("+", GREEN), ("-", RED), ("~", YELLOW), ("<=", CYAN)];

/// Colours a plan's diff, line by line.
#[derive(Default)]
pub(super) struct DiffPainter {
    /// The column at which the content of the open heredoc starts.
    heredoc: Option<usize>,
}

impl DiffPainter {
    pub(super) fn paint(&mut self, line: &str) -> String {
        let text = line.trim_start_matches(' ');
        let indent = &line[..line.len() - text.len()];
        let symbol = SYMBOLS.iter().find_map(|&(symbol, style)| {
            let rest = text.strip_prefix(symbol).filter(|rest| rest.starts_with(' '))?;
            Some((symbol, style, rest))
        });
        match self.heredoc {
            // A YAML list's dashes are content; the engine's own marks stand left of it.
            Some(content) if indent.len() >= content => return line.to_owned(),
            Some(_) if text.starts_with("EOT") => self.heredoc = None,
            None if text.contains("<<-EOT") => {
                self.heredoc = Some(indent.len() + if symbol.is_some() { 6 } else { 4 });
            }
            _ => {}
        }
        match symbol {
            Some((symbol, style, rest)) => format!("{indent}{}{rest}", paint(style, symbol)),
            None if indent.len() == 2 && text.starts_with("# ") || line.starts_with("Plan: ") => {
                paint(BOLD, line)
            }
            None => line.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn list_in_a_heredoc_is_not_coloured_as_a_deletion() {
        let diff = [
            ("      ~ input = <<-EOT", true),
            ("            - kept", false),
            ("          - - removed", true),
            ("            EOT", false),
            ("            - still content", false),
            ("        EOT", false),
            ("              - nested = 1 -> null", true),
        ];
        let mut painter = DiffPainter::default();
        for (line, coloured) in diff {
            assert_eq!(painter.paint(line) != line, coloured, "{line}");
        }
    }
}
