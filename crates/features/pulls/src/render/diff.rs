//! An engine's diff, arranged for a comment.

use crate::markdown::block;

/// The changes in `shown`, with those that destroy something first, so that no cut hides them.
fn arranged(shown: &str) -> Vec<&str> {
    let lines: Vec<_> = shown.lines().collect();
    let is_heading = |line: &str| line.starts_with("  # ") && !line.starts_with("  # (");
    let start = lines.iter().position(|line| line.ends_with("will perform the following actions:"));
    let lines = lines[start.map_or(0, |line| line + 1)..].iter().copied();
    let lines: Vec<_> = lines.skip_while(|line| line.trim().is_empty()).collect();
    let end = lines.iter().position(|line| line.starts_with("Plan: ")).unwrap_or(lines.len());
    let mut changes: Vec<_> = lines[..end].chunk_by(|_, next| !is_heading(next)).collect();
    let destroys =
        |line: &&str| ["  - resource", "-/+ ", "+/- "].iter().any(|it| line.starts_with(it));
    changes.sort_by_key(|change| !change.iter().any(destroys));
    changes.into_iter().flatten().chain(&lines[end..]).copied().collect()
}

/// Moves each line's sign to the first column, where forges look for it.
fn signed<'a>(lines: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = (char, String)> {
    // The column of the attribute whose heredoc we are in. The heredoc's text is indented four more
    // columns, and may start with a hyphen that is not a diff sign.
    let mut heredoc = None;
    lines.into_iter().map(move |line| {
        let rest = line.trim_start_matches(' ');
        let column = line.len() - rest.len();
        let mark = rest.split(' ').next().unwrap_or_default();
        let sign = match mark {
            _ if heredoc.is_some_and(|attribute| column > attribute + 2) => None,
            "+" => Some('+'),
            "-" => Some('-'),
            "~" => Some('!'),
            _ => None,
        };
        match heredoc {
            Some(attribute) if column <= attribute && rest.starts_with("EOT") => heredoc = None,
            None if line.trim_end_matches(" # forces replacement").ends_with("<<-EOT") => {
                heredoc = Some(column + if sign.is_some() { 2 } else { 0 });
            }
            _ => {}
        }
        match sign {
            Some(sign) => (sign, format!("{} {}", &line[..column], &rest[1..])),
            None if column == 0 && matches!(mark, "-/+" | "+/-") => ('-', line.to_owned()),
            None => (' ', line.to_owned()),
        }
    })
}

/// As much of a diff as any comment can show, ready for [`diff_block`].
pub(crate) fn excerpt(shown: &str, max_bytes: usize) -> Vec<(char, String)> {
    let mut size = 0;
    let fits = |(_, line): &(char, String)| {
        let had_room = size <= max_bytes;
        size += line.len().min(1000) + 2;
        had_room
    };
    signed(arranged(shown)).take_while(fits).collect()
}

pub(super) fn diff_block(excerpt: &[(char, String)], max_bytes: usize) -> String {
    block("diff", excerpt.iter().map(|(sign, line)| (*sign, line.as_str())), max_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn destroys_come_first_and_a_list_in_a_heredoc_is_no_deletion() {
        let shown = r#"
Terraform will perform the following actions:

  # terraform_data.a will be updated in-place
  ~ resource "terraform_data" "a" {
      ~ input = <<-EOT
            - kept
          - - old
          + - new
            EOT
        EOT
      - output = "x" -> null
    }

  # terraform_data.b will be destroyed
  # (because terraform_data.b is not in configuration)
  - resource "terraform_data" "b" {}

Plan: 0 to add, 1 to change, 1 to destroy.
"#;
        let expected = r#"```diff
   # terraform_data.b will be destroyed
   # (because terraform_data.b is not in configuration)
-    resource "terraform_data" "b" {}
 
   # terraform_data.a will be updated in-place
!    resource "terraform_data" "a" {
!        input = <<-EOT
             - kept
-            - old
+            - new
             EOT
         EOT
-        output = "x" -> null
     }
 
 Plan: 0 to add, 1 to change, 1 to destroy.
```
"#;
        assert_eq!(diff_block(&excerpt(shown, 9999), 9999), expected);
    }
}
