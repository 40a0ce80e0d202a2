//! Remote plans and applies.

use super::team::*;
use crate::support::*;

on_all_engines_in_ci!(
    remote_runs_plan_confirm_apply_and_destroy,
    log_is_live_and_ctrl_c_cancels_the_job,
);
on_engines!(saved_plan_is_shown_and_applied_unless_it_is_stale: terraform = TERRAFORM, tofu = TOFU, old_tofu = OLD_TOFU);

fn remote_runs_plan_confirm_apply_and_destroy(engine: Engine) {
    let team = Team::start(engine);
    for (block, name) in BLOCKS.into_iter().zip(["a", "b"]) {
        let more = "resource \"terraform_data\" \"more\" {}\n\
                    output \"workspace\" { value = terraform.workspace }";
        team.init(block, name, &format!("{ECHO}{more}"));
        team.tf(name, "plan -detailed-exitcode")
            .exits(2)
            .says("terraform_data.echo will be created");
        team.tf_typing(name, "apply", "no").exits(1).says("Apply discarded");
        assert!(team.state_of(name).is_null());

        team.tf_typing(name, "apply -target=terraform_data.echo", "yes").exits(0).says("1 added");
        assert_eq!(team.tf(name, "state list").exits(0).stdout, "terraform_data.echo\n");

        // The `remote` backend refuses -var.
        team.write(&format!("{name}/a.auto.tfvars"), "value = \"from-a-file\"");
        let (flag, value) = if block == Block::Cloud {
            (" -var=value=${quoted}\"", "${quoted}\"")
        } else {
            ("", "from-a-file")
        };
        team.tf(name, &format!("apply -auto-approve{flag}")).exits(0).says("1 added, 1 changed");
        assert_eq!(team.tf(name, "output -raw value").exits(0).stdout, value);
        assert_eq!(team.tf(name, "output -raw workspace").exits(0).stdout, name);
        team.tf(name, &format!("plan -detailed-exitcode{flag}")).exits(0).says("No changes");

        team.tf(name, "destroy -auto-approve").exits(0).says("2 destroyed");
        assert_eq!(instances(&team.state_of(name)), []);
        for job in team.jobs(name) {
            assert_eq!(job["origin"], "cloud");
            assert_eq!(job["engine"]["kind"], engine.binary, "{job}");
            assert_ne!(job["awaiting_approval"], true, "{job}");
        }
    }
}

fn log_is_live_and_ctrl_c_cancels_the_job(engine: Engine) {
    let team = Team::start(engine);
    let gated = provisioned("gated", &format!("echo half$(echo way); {}", team.gate()), "");
    team.init(Block::Cloud, "w", &gated);
    let mut apply = team.start_tf("w", "apply -auto-approve");
    apply.wait_to_see("halfway");
    apply.press_ctrl_c();
    let job = team.ended(&team.jobs("w")[0]);
    assert_eq!(job["status"], "canceled", "{job}");
    apply.finish().says("successfully cancelled");
    assert_eq!(instances(&team.state_of("w")), [("terraform_data.gated".to_owned(), true)]);
}

fn saved_plan_is_shown_and_applied_unless_it_is_stale(engine: Engine) {
    let team = Team::start(engine);
    let secret =
        "resource \"terraform_data\" \"secret\" { triggers_replace = sensitive(\"hunter${2}\") }";
    team.init(Block::Cloud, "w", &format!("{ECHO}{secret}"));
    for file in ["first", "second"] {
        team.tf("w", &format!("plan -out={file} -var=value=planned-{file}")).exits(0);
    }
    let shown = team.tf("w", "show first").exits(0).says("\"planned-first\"").says("2 to add");
    assert!(!shown.all().contains("hunter2"), "{shown:?}");
    let json = team.tf("w", "show -json first").exits(0).json();
    assert_eq!(json["variables"]["value"]["value"], "planned-first");

    team.tf("w", "apply first").exits(0).says("2 added");
    team.tf("w", "apply first").exits(1);
    team.tf("w", "apply second").exits(1).says("stale");
    assert_eq!(team.tf("w", "output -raw value").exits(0).stdout, "planned-first");
}

#[test]
fn failed_run_shows_the_engines_error() {
    let team = Team::start(TERRAFORM);
    team.init(Block::Cloud, "w", "variable \"needed\" {}");
    team.tf("w", "plan").exits(1).says("needed");
    team.write("w/main.tf", provisioned("broken", "echo out of $(echo luck); false", ""));
    team.tf("w", "apply -auto-approve").exits(1).says("out of luck");
}

#[test]
fn run_has_the_stored_variables_and_the_files_above_its_working_directory() {
    let mut team = Team::start(TERRAFORM);
    team.write("modules/it/main.tf", "output \"name\" { value = \"shared\" }");
    let main = "module \"it\" { source = \"../modules/it\" }\nvariable \"list\" {}\n\
                variable \"value\" {}\noutput \"all\" { value = \"${module.it.name} ${var.list[1]} ${var.value}\" }";
    team.init(Block::Cloud, "w", main);
    team.write("w/terraform.tfvars", "value = \"from-a-file\"");
    team.json("workspace set w --working-directory w");
    team.json("var set list [1,2] --hcl --workspace w");
    team.json("var set value stored --workspace w");
    team.tf("w", "apply -auto-approve").exits(0);
    assert_eq!(team.tf("w", "output -raw all").exits(0).stdout, "shared 2 stored");
    team.sandbox.set("TF_VAR_value", "given");
    team.run("plan w --detailed-exitcode").exits(0);
}

#[test]
fn remote_plan_generates_configuration() {
    let team = Team::start(TERRAFORM);
    let main = "terraform {\n required_providers {\n random = { source = \"hashicorp/random\" }\n}\n}\n\
                import {\n to = random_integer.it\n id = \"5,1,9\"\n}";
    team.init(Block::Cloud, "w", main);
    team.tf("w", "plan -generate-config-out=new.tf").exits(0).says("1 to import");
    assert_has(&team.read("w/new.tf"), "resource \"random_integer\" \"it\"");
}
