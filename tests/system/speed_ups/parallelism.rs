//! How many calls a plan makes at once.

use crate::support::*;

#[test]
fn large_state_is_planned_wide_until_it_is_throttled_and_the_users_choice_wins() {
    let root = "resource terraform_data many { count = 50 }\nresource null_resource it {}";
    let mut sandbox = Sandbox::with_root(TERRAFORM, root);
    let (widths, busy) = (sandbox.path("../widths"), sandbox.path("../busy"));
    let script = format!(
        "for it; do case $it in -parallelism=*) width=${{it#*=}};; esac; done\n\
         echo \"${{width:-default}}\" >>{widths:?}\n\
         if [ -e {busy:?} ] && [ \"$width\" ]; then echo 'Error: Rate exceeded'; exit 1; fi"
    );
    sandbox.intercept("terraform", "plan", &script);
    let widths_of = |sandbox: &Sandbox, line: &str| {
        sandbox.write("../widths", "");
        sandbox.json(line);
        sandbox.read("../widths").split_whitespace().collect::<Vec<_>>().join(" ")
    };
    for workspace in ["w", "other"] {
        assert_eq!(
            widths_of(&sandbox, &format!("apply root --workspace {workspace} --auto-approve")),
            "default"
        );
    }
    assert_eq!(widths_of(&sandbox, "plan root --workspace w"), "40");
    assert_eq!(widths_of(&sandbox, "plan root --workspace w --parallelism 3"), "3");

    sandbox.write("../busy", "");
    assert_eq!(widths_of(&sandbox, "plan root --workspace w"), "40 default");
    std::fs::remove_file(busy).unwrap();
    assert_eq!(widths_of(&sandbox, "plan root --workspace w"), "default");
    assert_eq!(widths_of(&sandbox, "plan root --workspace other"), "40");
    sandbox.set("TF_CLI_ARGS_plan", "-parallelism=2");
    assert_eq!(widths_of(&sandbox, "plan root --workspace other"), "default");
}
