//! Pushes a body's comparisons down into the loops before them.
//!
//! Policies search the whole plan for each resource. OPA gets away with that by remembering what
//! functions return, which the interpreter does not. So in
//! `r := input.resource_changes[_]; r.type == t`, the loop is given only the items with that type.
//! The comparisons stay where they are.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use regorus::unstable::{AssignOp, BoolOp, Expr, Literal, LiteralStmt, Module, Rule, RuleHead};
use regorus::utils::get_path_string;

use crate::filters::{FILTER, FILTER_WALK};
use crate::program::Edits;
use crate::syntax::{name_of, names_in, parts_of, parts_of_rule, range_of};

pub(crate) fn push_down(module: &Module, globals: &BTreeSet<&str>) -> Edits {
    let mut edits = Edits::new();
    for rule in &module.policy {
        let mut scope = Scope::default();
        scope.know(globals.iter().copied().chain(["input", "data"]));
        if let Rule::Spec { head: RuleHead::Func { args, .. }, .. } = &**rule {
            scope.know(args.iter().filter_map(|arg| name_of(arg)));
        }
        for (terms, body) in parts_of_rule(rule) {
            match body {
                Some(body) => scope.clone().visit(&body.stmts, &mut edits),
                None => terms.iter().for_each(|it| scope.visit_comprehensions(it, &mut edits)),
            }
        }
    }
    edits
}

#[derive(Clone, Default)]
struct Scope<'a> {
    /// The names that have a value before a loop starts, each with an expression for it.
    known: BTreeMap<&'a str, String>,
    /// Every word of the statements so far. An index that is among them may have a value already.
    words: BTreeSet<&'a str>,
}

/// An expression that a body requires to equal a known value, and the source text of that value.
type Comparison<'a> = (&'a Expr, String);

impl<'a> Scope<'a> {
    fn know(&mut self, names: impl IntoIterator<Item = &'a str>) {
        self.known.extend(names.into_iter().filter(|it| *it != "_").map(|it| (it, it.into())));
    }

    fn forget(&mut self, names: &[&str]) {
        self.known.retain(|name, _| !names.contains(name));
    }

    /// Source text for `expr`, if it has one value that is known before the loop.
    fn text_of(&self, expr: &Expr) -> Option<String> {
        match expr {
            Expr::String { value, .. }
            | Expr::RawString { value, .. }
            | Expr::Bool { value, .. } => Some(value.to_string()),
            Expr::Var { span, .. } => self.known.get(span.text()).cloned(),
            Expr::RefDot { refr, field, .. } => Some(self.text_of(refr)? + "." + field.0.text()),
            Expr::Call { fcn, params, .. } => {
                let name = get_path_string(fcn, None).ok().filter(|name| name != "walk")?;
                let params: Option<Vec<_>> = params.iter().map(|it| self.text_of(it)).collect();
                Some(format!("{name}({})", params?.join(", ")))
            }
            _ => None,
        }
    }

    fn visit(mut self, statements: &'a [LiteralStmt], edits: &mut Edits) {
        for (index, statement) in statements.iter().enumerate() {
            if let Literal::Expr { expr, .. } = &statement.literal {
                self.visit_comprehensions(expr, edits);
            }
            edits.extend(self.filter_loop(&statements[index..]));

            let (names, source) = declared_by(statement);
            let source = source.map(|it| self.iterated_by(it).unwrap_or(it));
            match source.and_then(|it| self.text_of(it)) {
                Some(_) => self.know(names),
                None => self.forget(&names),
            }
            if !matches!(statement.literal, Literal::SomeVars { .. }) {
                let is_separator = |it: char| !it.is_alphanumeric() && it != '_';
                self.words.extend(statement.span.text().split(is_separator));
            }
        }
    }

    fn visit_comprehensions(&self, expr: &'a Expr, edits: &mut Edits) {
        match parts_of(expr) {
            (_, Some(body)) => self.clone().visit(&body.stmts, edits),
            (parts, None) => parts.iter().for_each(|it| self.visit_comprehensions(it, edits)),
        }
    }

