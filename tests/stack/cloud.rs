//! The `cloud` protocol and the module registry, on Lambda and S3.

use crate::fleet::*;
use crate::support::*;

/// Terraform 1.5 sends its uploads through the API, and later versions straight to S3.
#[test]
fn engines_run_remotely_and_locally() {
    let (fleet, url) = (Fleet::shared(), setting("TFLEET_URL"));
    fleet.write("main.tf", "output \"name\" { value = \"published\" }");
    fleet.json("module publish vpc/aws --version 1.0.0");
    for (engine, name) in [(OLD_TERRAFORM, "cloud-old"), (TERRAFORM, "cloud-new")] {
        let laptop = Sandbox::new(engine);
        laptop.configure_engines(&url, &setting("TFLEET_TOKEN"));
        let module = "module \"it\" {\n source = \"tfe.example.test/default/vpc/aws\"\n version = \"1.0.0\"\n}\n\
                      output \"name\" { value = module.it.name }\n";
        laptop.write(
            "main.tf",
            Block::Cloud.text("tfe.example.test", &format!("name = \"{name}\"")) + module + ECHO,
        );
        let tf = |line| {
            Running::start(laptop.engine(engine, "", line).stdin(laptop.typing("yes")))
                .finish()
                .exits(0)
        };
        tf("init");
        // The runners have only the newest version.
        fleet.json(&format!("workspace set {name} --engine-version latest"));
        tf("apply").says("1 added");
        assert_eq!(tf("output -raw name").stdout, "published");

        fleet.json(&format!("workspace set {name} --execution local"));
        tf("apply -auto-approve -var=value=local").says("1 changed");
        assert_eq!(fleet.json(&format!("output value --workspace {name}")), "local");
    }
}
