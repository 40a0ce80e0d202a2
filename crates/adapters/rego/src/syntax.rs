//! Helpers for the interpreter's syntax tree.

use std::ops::Range;

use regorus::unstable::{Expr, Query, Span};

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

pub(crate) fn range_of(span: &Span) -> Range<usize> {
    span.start as usize..span.end as usize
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
