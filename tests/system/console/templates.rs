//! Parameters, costs and drift of the workspaces that are made from templates.

use fantoccini::key::Key;
use serde_json::json;

use crate::support::*;

#[test]
fn preset_keeps_the_form_a_refusal_frees_the_name_and_parameters_change_later() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    sandbox.copy_example("devbox");
    sandbox.write("outside", "one");
    let more = format!(
        "variable ports {{\n type = list(number)\n default = []\n}}\nresource terraform_data seen {{ input = file({:?}) }}\n",
        sandbox.path("outside")
    );
    sandbox.write("devbox/more.tf", &more);
    let form = "parameters:\n  - { name: size }\n  - { name: ports, options: [22, 80, 443] }\n";
    let presets = "presets:\n  - { name: heavy, parameters: { size: large } }\n";
    sandbox.write("devbox/tfleet-template.yaml", [form, presets].concat());
    let _server = sandbox.serve_plainly();
    sandbox.json("template push devbox devbox");
    sandbox.json("budget set 10");

    let browser = sandbox.browse();
    let fill_in = || {
        browser.go("templates/devbox");
        browser.fill("name", "mine");
        browser.click("[value='22']");
        browser.click("[value='443']");
    };
    fill_in();
    assert_eq!(browser.texts("#cost dd"), ["5", "10"]);
    browser.press("heavy");
    browser.wait_to_see("legend", "set by the preset");
    assert_eq!((browser.value_of("name"), browser.texts(":checked").len()), (json!("mine"), 2));
    browser.press("Only plan, and show the cost");
    browser.wait_to_see(".facts", "Daily cost\n17");
    fill_in();
    browser.press("heavy");
    browser.wait_to_see("legend", "set by the preset");
    browser.press("Create workspace");
    browser.wait_to_see(".notice", "over budget");
    assert_eq!(sandbox.json("workspace list"), json!([]));
    fill_in();
    browser.press("Create workspace");
    browser.wait_to_see("#status", "started");
    let parameters = || sandbox.json("workspace show mine")["lifecycle"]["parameters"].take();
    assert_eq!(parameters()["ports"], "[22,443]");

    sandbox.write("outside", "two");
    browser.press("Check now");
    browser.press("Correct the drift");
    wait_until("it is corrected", || {
        sandbox.run("state pull --workspace mine").stdout.contains("two")
    });

    sandbox.write("devbox/more.tf", more + "variable zone { type = string }");
    sandbox.write("devbox/tfleet-template.yaml", form.to_owned() + "  - { name: zone }");
    sandbox.json("template push devbox devbox");
    browser.reload();
    browser.press("Update");
    browser.click("[value='22']");
    browser.look_over("parameters");
    browser.fill("parameter.zone", &format!("north{}", Key::Enter));
    browser.wait_to_see(".facts", "north");
    assert_eq!(parameters()["ports"], "[443]");
}

#[test]
fn coders_multi_select_and_textarea_give_their_values() {
    let root = r#"terraform {
        required_providers { coder = { source = "coder/coder" } }
      }
      data "coder_parameter" "tools" {
        name      = "tools"
        type      = "list(string)"
        form_type = "multi-select"
        default   = jsonencode(["git"])
        dynamic "option" {
          for_each = ["git", "vim", "jq"]
          content {
            name  = upper(option.value)
            value = option.value
          }
        }
      }
      data "coder_parameter" "notes" {
        name      = "notes"
        form_type = "textarea"
        default   = ""
      }
      output "all" { value = [jsondecode(data.coder_parameter.tools.value), data.coder_parameter.notes.value] }"#;
    let mut sandbox = Sandbox::with_root(TERRAFORM, root);
    sandbox.take_providers_from(&tool("go/plugins"));
    let _server = sandbox.serve_plainly();
    sandbox.json("template push box root");
    let browser = sandbox.browse();
    browser.go("templates/box");
    browser.click("[value=jq]");
    browser.fill("parameter.notes", "one\n<two>");
    browser.look_over("coder-form");
    browser.fill("name", &format!("w{}", Key::Enter));
    browser.wait_to_see("#status", "started");
    assert_eq!(sandbox.json("output all --workspace w"), json!([["git", "jq"], "one\n<two>"]));
}
