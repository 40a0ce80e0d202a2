//! Splits the engine's own text diff by resource. The engine has already masked sensitive values in
//! that text, which a diff built from the plan's JSON would have to imitate.

use tfleet_types::{DiffReader, Mark};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Planned(Mark),
    /// The resource is only moved or imported.
    Noted,
    /// The engine found that the resource was changed outside Terraform.
    Drifted,
}

#[derive(Debug, PartialEq)]
pub(super) struct Change<'a> {
    /// Such as `aws_vpc.main will be created`.
    pub(super) heading: &'a str,
    pub(super) kind: Kind,
    pub(super) body: &'a str,
}

#[derive(Default)]
pub(super) struct PlanText<'a> {
    pub(super) changes: Vec<Change<'a>>,
    /// The text after the last change: the summary and the outputs.
    pub(super) rest: &'a str,
}

/// Lines inside a value are indented further, so they never look like a heading. Notes and warnings
/// that follow a heading are not headings.
fn heading_of(line: &str) -> Option<&str> {
    let heading = line.strip_prefix("  # ").or_else(|| line.strip_prefix(" # "))?;
    Some(heading.trim_end())
        .filter(|heading| !heading.starts_with('(') && !heading.starts_with("Warning: "))
}

fn is_in_a_block(line: &str) -> bool {
    line.starts_with([' ', '\n', '\r']) || line.starts_with("-/+ ") || line.starts_with("+/- ")
}

pub(super) fn split(text: &str) -> PlanText<'_> {
    let mut plan = PlanText { changes: Vec::new(), rest: text };
    let (mut lines, mut end) = (text.split_inclusive('\n').peekable(), 0);
    while let Some(line) = lines.next() {
        end += line.len();
        let Some(heading) = heading_of(line) else { continue };
        let start = end;
        while let Some(line) =
            lines.next_if(|line| is_in_a_block(line) && heading_of(line).is_none())
        {
            end += line.len();
        }
        let body = text[start..end].trim_end();
        plan.changes.push(Change { heading, kind: kind_of(heading, body), body });
        plan.rest = &text[end..];
    }
    plan
}

fn kind_of(heading: &str, body: &str) -> Kind {
    if heading.ends_with(" has changed") || heading.ends_with(" has been deleted") {
        return Kind::Drifted;
    }
    let opening = body.lines().find(|line| !line.trim_start().starts_with('#'));
    let marked = opening.and_then(|line| DiffReader::default().read(line));
    marked.map_or(Kind::Noted, |marked| Kind::Planned(marked.mark))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAN: &str = r#"Note: Objects have changed outside of Terraform

  # a.gone has been deleted
  - resource "a" "gone" {
    }

Terraform will perform the following actions:

  # a.b["x y"] must be replaced
  # (imported from "1")
  # Warning: this will destroy the imported resource
-/+ resource "a" "b" {
      ~ text = <<-EOT
            # a.forged will be destroyed
        EOT
    }

  # a.old has moved to a.new
    resource "a" "new" {
        id = "1"
    }

 # a.left will no longer be managed by Terraform, but will not be destroyed
 # (destroy = false is set in the configuration)
 . resource "a" "left" {
    }

Plan: 1 to add, 0 to change, 1 to destroy.
"#;

    #[test]
    fn each_resource_has_its_kind_and_no_value_passes_for_one() {
        let plan = split(PLAN);
        let kinds: Vec<_> = plan.changes.iter().map(|change| change.kind).collect();
        assert_eq!(
            kinds,
            [Kind::Drifted, Kind::Planned(Mark::Replace), Kind::Noted, Kind::Planned(Mark::Forget)]
        );
        assert_eq!(plan.changes[1].heading, r#"a.b["x y"] must be replaced"#);
        assert!(plan.changes[1].body.contains("a.forged"));
        assert_eq!(plan.rest, "Plan: 1 to add, 0 to change, 1 to destroy.\n");
        assert_eq!(split("No changes.\n").rest, "No changes.\n");
    }
}
