//! Detects that a root with no state is really an existing root whose directory was moved.

use std::path::Path;

use tfleet_api_types::{RootHolder, RootQuery, RootView};
use tfleet_files::read_lossy;
use tfleet_hcl::{Module, TERRAFORM_SUFFIXES, TOFU_SUFFIXES, files_in};
use tfleet_terragrunt::has_unit_file;
use tfleet_types::{Problem, Result, RootId, limits};

/// A possible move: a workspace with resources, whose root is gone and resembles the new root.
pub struct Move {
    pub from: RootId,
    pub holder: RootHolder,
}

/// A root on this disk whose default workspace has no state.
pub struct NewRoot<'a> {
    pub id: &'a RootId,
    pub dir: &'a Path,
    /// The top directory of the root's repository.
    pub top: &'a Path,
    /// `None` for a Terragrunt unit whose module has not been assembled.
    pub module: Option<&'a Module>,
}

impl NewRoot<'_> {
    /// Returns the moves that could have produced this root, and the server's view of the root.
    pub async fn find_moves<F: Future<Output = Result<RootView>>>(
        &self,
        look_up: impl Fn(RootQuery) -> F,
    ) -> Result<(Vec<Move>, RootView)> {
        let view = look_up(RootQuery { root: self.id.clone(), with_neighbours: true }).await?;
        let mut moves = Vec::new();
        for from in &view.neighbours {
            if from.cli_workspace == self.id.cli_workspace && self.is_gone(from) {
                let query = RootQuery { root: from.clone(), with_neighbours: false };
                let holders = look_up(query).await?.holders.into_iter();
                let alike = holders.filter(|holder| self.looks_like(holder));
                moves.extend(alike.map(|holder| Move { from: from.clone(), holder }));
            }
        }
        Ok((moves, view))
    }

    fn is_gone(&self, other: &RootId) -> bool {
        let dir = match (other.local_path(), self.id.local_path()) {
            _ if other.repository == self.id.repository && !other.repository.is_empty() => {
                self.top.join(&other.dir)
            }
            // A path in another home directory may be on a colleague's disk, so it is not checked.
            (Some(theirs), Some(ours)) if theirs.split('/').take(3).eq(ours.split('/').take(3)) => {
                theirs.into()
            }
            _ => return false,
        };
        config_files(&dir).is_empty() && !has_unit_file(&dir)
    }

    /// Whether this root names any of the holder's resources. True if there is nothing to compare.
    fn looks_like(&self, RootHolder { addresses, .. }: &RootHolder) -> bool {
        let Some(module) = self.module.filter(|_| !addresses.is_empty()) else { return true };
        // Search the text too, since only a `moved` block may still name an old address.
        let names_one = |file: &std::path::PathBuf| {
            let text = read_lossy(file, limits::CONFIG_FILE_BYTES).unwrap_or_default();
            addresses.iter().any(|address| text.contains(address))
        };
        module.addresses().any(|address| addresses.contains(&address))
            || config_files(self.dir).iter().any(names_one)
    }

    /// Refuses the job if there are `moves`.
    pub fn check_not_moved(&self, moves: &[Move], view: &RootView) -> Result<()> {
        let Some(Move { from, holder }) = moves.first() else { return Ok(()) };
        let (root, old, new) = (self.id, &holder.workspace, &view.workspace);
        let all: Vec<_> =
            moves.iter().take(10).map(|it| format!("`{}`", it.holder.workspace)).collect();
        let message = format!(
            "`{root}` would start from an empty state, but it looks like `{from}`, which is gone; \
             workspace {} has those resources",
            all.join(" or ")
        );
        let by_name = format!("go on with --workspace {old}");
        let if_moved = match &view.repository {
            Some(repository) => {
                let bind = format!("have an admin run `{}`", root.bind_command(old, repository));
                if holder.is_bound { bind } else { format!("{by_name}, or {bind}") }
            }
            None => by_name,
        };
        let or_bind = if view.repository.is_some() { ", or bind that one" } else { "" };
        Err(Problem::conflict(message).hint(format!(
            "if it was moved, {if_moved}; if it is a new root, start afresh with --workspace \
             {new}{or_bind}"
        )))
    }
}

fn config_files(dir: &Path) -> Vec<std::path::PathBuf> {
    files_in(dir, &[TERRAFORM_SUFFIXES, TOFU_SUFFIXES].concat()).unwrap_or_default()
}
