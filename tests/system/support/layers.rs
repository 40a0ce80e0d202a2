//! Roots that read each other's outputs.

/// A root whose outputs `zone` and `other` are its variables of those names.
pub(crate) const NETWORK: &str = r#"variable "zone" { default = "old" }
variable "other" { default = "old" }
output "zone" { value = var.zone }
output "other" { value = var.other }
"#;

/// A data source for the local state of the root in `../DIR`.
pub(crate) fn local_state(dir: &str) -> String {
    let config =
        format!("backend = \"local\"\nconfig = {{ path = \"../{dir}/terraform.tfstate\" }}");
    format!("data \"terraform_remote_state\" \"{dir}\" {{\n{config}\n}}\n")
}

/// A data source for a workspace's outputs, by the `cloud` protocol.
pub(crate) fn cloud_state(team: &str, name: &str) -> String {
    let config = format!(
        "hostname = \"localterraform.com\"\norganization = \"{team}\"\nworkspaces = {{ name = \"{name}\" }}"
    );
    format!(
        "data \"terraform_remote_state\" \"{name}\" {{\nbackend = \"remote\"\nconfig = {{\n{config}\n}}\n}}\n"
    )
}

/// A resource that is replaced with the output `zone` of `sources`, which the root passes on.
pub(crate) fn passing_on(sources: &[&str]) -> String {
    let zones: Vec<_> =
        sources.iter().map(|it| format!("data.terraform_remote_state.{it}.outputs.zone")).collect();
    format!(
        "locals {{ zone = join(\"+\", [{}]) }}\noutput \"zone\" {{ value = local.zone }}\n\
         resource \"terraform_data\" \"db\" {{ triggers_replace = local.zone }}\n",
        zones.join(", ")
    )
}

pub(crate) fn reading(dirs: &[&str]) -> String {
    dirs.iter().map(|dir| local_state(dir)).collect::<String>() + &passing_on(dirs)
}
