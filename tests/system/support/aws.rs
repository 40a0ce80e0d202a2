//! The real AWS provider, with nothing to call.

use super::{Engine, Sandbox, tool};

impl Sandbox {
    /// The provider starts through a script, so that the engine need not hash the real binary.
    pub(crate) fn with_aws_provider(engine: Engine, main: &str) -> Self {
        let sandbox = Self::with_root(engine, main);
        sandbox.take_providers_from(&tool("aws-provider/launchers"));
        sandbox
    }
}

pub(crate) fn aws_provider(settings: &str) -> String {
    format!(
        r#"provider "aws" {{
          {settings}
          access_key = "none"
          secret_key = "none"
          skip_credentials_validation = true
          skip_requesting_account_id = true
          skip_metadata_api_check = true
          https_proxy = "http://127.0.0.1:1"
          max_retries = 1
        }}
        "#
    )
}
