//! The workspace that a local root's `cloud` block names.

use tfleet_api_types::RootHolder;
use tfleet_api_types::RootQuery;
use tfleet_api_types::SettingsRequest;
use tfleet_client::Client;
use tfleet_hcl::Module;
use tfleet_types::RootId;
use tfleet_types::{
    BackendInput, CliWorkspace, CloudBlock, Inputs, OWN_HOST, Problem, WorkspaceName,
    canonical_host, host_of,
};

use crate::connection::setting;

/// Reads the block, and adds to `inputs` what the runner cannot know: the user's `TF_CLOUD_`
/// variables, and that the block's host is the one by which the user reaches the server.
pub(crate) fn read(
    module: Option<&Module>,
    inputs: &mut Inputs,
    client: &Client,
) -> Result<Option<CloudBlock>, Problem> {
    let Some(block) = module.map(|it| it.cloud_block(inputs)).transpose()?.flatten() else {
        return Ok(None);
    };
    let is_server = |host: &String| canonical_host(host) == host_of(client.url());
    let host = block.hostname.clone().or_else(|| setting("TF_CLOUD_HOSTNAME"));
    let host = host.map(|host| if is_server(&host) { OWN_HOST.to_owned() } else { host });
    let organization = block.organization.clone().or_else(|| setting("TF_CLOUD_ORGANIZATION"));
    for (name, value) in [("hostname", host), ("organization", organization)] {
        inputs.backend_config.extend(
            value.map(|value| BackendInput::Text { name: name.into(), value: value.into() }),
        );
    }
    Ok(Some(block))
}

/// With a `name`, the engine selects that name as its CLI workspace, which must not make the root
/// another one than a pull request sees.
pub(crate) fn workspace(
    block: &CloudBlock,
    selected: &mut CliWorkspace,
) -> Result<WorkspaceName, Problem> {
    if block.name.is_some() {
        *selected = CliWorkspace::default();
    }
    block.workspace(selected)?.ok_or_else(CloudBlock::no_workspace_selected)
}

/// Creates the workspace as `terraform init` would, unless the root's resources are in another one.
/// With `is_explicit`, the user has asked for a second workspace.
pub(crate) async fn create(
    name: &WorkspaceName,
    block: CloudBlock,
    (root, is_explicit): (&RootId, bool),
    client: &Client,
) -> Result<(), Problem> {
    let holders = client
        .look_up_root(RootQuery { root: root.clone(), with_neighbours: false })
        .await?
        .holders;
    if let Some(RootHolder { workspace: old, .. }) = holders.first().filter(|_| !is_explicit) {
        let message = format!(
            "the `cloud` block names workspace `{name}`, which is empty, but `{old}` has the root's resources"
        );
        return Err(Problem::conflict(message).hint(format!(
            "name `{old}` in the block, have an admin run `tfleet workspace rename {old} {name}`, or \
             start afresh with --workspace {name}"
        )));
    }
    let request = SettingsRequest {
        create: true,
        cloud: Some(true),
        add_tags: block.tags,
        ..SettingsRequest::default()
    };
    client.change_settings(name, &request).await.map(drop)
}
