use regorus::Value;
use serde_json::json;

use crate::program::Program;

/// The value of `found` in a module with `rules`, and whether any of its loops is filtered.
fn evaluate(rules: &str) -> (serde_json::Value, bool) {
    let text = format!("package a\nimport input.all as listed\nkind := \"b\"\n{rules}");
    let mut engine = Program::load(&[("a.rego".into(), text)].into()).unwrap().engine;
    let all = json!([
        {"type": "a", "n": 0},
        {"type": "b", "n": 1, "in": {"type": "a", "n": 2}},
        {"type": "a", "n": 3},
        {"type": "\"\\é", "n": 4},
        5,
    ]);
    engine.set_input(Value::from(json!({"all": all})));
    let is_filtered = engine.get_modules()[0].package.span.source.contents().contains("_filter");
    (serde_json::to_value(engine.eval_rule("data.a.found".into()).unwrap()).unwrap(), is_filtered)
}

#[test]
fn filtered_loops_find_the_same_items_in_the_same_order() {
    for (rules, expected) in [
        ("found := [r.n | r := input.all[_]; r.type == `a`]", json!([0, 3])),
        (r#"found := [r.n | r = listed[_]; "\"\\é" = r.type]"#, json!([4])),
        ("found := [r.n | some r in input.all; r.in.type == `a`; r.type == kind]", json!([1])),
        ("found := [i | some i; input.all[i].type == `a`]", json!([0, 2])),
        ("found := [i | some i, r in input.all; r.type == `a`]", json!([0, 2])),
        ("found := [r.n | r := input.all[_]; r.type == input.absent]", json!([])),
        ("found := [r.n | r := input.all[_]; kind := `a`; r.type == kind]", json!([0, 3])),
        ("found := [r.n | r := input.all[_]; r.type == lower(`A`)]", json!([0, 3])),
        ("f(t) := [r.n | r := input.all[_]; r.type == t]\nfound := f(`b`)", json!([1])),
        ("found := [x | s := {`a`, `b`}; f(s, x)]\nf(s) := k if { s[k] == `b` }", json!(["b"])),
        ("found := [v.n | [_, v] := walk(input); v.type == `a`]", json!([0, 2, 3])),
        ("found := [p | walk(input.all, [p, v]); v.type == `a`]", json!([[0], [1, "in"], [2]])),
        ("found := f([1, `in`, `n`])\nf(at) := v if { [p, v] = walk(listed); p == at }", json!(2)),
        ("found := [v | [p, v] := walk(input); at := split(`a.b`, `.`); p == at]", json!([])),
    ] {
        assert_eq!(evaluate(rules), (expected, true), "{rules}");
    }
}

#[test]
fn what_need_not_hold_for_every_item_filters_nothing() {
    for (body, expected) in [
        ("r := input.all[_]; not r.type == `a`", json!([1, 4])),
        ("r := input.all[_]; r.type != `a`", json!([1, 4])),
        ("r := input.all[_]; r.type = t", json!([0, 1, 3, 4])),
        ("r := input.all[_]; kind := [r.type][0]; r.type == kind", json!([0, 1, 3, 4])),
        ("r := input.all[_]; some kind; r.type = kind", json!([0, 1, 3, 4])),
        ("r := input.all[_]; r.type == input.t with input.t as `a`", json!([0, 3])),
        ("r := input.all[_]; count([1 | r.type == `a`]) == 0", json!([1, 4])),
        ("i := 2; r := input.all[i]; r.type == `a`", json!([3])),
    ] {
        assert_eq!(evaluate(&format!("found := [r.n | {body}]")), (expected, false), "{body}");
    }
}
