//! What `Module::load_root` reads from a directory.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;

use serde_json::{Value, json};
use tfleet_hcl::Module;
use tfleet_types::EngineKind::{Terraform, Tofu};
use tfleet_types::{EngineKind, Problem};

fn inspect_as(engine: EngineKind, files: &[(&str, &str)]) -> Result<Value, Problem> {
    let dir = tempfile::tempdir().unwrap();
    for (name, content) in files {
        fs::write(dir.path().join(name), content).unwrap();
    }
    Module::load_root(dir.path(), engine).map(|module| serde_json::to_value(module).unwrap())
}

fn inspect(files: &[(&str, &str)]) -> Value {
    inspect_as(Terraform, files).unwrap()
}

const ROOT: &str = r#"
terraform {
  required_version = ">= 1.5"
  required_providers {
    aws = { source = "hashicorp/aws", version = "~> 6.0", configuration_aliases = [aws.eu] }
    old = "1.2.3"
  }
  backend "s3" { secret_key = "hunter2" }
}
variable "zones" {
  type        = list(string)
  description = "Where"
  default     = ["a", "b"]
}
variable "password" { sensitive = true }
output "id" {
  value     = 1
  sensitive = true
}
module "vpc" {
  source  = "acme/vpc/aws"
  version = "2.0.0"
}
resource "aws_instance" "web" {}
data "aws_ami" "base" {}
"#;

#[test]
fn root_gives_the_documented_shape() {
    let variable = |kind, description, default, required, sensitive| {
        json!({"type": kind, "description": description, "default": default, "required": required,
               "sensitive": sensitive, "ephemeral": false, "validations": []})
    };
    let expected = json!({
        "required_version": [">= 1.5"],
        "required_providers": {
            "aws": {"source": "hashicorp/aws", "versions": ["~> 6.0"]},
            "old": {"source": null, "versions": ["1.2.3"]},
        },
        "variables": {
            "password": variable(None, None, Value::Null, true, true),
            "zones": variable(Some("list(string)"), Some("Where"), json!(["a", "b"]), false, false),
        },
        "outputs": {"id": {"description": null, "sensitive": true}},
        "modules": {"vpc": {"source": "acme/vpc/aws", "version": "2.0.0"}},
        "resources": ["aws_instance.web"],
        "data_sources": ["data.aws_ami.base"],
        "backend": "s3",
        "tags": {},
    });
    assert_eq!(inspect(&[("main.tf", ROOT)]), expected);
}

#[test]
fn byte_order_mark_crlf_and_editor_leftovers_change_nothing() {
    let saved = format!("\u{feff}{}", ROOT.trim_end().replace('\n', "\r\n"));
    let leftovers = [".main.tf", "main.tf~", "#main.tf#", "main.tofu"].map(|name| (name, "{{{"));
    assert_eq!(
        inspect(&[&[("máin ü.tf", &*saved)], &leftovers[..]].concat()),
        inspect(&[("main.tf", ROOT)])
    );
}

#[test]
fn json_syntax_gives_the_same_with_comments_arrays_and_repeated_names() {
    let json = r#"{
        "//": "a comment",
        "terraform": [{"required_version": ">= 1.5"}, {
            "required_providers": {"aws": {"source": "hashicorp/aws", "version": "~> 6.0"}, "old": "1.2.3"},
            "backend": {"s3": {}}
        }],
        "variable": {"zones": {"type": "list(string)", "description": "Where", "default": ["a", "b"]}},
        "variable": [{"password": [{"sensitive": true}]}],
        "output": {"id": {"value": 1, "sensitive": true}},
        "module": {"vpc": {"source": "acme/vpc/aws", "version": "2.0.0"}},
        "resource": {"aws_instance": {"web": {}}},
        "data": {"aws_ami": {"base": {}}}
    }"#;
    assert_eq!(inspect(&[("main.tf.json", json)]), inspect(&[("main.tf", ROOT)]));
}

