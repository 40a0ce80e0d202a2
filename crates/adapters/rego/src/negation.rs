//! Makes `not` mean what it does in OPA.
//!
//! OPA evaluates the operands of a negated expression outside the negation. So there,
//! `not startswith(r.name, "a")` fails if `r` has no name. The interpreter would let it hold.

use std::collections::BTreeSet;

use regorus::unstable::{BoolOp, Expr, Literal, LiteralStmt, Module};

use crate::program::Edits;
use crate::syntax::{
    name_of, parts_of, range_of, source_of, split_reference, statements_in, values_in,
};

/// Adds a list of its operands after each negation. A list is undefined if any item is.
pub(crate) fn require_operands(module: &Module, globals: &BTreeSet<&str>) -> Edits {
    let edit = |statement: &LiteralStmt| {
        let Literal::NotExpr { expr, .. } = &statement.literal else { return None };
        let mut operands = Vec::from_iter(operands_of(expr).into_iter().flat_map(values_in));
        operands.retain(|it| name_of(it).is_none_or(|name| globals.contains(name)));
        let list = Vec::from_iter(operands.iter().map(|it| source_of(it.span()))).join(", ");
        let with =
            Vec::from_iter(statement.with_mods.iter().map(|it| source_of(&it.span))).join(" ");
        let end = range_of(&statement.span).end;
        (!list.is_empty()).then(|| (end..end, format!("; [{list}] {with}")))
    };
    statements_in(module).into_iter().filter_map(edit).collect()
}

/// The references that a test of equality compares stay inside the negation, but not their keys.
fn operands_of(negated: &Expr) -> Vec<&Expr> {
    match negated {
        Expr::BoolExpr { op: BoolOp::Eq, lhs, rhs, .. } | Expr::AssignExpr { lhs, rhs, .. } => {
            [keys_or_whole(lhs), keys_or_whole(rhs)].concat()
        }
        Expr::RefDot { .. } | Expr::RefBrack { .. } => keys_or_whole(negated),
        _ => parts_of(negated).0,
    }
}

fn keys_or_whole(expr: &Expr) -> Vec<&Expr> {
    let (root, mut keys) = split_reference(expr);
    keys.extend(name_of(root).is_none().then_some(root));
    keys
}

#[cfg(test)]
mod tests {
    use crate::program::Program;

    /// The expected values are conftest's.
    #[test]
    fn negation_fails_if_an_operand_is_undefined() {
        for (statement, holds) in [
            ("not input.absent", true),
            ("not input.absent == 1", true),
            ("not input.absent == never", true),
            ("not never", true),
            ("not big(list[0])", true),
            ("not big(input.n) with data.a.list as [] with input.n as 1", true),
            ("not startswith(json.unmarshal(`1`), `a`)", true),
            (r#"not lower("A") == "b""#, true),
            (r#"not big(count(input)) with input as "a""#, true),
            (r#"not is_null("a" == lower("A"))"#, true),
            (r#"not lower(input.absent) == "a""#, false),
            ("not lower(input.absent) == `a`", false),
            ("not input.absent != 1", false),
            ("not input.absent in list", false),
            ("not big(input.absent)", false),
            ("not big(never)", false),
            ("not big([input.absent])", false),
            ("not list[input.absent]", false),
            ("not count(input.absent) == 0", false),
            ("count([1 | not big(input.absent)]) == 1", false),
            ("every x in list { not big(x.absent) }", false),
        ] {
            let text = format!(
                "package a\nlist := [1]\nnever if false\nbig(x) if x > 1\n\
                 default holds := false\nholds if {{\n{statement}\n[1]\n}}"
            );
            let mut engine =
                Program::load(&[("a.rego".into(), text)].into()).expect(statement).engine;
            assert_eq!(
                engine.eval_rule("data.a.holds".into()).unwrap(),
                holds.into(),
                "{statement}"
            );
        }
    }
}