    /// The collection of `collection[index]`, unless that only looks up one item.
    fn iterated_by(&self, expr: &'a Expr) -> Option<&'a Expr> {
        let Expr::RefBrack { refr, index, .. } = expr else { return None };
        let is_free = |it| it == "_" || !self.known.contains_key(it) && !self.words.contains(it);
        is_free(name_of(index)?).then_some(refr)
    }

    /// The edit for the first of `statements`, if it is a loop whose items the others compare.
    fn filter_loop(&self, statements: &'a [LiteralStmt]) -> Option<(Range<usize>, String)> {
        let first = statements.first().filter(|it| it.with_mods.is_empty())?;
        let comparisons = self.clone().comparisons(statements);
        let (collection, item) = match (&first.literal, sides_of(first)) {
            (Literal::SomeIn { collection, value, .. }, _) => (&**collection, &**value),
            (_, Some((lhs, rhs))) => match fields_of(lhs).0 {
                item @ Expr::RefBrack { .. } => (self.iterated_by(item)?, item),
                Expr::Array { .. } => return self.filter_walk(rhs, Some(lhs), &comparisons),
                _ => (self.iterated_by(rhs)?, lhs),
            },
            (Literal::Expr { expr, .. }, _) => return self.filter_walk(expr, None, &comparisons),
            _ => return None,
        };
        name_of(fields_of(collection).0)?;
        let (source, conditions) = (self.text_of(collection)?, conditions_on(item, &comparisons));
        let call = format!("{FILTER}({source}, [{conditions}])");
        (!conditions.is_empty()).then(|| (range_of(collection.span()), call))
    }

    /// The edit for `[path, value] := walk(x)`, or for `walk(x, [path, value])` without `assigned`.
    fn filter_walk(
        &self,
        call: &Expr,
        assigned: Option<&Expr>,
        comparisons: &[Comparison],
    ) -> Option<(Range<usize>, String)> {
        let Expr::Call { fcn, params, .. } = call else { return None };
        let (pair, output) = match (name_of(fcn)?, assigned, &params[..]) {
            ("walk", Some(pair), [_]) => (pair, String::new()),
            ("walk", None, [_, pair]) => (&**pair, format!(" = {}", pair.span().text())),
            _ => return None,
        };
        let Expr::Array { items, .. } = pair else { return None };
        let [path, value] = &items[..] else { return None };
        let path = comparisons.iter().find(|(side, _)| is_same(side, path)).map(|it| &*it.1);
        let (source, conditions) =
            (self.text_of(params.first()?)?, conditions_on(value, comparisons));
        let paths = path.unwrap_or_default();
        let text = format!("{FILTER_WALK}({source}, [{paths}], [{conditions}])[_]{output}");
        (path.is_some() || !conditions.is_empty()).then(|| (range_of(call.span()), text))
    }

    fn comparisons(mut self, statements: &'a [LiteralStmt]) -> Vec<Comparison<'a>> {
        let mut found = Vec::new();
        for statement in statements {
            let sides = sides_of(statement).filter(|_| statement.with_mods.is_empty());
            let value = sides.and_then(|(_, rhs)| self.text_of(rhs));
            let (names, _) = declared_by(statement);
            self.forget(&names);
            match sides {
                Some((lhs, rhs)) if names.is_empty() => {
                    found.extend(value.map(|it| (lhs, it)));
                    found.extend(self.text_of(lhs).map(|it| (rhs, it)));
                }
                // This variable has no value yet where the loop starts, but its definition has.
                Some((lhs, _)) => {
                    self.known.extend(name_of(lhs).filter(|it| *it != "_").zip(value))
                }
                None => {}
            }
        }
        found
    }
}

/// The comparisons of `item` and of its fields, as a list of `[fields, value]`.
fn conditions_on(item: &Expr, comparisons: &[Comparison]) -> String {
    let condition = |(side, value): &Comparison| {
        let (root, fields) = fields_of(side);
        is_same(root, item).then(|| format!("[{fields:?}, {value}]"))
    };
    Vec::from_iter(comparisons.iter().filter_map(condition)).join(", ")
}

fn is_same(a: &Expr, b: &Expr) -> bool {
    match name_of(a) {
        Some(name) => name != "_" && name_of(b) == Some(name),
        None => std::ptr::eq(a, b),
    }
}

/// Splits `a[i].b.c` into `a[i]` and `["b", "c"]`.
fn fields_of(expr: &Expr) -> (&Expr, Vec<&str>) {
    let Expr::RefDot { refr, field, .. } = expr else { return (expr, Vec::new()) };
    let (root, mut fields) = fields_of(refr);
    fields.push(field.0.text());
    (root, fields)
}

/// The two sides of `:=`, `=` or `==`.
fn sides_of(statement: &LiteralStmt) -> Option<(&Expr, &Expr)> {
    let Literal::Expr { expr, .. } = &statement.literal else { return None };
    match &**expr {
        Expr::AssignExpr { lhs, rhs, .. } | Expr::BoolExpr { op: BoolOp::Eq, lhs, rhs, .. } => {
            Some((lhs, rhs))
        }
        _ => None,
    }
}

/// The variables that `statement` declares, and where their values come from.
fn declared_by(statement: &LiteralStmt) -> (Vec<&str>, Option<&Expr>) {
    match &statement.literal {
        Literal::SomeVars { vars, .. } => (vars.iter().map(|it| it.text()).collect(), None),
        Literal::SomeIn { key, value, collection, .. } => {
            (key.iter().chain([value]).flat_map(|it| names_in(it)).collect(), Some(collection))
        }
        Literal::Expr { expr, .. } => match &**expr {
            Expr::AssignExpr { op: AssignOp::ColEq, lhs, rhs, .. } => (names_in(lhs), Some(rhs)),
            _ => (Vec::new(), None),
        },
        _ => (Vec::new(), None),
    }
}

#[cfg(test)]
mod tests;
