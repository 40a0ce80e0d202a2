//! Makes `some` mean what it does in OPA.
//!
//! In the interpreter, `some i` fails after a loop, and does not hide an outer `i`. So each such
//! declaration moves to the start of its body, and a variable that may hide another is renamed.

use std::collections::{BTreeMap, BTreeSet};

use regorus::unstable::{Expr, Literal, LiteralStmt, Module, Query, Span};

use crate::program::Edits;
use crate::syntax::{names_in, parts_of, parts_of_rule, parts_of_statement, range_of};

pub(crate) fn declare_locals(module: &Module, globals: &BTreeSet<&str>) -> Edits {
    let mut edits = Edits::new();
    let outermost = Scope { globals, depth: 0, renamed: BTreeMap::new() };
    let nested = Scope { depth: 1, ..outermost.clone() };
    for (terms, body) in module.policy.iter().flat_map(|rule| parts_of_rule(rule)) {
        match body {
            Some(body) => outermost.visit_body(body, &terms, &mut edits),
            None => terms.iter().for_each(|it| nested.visit(it, &mut edits)),
        }
    }
    edits
}

#[derive(Clone)]
struct Scope<'a> {
    globals: &'a BTreeSet<&'a str>,
    depth: usize,
    renamed: BTreeMap<&'a str, String>,
}

impl<'a> Scope<'a> {
    /// `terms` are the expressions outside `body` whose variables it binds.
    fn visit_body(&self, body: &'a Query, terms: &[&'a Expr], edits: &mut Edits) {
        let mut inner = Self { depth: self.depth + 1, ..self.clone() };
        let may_hide =
            |name: &&str| *name != "_" && (self.depth > 0 || self.globals.contains(name));
        let declared = body.stmts.iter().flat_map(declared_by).filter(may_hide);
        inner.renamed.extend(declared.map(|name| (name, format!("{name}__{}", self.depth))));

        let mut moved = String::new();
        for statement in &body.stmts {
            match &statement.literal {
                Literal::SomeVars { vars, .. } => {
                    moved.extend(vars.iter().map(|it| format!("some {}; ", inner.name_for(it))));
                    edits.push((range_of(&statement.span), "true".into()));
                }
                Literal::Every { key, value, query, .. } => {
                    key.iter().chain([value]).for_each(|it| inner.rename(it, edits));
                    inner.visit_body(query, &[], edits);
                }
                _ => {}
            }
            parts_of_statement(statement).0.iter().for_each(|it| inner.visit(it, edits));
        }
        terms.iter().for_each(|it| inner.visit(it, edits));
        let start = body.stmts.first().map(|it| range_of(&it.span).start);
        edits.extend(start.map(|start| (start..start, moved)));
    }

    fn visit(&self, expr: &'a Expr, edits: &mut Edits) {
        match (expr, parts_of(expr)) {
            (Expr::Var { span, .. }, _) => self.rename(span, edits),
            (_, (terms, Some(body))) => self.visit_body(body, &terms, edits),
            (_, (parts, None)) => parts.iter().for_each(|it| self.visit(it, edits)),
        }
    }

    fn name_for<'s>(&'s self, variable: &'s Span) -> &'s str {
        self.renamed.get(variable.text()).map_or(variable.text(), String::as_str)
    }

    fn rename(&self, variable: &Span, edits: &mut Edits) {
        edits.extend(self.renamed.get(variable.text()).map(|it| (range_of(variable), it.clone())));
    }
}

fn declared_by(statement: &LiteralStmt) -> Vec<&str> {
    match &statement.literal {
        Literal::SomeVars { vars, .. } => vars.iter().map(Span::text).collect(),
        Literal::SomeIn { key, value, .. } => {
            key.iter().chain([value]).flat_map(|it| names_in(it)).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::program::Program;

    #[test]
    fn some_declares_a_new_variable_wherever_it_stands() {
        for (rule, expected) in [
            ("found contains x if { x := list[_]; some i; list[i] > x }", json!([5, 6])),
            (
                "found contains x if {\nsome j\nx := list[j]\nsome i, k\nlist[i] > x; k = 1\n}",
                json!([5, 6]),
            ),
            ("found contains one if { some one; list[one] }", json!([0, 1, 2])),
            ("found[one] := 0 if { some one in [`a`] }", json!({"a": 0})),
            ("found := 0 if false else := one if { some one; list[one] == 7 }", json!(2)),
            (r#"found := i if { "a" == lower("A"); some i; list[i] == 6 }"#, json!(1)),
            ("found := [list[one] | some one]", json!([5, 6, 7])),
            ("found := [i, all] if { i := 0; all := [list[i] | some i] }", json!([0, [5, 6, 7]])),
            ("found := [count([1 | some i; list[i]]) | some i; list[i]]", json!([3, 3, 3])),
            ("found := [{i: x | some i, x in [`a`]}[0] | some i; list[i]]", json!(["a", "a", "a"])),
            ("found := [x | some x in list; every x in [1] { x == 1 }]", json!([5, 6, 7])),
            ("found := [y | some x in list; y := input with input as x]", json!([5, 6, 7])),
        ] {
            let files = [("a.rego", rule), ("b.rego", "list := [5, 6, 7]\none := 1")];
            let files = files.map(|(name, text)| (name.into(), format!("package a\n{text}")));
            let mut engine = Program::load(&files.into()).expect(rule).engine;
            let found = engine.eval_rule("data.a.found".into()).expect(rule);
            assert_eq!(json!(found), expected, "{rule}");
        }
    }
}
