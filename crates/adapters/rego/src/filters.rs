//! The builtins that [`crate::pushdown`] calls. A condition is a list of fields and the value that
//! an item must have there.

use std::collections::BTreeMap;

use regorus::Value;

pub(crate) const FILTER: &str = "tfleet_filter";
pub(crate) const FILTER_WALK: &str = "tfleet_filter_walk";

fn meets(item: &Value, conditions: &Value) -> bool {
    elements(conditions)
        .all(|it| elements(&it[0]).fold(item, |value, field| &value[field]) == &it[1])
}

fn elements(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flat_map(|it| it.iter())
}

fn for_each_member(collection: &Value, mut visit: impl FnMut(&Value, &Value)) {
    match collection {
        Value::Array(items) => items.iter().enumerate().for_each(|(i, it)| visit(&i.into(), it)),
        Value::Set(items) => items.iter().for_each(|it| visit(it, it)),
        Value::Object(fields) => fields.iter_sorted().for_each(|(key, it)| visit(key, it)),
        _ => {}
    }
}

/// The members of a collection that meet the conditions, as an object that keeps their keys.
pub(crate) fn filter(args: &[Value]) -> Option<Value> {
    let [collection, conditions] = args else { return None };
    let mut found = BTreeMap::new();
    for_each_member(collection, |key, item| {
        if meets(item, conditions) {
            found.insert(key.clone(), item.clone());
        }
    });
    Some(found.into())
}

/// The pairs of `walk` whose value meets the conditions, and whose path is the given one, if any.
pub(crate) fn filter_walk(args: &[Value]) -> Option<Value> {
    let [value, wanted, conditions] = args else { return None };
    let wanted = match &wanted[0] {
        Value::Undefined => None,
        path => Some(path.as_array().ok()?.to_vec()),
    };
    let mut walk = Walk { wanted, conditions, path: Vec::new(), found: Vec::new() };
    walk.visit(value);
    Some(walk.found.into())
}

struct Walk<'a> {
    wanted: Option<Vec<Value>>,
    conditions: &'a Value,
    path: Vec<Value>,
    found: Vec<Value>,
}

impl Walk<'_> {
    fn visit(&mut self, value: &Value) {
        if self.wanted.as_ref().is_none_or(|it| *it == self.path) && meets(value, self.conditions) {
            self.found.push(vec![self.path.clone().into(), value.clone()].into());
        }
        for_each_member(value, |key, member| {
            if self.wanted.as_ref().is_none_or(|it| it.get(self.path.len()) == Some(key)) {
                self.path.push(key.clone());
                self.visit(member);
                self.path.pop();
            }
        });
    }
}
