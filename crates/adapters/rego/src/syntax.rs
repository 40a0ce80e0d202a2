//! Helpers for the interpreter's syntax tree.

use std::ops::Range;

use regorus::unstable::{Expr, Literal, LiteralStmt, Module, Query, Rule, RuleHead, Span};

pub(crate) fn name_of(expr: &Expr) -> Option<&str> {
    matches!(expr, Expr::Var { .. }).then(|| expr.span().text())
}

pub(crate) fn names_in(pattern: &Expr) -> Vec<&str> {
    match pattern {
        Expr::Array { items, .. } => items.iter().flat_map(|it| names_in(it)).collect(),
        Expr::Object { fields, .. } => fields.iter().flat_map(|it| names_in(&it.2)).collect(),
        _ => Vec::from_iter(name_of(pattern)),
    }
}

/// Where `span` is in its source. A span that starts or ends with a string lacks that string's quote.
pub(crate) fn range_of(span: &Span) -> Range<usize> {
    const QUOTES: [char; 2] = ['"', '`'];
    let (text, start, end) = (span.source.contents(), span.start as usize, span.end as usize);
    let (opens, closes) = (text[..start].ends_with(QUOTES), text[end..].starts_with(QUOTES));
    start - usize::from(opens)..end + usize::from(closes)
}

/// The text of `span` as it can be put elsewhere in a module, which [`Span::text`] cannot.
pub(crate) fn source_of(span: &Span) -> &str {
    &span.source.contents()[range_of(span)]
}

/// The expressions directly inside `expr`. A comprehension also has a body, which binds their variables.
pub(crate) fn parts_of(expr: &Expr) -> (Vec<&Expr>, Option<&Query>) {
    let parts = match expr {
        Expr::ArrayCompr { term, query, .. } | Expr::SetCompr { term, query, .. } => {
            return (vec![term], Some(query));
        }
        Expr::ObjectCompr { key, value, query, .. } => return (vec![key, value], Some(query)),
        Expr::Array { items, .. } | Expr::Set { items, .. } | Expr::Call { params: items, .. } => {
            items.iter().collect()
        }
        Expr::Object { fields, .. } => fields.iter().flat_map(|it| [&it.1, &it.2]).collect(),
        Expr::UnaryExpr { expr: inner, .. } | Expr::RefDot { refr: inner, .. } => vec![inner],
        Expr::RefBrack { refr: lhs, index: rhs, .. }
        | Expr::BinExpr { lhs, rhs, .. }
        | Expr::BoolExpr { lhs, rhs, .. }
        | Expr::ArithExpr { lhs, rhs, .. }
        | Expr::AssignExpr { lhs, rhs, .. } => vec![lhs, rhs],
        Expr::Membership { key, value, collection, .. } => {
            key.iter().chain([value, collection]).collect()
        }
        _ => Vec::new(),
    };
    (parts.into_iter().map(|it| &**it).collect(), None)
}

/// The expressions directly inside `statement`. `every` also has a body.
pub(crate) fn parts_of_statement(statement: &LiteralStmt) -> (Vec<&Expr>, Option<&Query>) {
    let (parts, body) = match &statement.literal {
        Literal::SomeVars { .. } => (Vec::new(), None),
        Literal::SomeIn { key, value, collection, .. } => {
            (key.iter().chain([value, collection]).collect(), None)
        }
        Literal::Expr { expr, .. } | Literal::NotExpr { expr, .. } => (vec![expr], None),
        Literal::Every { domain, query, .. } => (vec![domain], Some(&**query)),
    };
    let replacements = statement.with_mods.iter().map(|it| &it.r#as);
    (parts.into_iter().chain(replacements).map(|it| &**it).collect(), body)
}

/// Each body of a rule, with the expressions of the head that it binds. A rule may have no body.
pub(crate) fn parts_of_rule(rule: &Rule) -> Vec<(Vec<&Expr>, Option<&Query>)> {
    let Rule::Spec { head, bodies, .. } = rule else { return Vec::new() };
    let (name, value) = match head {
        RuleHead::Set { refr, key, .. } => (refr, key.as_ref()),
        RuleHead::Compr { refr, assign, .. } | RuleHead::Func { refr, assign, .. } => {
            (refr, assign.as_ref().map(|it| &it.value))
        }
    };
    let mut terms = split_reference(name).1;
    terms.extend(value.map(|it| &**it));
    if bodies.is_empty() {
        return vec![(terms, None)];
    }
    let mut parts = Vec::new();
    for body in bodies {
        terms.extend(body.assign.iter().map(|it| &*it.value));
        parts.push((std::mem::take(&mut terms), Some(&*body.query)));
    }
    parts
}

/// Splits `a[i].b[j]` into `a` and `[i, j]`.
pub(crate) fn split_reference(expr: &Expr) -> (&Expr, Vec<&Expr>) {
    match expr {
        Expr::RefBrack { refr, index, .. } => {
            let (root, keys) = split_reference(refr);
            (root, [keys, vec![index]].concat())
        }
        Expr::RefDot { refr, .. } => split_reference(refr),
        _ => (expr, Vec::new()),
    }
}

/// Every statement of a module, at any depth.
pub(crate) fn statements_in(module: &Module) -> Vec<&LiteralStmt> {
    let mut pending = Vec::from_iter(module.policy.iter().flat_map(|rule| parts_of_rule(rule)));
    let mut found = Vec::new();
    while let Some((parts, body)) = pending.pop() {
        let statements = body.iter().flat_map(|it| &it.stmts);
        pending.extend(parts.into_iter().map(parts_of));
        pending.extend(statements.clone().map(parts_of_statement));
        found.extend(statements);
    }
    found
}

/// The parts of `expr` that may be undefined.
pub(crate) fn values_in(expr: &Expr) -> Vec<&Expr> {
    match (expr, parts_of(expr)) {
        (Expr::Array { .. } | Expr::Set { .. } | Expr::Object { .. }, (parts, _)) => {
            parts.into_iter().flat_map(values_in).collect()
        }
        (Expr::Var { .. } | Expr::Call { .. }, _) => vec![expr],
        (_, (parts, None)) if !parts.is_empty() => vec![expr],
        _ => Vec::new(),
    }
}
