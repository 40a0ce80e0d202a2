//! Makes `some … in` and `every` undefined for a value that is no collection, as they are in OPA.
//!
//! The interpreter fails instead, and a plan has `null` for every list or map that is not set.

use std::collections::BTreeSet;

use regorus::Value;
use regorus::unstable::{Literal, Module};

use crate::program::Edits;
use crate::syntax::{range_of, statements_in};

pub(crate) const COLLECTION: &str = "tfleet_collection";

pub(crate) fn collection(args: &[Value]) -> Option<Value> {
    args.first()
        .filter(|it| matches!(it, Value::Array(_) | Value::Set(_) | Value::Object(_)))
        .cloned()
}

pub(crate) fn require_collections(module: &Module, _: &BTreeSet<&str>) -> Edits {
    let mut edits = Edits::new();
    for statement in statements_in(module) {
        if let Literal::SomeIn { collection, .. } | Literal::Every { domain: collection, .. } =
            &statement.literal
        {
            let range = range_of(collection.span());
            edits.push((range.start..range.start, format!("{COLLECTION}(")));
            edits.push((range.end..range.end, ")".into()));
        }
    }
    edits
}

#[cfg(test)]
mod tests {
    use crate::program::Program;

    /// The expected values are conftest's.
    #[test]
    fn loop_over_what_is_no_collection_is_undefined() {
        for (statement, holds) in [
            ("some key, _ in it.none", false),
            ("some item in it.text", false),
            ("some item in it.absent", false),
            ("count({key | some key, _ in it.none}) == 0", true),
            ("some item in it[_]; item > 1", true),
            ("every item in it.none { item }", false),
            ("every item in it.absent { item }", false),
            ("every item in it.list { item > 1 }", true),
            ("every item in [] { item }", true),
        ] {
            let text = format!(
                "package a\nit := json.unmarshal(`{{\"none\": null, \"text\": \"a\", \"list\": [2]}}`)\n\
                 default holds := false\nholds if {{ {statement} }}"
            );
            let mut engine =
                Program::load(&[("a.rego".into(), text)].into()).expect(statement).engine;
            let found = engine.eval_rule("data.a.holds".into()).expect(statement);
            assert_eq!(found, holds.into(), "{statement}");
        }
    }
}
