//! A root's `cloud` block or `remote` backend, which names the root's workspace.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{CliWorkspace, Problem, Tags, Workspace, WorkspaceName};

/// The host of a `cloud` block that names none.
pub const HCP_HOST: &str = "app.terraform.io";
/// In a module's source or a backend's settings, this host stands for the fleet that runs the job.
pub const OWN_HOST: &str = "localterraform.com";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CloudBlock {
    pub hostname: Option<String>,
    pub organization: Option<String>,
    /// A block selects its workspaces by one of `name`, `prefix` and `tags`.
    pub name: Option<String>,
    pub prefix: Option<String>,
    pub tags: Tags,
}

impl CloudBlock {
    /// Returns `None` if the block selects several workspaces, and `selected` chooses none.
    pub fn workspace(&self, selected: &CliWorkspace) -> Result<Option<WorkspaceName>, Problem> {
        let prefix = self.prefix.as_deref().unwrap_or_default();
        let chosen = || (!selected.is_default()).then(|| format!("{prefix}{selected}"));
        let name = self.name.clone().or_else(chosen).map(WorkspaceName::try_from);
        name.transpose().map_err(|error| Problem::invalid(format!("in the `cloud` block, {error}")))
    }

    pub fn selects(&self, workspace: &Workspace) -> bool {
        let name = workspace.name.as_str();
        self.name.as_ref().is_none_or(|own| own == name)
            && self.prefix.as_ref().is_none_or(|prefix| name.starts_with(prefix))
            && workspace.settings.has_tags(&self.tags)
    }

    pub fn no_workspace_selected() -> Problem {
        Problem::invalid("the root's `cloud` block selects several workspaces, and none is chosen")
            .hint(
                "choose one with `terraform workspace select` or --cli-workspace; for pull \
                 requests, list them under `workspaces` in .tfleet.yaml",
            )
    }
}

/// A host as the engines compare it: in lower case, and without the default port.
pub fn canonical_host(host: &str) -> String {
    host.trim_end_matches(":443").to_ascii_lowercase()
}

/// The host of a URL, with its port.
pub fn host_of(url: &str) -> String {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    canonical_host(rest.split('/').next().unwrap_or(rest))
}

/// The services of the server at `base`, as the engines discover them.
pub fn cloud_services(base: &str) -> Tags {
    let tfe = ["tfe.v2", "tfe.v2.1", "tfe.v2.2", "state.v2"].map(|name| (name, "api/v2/"));
    let all = tfe.into_iter().chain([("modules.v1", "api/registry/v1/modules/")]);
    all.map(|(name, path)| (name.to_owned(), format!("{base}/{path}"))).collect()
}

/// The part of an engine's CLI configuration that sends the calls for `host` to the server at
/// `base`. It replaces discovery, and so needs no TLS.
pub fn cli_config_for(host: &str, base: &str, token: &str) -> String {
    let quote = |text: &str| serde_json::Value::from(text).to_string();
    let service =
        |(name, url): (&String, &String)| format!("    {} = {}\n", quote(name), quote(url));
    let services: String = cloud_services(base).iter().map(service).collect();
    let (host, token) = (quote(host), quote(token));
    format!(
        "host {host} {{\n  services = {{\n{services}  }}\n}}\n\n\
         credentials {host} {{\n  token = {token}\n}}\n\n"
    )
}