#[test]
fn default_is_the_value_as_written() {
    for (source, expected) in [
        ("null", Value::Null),
        ("-1.5", json!(-1.5)),
        ("60 * 60", json!(3600)),
        ("9007199254740993", json!(9_007_199_254_740_993_u64)),
        ("-9007199254740993", json!(-9_007_199_254_740_993_i64)),
        (r#""$${a} %%{b} \u00e9\n""#, json!("${a} %{b} é\n")),
        ("<<-E\n    a\n      $${b}\n    E", json!("a\n  ${b}\n")),
        (r#"{ a = 1, "b c" : [true], 3 = {}, a = 2 }"#, json!({"a": 2, "b c": [true], "3": {}})),
        ("{ for k in [\"a\", \"b\"] : k =>\n k == \"a\"\n ? 1\n : 2 }", json!({"a": 1, "b": 2})),
        ("{ for i, k in [\"a\", \"a\"] : k => i... if 1 + 2 * 3 > 6 }", json!({"a": [0, 1]})),
        (r#""%{ for n in [1, 2] ~} ${n}%{ if n < 2 },%{ endif }%{ endfor }""#, json!("1,2")),
        ("<<é\n${\"}\" /* é\né\n */}\n  é ", json!("}\n")),
        ("{ a = [1e2, 2] }\t.a.0 # }", json!(100)),
        ("true ? 1 : \"a\"", json!("1")),
        (&vec!["1"; 5000].join(" + "), json!(5000)),
        ("[provider::a::b(\n[]...), var.x]", json!(["provider::a::b(\n[]...)", "var.x"])),
    ] {
        let module =
            inspect(&[("v.tf", &format!("variable \"v\" {{\n  default = {source}\n}}\n"))]);
        assert_eq!(module["variables"]["v"]["default"], expected, "{source}");
        assert_eq!(module["variables"]["v"]["required"], false);
    }
}

#[test]
fn variable_is_sensitive_unless_it_is_sure_not_to_be() {
    for (source, expected) in [
        ("1 == 1", true),
        ("\"1\"", true),
        ("[true][*][0]", true),
        ("!true", false),
        ("\"0\"", false),
    ] {
        let module = inspect(&[("v.tf", &format!("variable v {{ sensitive = {source} }}"))]);
        assert_eq!(module["variables"]["v"]["sensitive"], expected, "{source}");
    }
}

#[test]
fn deepest_nesting_and_endless_loops_are_read_in_bounds() {
    let nested = format!("{}1{}", "{a = \"${".repeat(63), "}\"}".repeat(63));
    let loops = format!("{}a{}", "[for a in [1, 2, 3, 4] : ".repeat(60), "]".repeat(60));
    let main = format!("variable a {{ default = {nested} }}\nvariable b {{ default = {loops} }}");
    let json = r#"{"locals": {"large": 1e999, "half": "\ud800"}, "variable": {"c": {}}}"#;
    let variables = &inspect(&[("a.tf", &main), ("b.tf.json", json)])["variables"];
    assert_eq!(variables["a"]["default"].pointer(&"/a".repeat(63)), Some(&json!(1)));
    assert_eq!(variables["b"]["default"], loops);
    assert_eq!(variables["c"]["required"], true);
}

#[test]
fn override_files_merge_last_and_by_attribute() {
    let module = inspect(&[
        ("main.tf", ROOT),
        (
            "a_override.tf",
            "variable \"zones\" { default = [] }\nterraform {\n  backend \"local\" {}\n}",
        ),
        (
            "override.tf.json",
            r#"{"terraform": {"required_version": "1.9.0"}, "module": {"vpc": {"version": "3"}}}"#,
        ),
    ]);
    assert_eq!(module["variables"]["zones"]["default"], json!([]));
    assert_eq!(module["variables"]["zones"]["type"], "list(string)");
    assert_eq!(module["modules"]["vpc"], json!({"source": "acme/vpc/aws", "version": "3"}));
    assert_eq!(
        (&module["backend"], &module["required_version"]),
        (&json!("local"), &json!(["1.9.0"]))
    );
}

#[test]
fn tofu_file_replaces_its_namesake_for_opentofu_alone() {
    let files = [
        ("a.tf", "resource a tf {}"),
        ("a.tofu", "resource a tofu {}"),
        ("b.tf", "resource b tf {}"),
    ];
    assert_eq!(inspect_as(Tofu, &files).unwrap()["resources"], json!(["a.tofu", "b.tf"]));
    assert_eq!(inspect_as(Terraform, &files).unwrap()["resources"], json!(["a.tf", "b.tf"]));
}

#[test]
fn each_fault_is_named_with_its_file_and_line() {
    let deep = format!("locals {{\n  x = {}1{}\n}}", "[".repeat(100_000), "]".repeat(100_000));
    for (name, content, start) in [
        ("a.tf", "locals {\n  x = { a = 1, a = 2 }\n  y = = 1\n}", "a.tf:3: Invalid syntax"),
        ("a.tf", "variable \"a\" {\n", "a.tf:1: Invalid syntax"),
        ("a.tf", "locals {\n  x = \"first\n}\n\noutput \"a\" {}", "a.tf:2: Invalid syntax"),
        ("a.tf", "variable a {}\n\nvariable a {}", "a.tf:3: Duplicate variable"),
        ("a.tf", "resource a {}", "a.tf:1: Wrong labels"),
        ("a.tf", &deep, "a.tf:2: Invalid syntax: the nesting is over the limit"),
        ("a.tf.json", "{\n\"é\": 1,\n}", "a.tf.json:3: Invalid syntax"),
        ("a.tf.json", "{\n\"variable\": 1}", "a.tf.json:2: Invalid syntax: expected an object"),
        ("a.tf.json", &"[".repeat(100_000), "a.tf.json:1: Invalid syntax"),
        ("a.txt", "", "the directory holds no Terraform configuration files"),
    ] {
        let message = inspect_as(Terraform, &[(name, content)]).unwrap_err().message;
        assert!(message.starts_with(start), "{message}");
    }
}
