//! Turning the workspaces' repository links into bindings.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_api_types::{BindRequest, RootQuery};
use tfleet_types::{Result, RootId, repository_identity};

use crate::{Migration, SourceWorkspace};

fn branch(workspace: &SourceWorkspace) -> &str {
    workspace
        .resource
        .attributes
        .vcs_repo
        .as_ref()
        .and_then(|it| it.branch.as_deref())
        .unwrap_or_default()
}

impl Migration<'_> {
    /// The binding of each workspace that gets one, by the workspace's id at the source.
    pub(crate) async fn links(&self) -> Result<BTreeMap<String, BindRequest>> {
        let mut by_repository = BTreeMap::<_, Vec<_>>::new();
        for workspace in &self.all {
            let url = workspace
                .resource
                .attributes
                .vcs_repo
                .as_ref()
                .and_then(|it| it.repository_http_url.as_ref());
            url.into_iter().for_each(|url| {
                by_repository.entry(repository_identity(url)).or_default().push(workspace)
            });
        }
        let mut links = BTreeMap::new();
        for (identity, workspaces) in by_repository {
            let root = RootId { repository: identity.clone(), ..RootId::default() };
            let Some(repository) = self
                .client
                .look_up_root(RootQuery { root, with_neighbours: false })
                .await?
                .repository
            else {
                self.note(format!("{identity} is not in the server's config; add it and run this again, to bind its workspaces"));
                continue;
            };
            // A binding names no branch, so a merge into any of them would reach every workspace.
            if workspaces.iter().map(|it| branch(it)).collect::<BTreeSet<_>>().len() > 1 {
                self.note(format!("the workspaces of {identity} follow different branches, so none was bound; see `tfleet workspace bind`"));
                continue;
            }
            let mut in_dir = BTreeMap::<_, Vec<_>>::new();
            for workspace in workspaces {
                if let (Ok(dir), Ok(name)) = (workspace.dir(), workspace.own_name()) {
                    in_dir.entry(dir.to_string()).or_default().push((
                        &workspace.resource.id,
                        dir,
                        name,
                    ));
                }
            }
            for sharing in in_dir.values() {
                links.extend(sharing.iter().map(|(id, dir, name)| {
                    let cli_workspace = (sharing.len() > 1).then(|| name.into());
                    let (repository, dir, backend_files, backend_settings) =
                        (repository.clone(), dir.clone(), Vec::new(), BTreeMap::new());
                    (
                        (*id).clone(),
                        BindRequest {
                            repository,
                            dir,
                            cli_workspace,
                            backend_files,
                            backend_settings,
                        },
                    )
                }));
            }
        }
        Ok(links)
    }
}
