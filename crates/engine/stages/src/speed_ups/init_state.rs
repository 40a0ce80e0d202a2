//! Whether init can do without the state. If it has one, Terraform 1.15 hashes each provider again.

use std::path::Path;

use serde::Deserialize;
use tfleet_files::read_json;

use crate::Root;

const BUILT_IN: &str = "terraform.io/builtin/terraform";

#[derive(Deserialize)]
struct State {
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    /// As in `provider["registry.terraform.io/hashicorp/aws"].west`.
    provider: String,
}

impl Root {
    /// False for a state that cannot be read, such as an encrypted one.
    pub(crate) fn names_every_provider_of(&self, state: &Path) -> bool {
        let named = self.module.named_providers(self.engine.version.kind).chain([BUILT_IN.into()]);
        let named = Vec::from_iter(named.map(|address| format!("provider[\"{address}\"]")));
        let is_named = |it: &Resource| named.iter().any(|name| it.provider.contains(name));
        read_json::<State>(state).is_ok_and(|state| state.resources.iter().all(is_named))
    }
}
