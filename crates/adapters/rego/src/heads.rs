//! Moves what a rule's head computes into its body, as OPA does.
//!
//! If a head such as `deny contains r.name` is undefined for one item, the interpreter drops what the
//! rule has found so far.

use std::collections::BTreeSet;

use regorus::unstable::{Expr, Module, Rule, RuleHead};

use crate::program::Edits;
use crate::syntax::{name_of, parts_of_rule, range_of, source_of, values_in};

/// Gives each body a head of its own, which Rego v0 lets it share, and a body to a set that has none.
pub(crate) fn pair_heads_and_bodies(module: &Module, _: &BTreeSet<&str>) -> Edits {
    let mut edits = Edits::new();
    for rule in &module.policy {
        let Rule::Spec { head, bodies, .. } = &**rule else { continue };
        let (RuleHead::Compr { span, .. }
        | RuleHead::Func { span, .. }
        | RuleHead::Set { span, .. }) = head;
        for body in bodies.iter().skip(1).filter(|it| !it.is_else) {
            let start = range_of(&body.query.span).start;
            edits.push((start..start, format!(" {} ", source_of(span))));
        }
        if let (RuleHead::Set { key: Some(key), .. }, []) = (head, &bodies[..])
            && is_computed(key)
        {
            let end = range_of(span).end;
            edits.push((end..end, " if true".into()));
        }
    }
    edits
}

/// Also puts every body in braces, so that later rewrites can add statements.
pub(crate) fn move_head_terms(module: &Module, _: &BTreeSet<&str>) -> Edits {
    let mut edits = Edits::new();
    for (terms, body) in module.policy.iter().flat_map(|rule| parts_of_rule(rule)) {
        let Some(body) = body else { continue };
        let (Some(first), Some(last)) = (body.stmts.first(), body.stmts.last()) else { continue };
        let mut assignments = String::new();
        for term in terms.into_iter().filter(|it| is_computed(it)) {
            let variable = format!("tfleet_term_{}", term.span().start);
            assignments += &format!("; {variable} := {}", source_of(term.span()));
            edits.push((range_of(term.span()), variable));
        }
        let (start, end) = (range_of(&first.span).start, range_of(&last.span).end);
        let (open, close) =
            if body.span.start < first.span.start { ("", "") } else { ("{ ", " }") };
        edits.extend([(start..start, open.into()), (end..end, assignments + close)]);
    }
    edits
}

fn is_computed(term: &Expr) -> bool {
    values_in(term).into_iter().any(|it| name_of(it).is_none())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::program::Program;

    #[test]
    fn head_that_is_undefined_for_one_item_keeps_the_others() {
        for (rule, expected) in [
            ("found contains it.a if some it in list", json!([1])),
            ("found contains it.a if {\n some it in list # any\n}", json!([1])),
            ("found contains sprintf(`%d`, [\nit.a]) if { it := list[_] }", json!(["1"])),
            ("found contains {`a`: it.a} if it := list[_]", json!([{"a": 1}])),
            ("found contains (it.a + 1) * 2 if it := list[_]", json!([4])),
            ("found contains 2 * (it.a + 1) if it := list[_]", json!([4])),
            ("found contains (it.a) if it := list[_] with input as (1)", json!([1])),
            ("found contains ((it.a) + (1)) if it := list[_]", json!([2])),
            ("found := (list[1].a) if not (is_null((list[1].a)))", json!(1)),
            ("found := 1 if not (list[1].a + 1) * 2 > (4)", json!(1)),
            ("found contains list[_].a", json!([1])),
            (r#"found contains it.a if { some it in list; it.b == "b" }"#, json!([1])),
            ("found contains it.a if { some it in list; it.b == `b` }", json!([1])),
            (r#"found contains it.a if { some it in list; it.b != "" }"#, json!([1])),
            (r#"found contains "x" if list[_].b == "b""#, json!(["x"])),
            (r#"found contains "x" if "b" == list[_].b"#, json!(["x"])),
            (r#"found contains it.b == "b" if some it in list"#, json!([true])),
            (r#"found contains "b" == it.b if some it in list"#, json!([true])),
            (r#"found contains list[_].b == "b""#, json!([true])),
            (r#"found = "x" { false } { true }"#, json!("x")),
            ("found := f(2)\nf(x) = y { x == 1; y := 0 } { y := x }", json!(2)),
            ("found = it.a { it := list[0] } { it := {`a`: 2} }", json!(2)),
            ("found[it.b] := it.a if some it in list", json!({"b": 1})),
            ("found := it.a if some it in list", json!(1)),
            ("found := input.a if true else := it.a if some it in list", json!(1)),
            ("found := f(0)\nf(x) := x.a if true else := 2", json!(2)),
            ("found := 1 if not is_null(input.a) else := 2", json!(2)),
            ("found := 1 if every it in list { not is_null(it) }", json!(1)),
        ] {
            let text = format!("package a\nlist := [{{}}, {{`a`: 1, `b`: `b`}}, {{}}]\n{rule}");
            let mut engine = Program::load(&[("a.rego".into(), text)].into()).expect(rule).engine;
            let found = engine.eval_rule("data.a.found".into()).expect(rule);
            assert_eq!(json!(found), expected, "{rule}");
        }
    }
}
