//! Roles, freezes, bindings and the audit log hold for the engines too.

use super::team::*;
use crate::support::*;

#[test]
fn each_role_does_only_its_part() {
    let team = Team::start(TERRAFORM);
    let secret = "resource \"terraform_data\" \"key\" { input = \"hunter${2}\" }\n\
                  output \"key\" {\n value = terraform_data.key.output\n sensitive = true\n}";
    team.init(Block::Cloud, "w", &format!("{ECHO}{secret}"));
    team.tf("w", "apply -auto-approve").exits(0);
    let [viewer, planner, applier] =
        ["viewer", "planner", "applier"].map(|role| team.token(&format!("a-{role} --role {role}")));

    team.tf_as(&viewer, "w", "plan").exits(1).says("Insufficient rights");
    team.tf_as(&planner, "w", "init").exits(0);
    team.tf_as(&planner, "w", "plan -out=saved -var=value=second").exits(0).says("1 to change");
    team.tf_as(&planner, "w", "state list").exits(0).says("terraform_data.key");
    for line in ["state pull", "output -json", "show saved"] {
        let shown = team.tf_as(&planner, "w", line).exits(0);
        assert!(!shown.all().contains("hunter2"), "{line}: {shown:?}");
    }
    for line in
        ["apply -auto-approve", "apply saved", "state rm terraform_data.key", "show -json saved"]
    {
        team.tf_as(&planner, "w", line).exits(1);
    }

    team.tf_as(&applier, "w", "apply saved").exits(0).says("1 changed");
    team.tf_as(&applier, "w", "state pull").exits(0).says("hunter2");
    team.tf_as(&applier, "w", "state rm terraform_data.key").exits(0);
    let audit = team.json("audit");
    let own: Vec<_> = items(&audit).iter().filter(|it| it["actor"] == "a-applier").collect();
    for part in ["approved", "locked it", "uploaded version", "unlocked it", "read_state"] {
        assert_has(&serde_json::to_string(&own).unwrap(), part);
    }

    team.json("team create theirs");
    let stranger = team.token("eve --role admin --team theirs");
    team.tf_as(&stranger, "w", "state pull").exits(1).says("the token is for team `theirs`");
}

#[test]
fn freeze_refuses_a_run_and_a_lock_but_not_the_holders_state() {
    let team = Team::start(TERRAFORM);
    team.init(Block::Cloud, "remote", ECHO);
    team.init(Block::Cloud, "local", &provisioned("gated", &team.gate(), ""));
    team.json("workspace set local --execution local");
    let apply = team.start_tf("local", "apply -auto-approve");
    team.wait_at_gate();
    team.json("freeze --reason holidays");
    team.open_gate();
    apply.finish().exits(0);
    assert_eq!(instances(&team.state_of("local")).len(), 1);

    team.tf("local", "destroy -auto-approve").exits(1).says("holidays");
    team.tf("remote", "apply -auto-approve").exits(1).says("holidays");
    team.tf_typing("remote", "apply", "yes").exits(1).says("holidays");
    assert!(team.state_of("remote").is_null());
}

#[test]
fn bound_workspace_takes_plans_and_no_changes() {
    let team = Team::with_config(TERRAFORM, "[[repositories]]\nname = 'infra'\nurl = '/nowhere'");
    team.init(Block::Cloud, "w", ECHO);
    team.tf("w", "apply -auto-approve").exits(0);
    team.json("workspace bind w --repository infra --dir w");
    team.tf("w", "plan -var=value=second").exits(0).says("1 to change");
    team.tf("w", "apply -auto-approve -var=value=second").exits(1).says("VCS");
    team.tf("w", "state rm terraform_data.echo").exits(1).says("is bound to `w`");
    assert_eq!(items(&team.json("state list --workspace w")).len(), 1);
}
