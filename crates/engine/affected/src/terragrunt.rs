//! Lets the Terragrunt parser read units from a [`Tree`].

use tfleet_terragrunt::UNIT_FILES;
use tfleet_terragrunt::references::Files;
pub(crate) use tfleet_terragrunt::references::References as Unit;

use crate::tree::{Tree, join, name, starting_with};

pub(crate) fn is_unit_file(file: &str) -> bool {
    UNIT_FILES.contains(&name(file))
}

impl Files for Tree {
    fn repository(&self) -> &str {
        ""
    }

    fn has(&self, path: &str) -> bool {
        self.files.contains(path) || starting_with(&self.files, &join(path, "")).next().is_some()
    }

    fn text(&self, file: &str) -> Option<String> {
        self.read(file)
    }

    fn follow(&self, from: &str, way: &str, links: &mut Vec<String>) -> Option<String> {
        self.resolve(from, way, links)
    }
}
