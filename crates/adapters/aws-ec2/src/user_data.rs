//! The script that turns a stock Amazon Linux 2023 instance into a runner.

use std::fmt::Write;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tfleet_api_types::LaunchData;
use tfleet_types::LaunchError;

use crate::settings::PoolSettings;

const SCRIPT: &str = include_str!("boot.sh");
const USER_DATA_BYTES: usize = 16 * 1024;

/// The variables of `boot.sh`. None is random or depends on the time, so a replayed launch request
/// is identical.
pub(crate) fn variables(
    pool: &PoolSettings,
    data: &LaunchData,
    max_life: Duration,
) -> [(&'static str, String); 8] {
    // Normalize the encoding and line endings, so that a shell can run the script.
    let setup = pool.setup_script.as_deref().unwrap_or_default();
    let setup = tfleet_types::decode_lossy(setup.as_bytes()).replace("\r\n", "\n");
    [
        ("api_url", data.api_url.trim_end_matches('/').to_owned()),
        ("launch_token", data.launch_token.expose().to_owned()),
        ("launch_data", serde_json::json!(data).to_string()),
        ("agent_sha256", pool.agent_sha256.to_string()),
        ("max_life", max_life.as_secs().to_string()),
        ("setup_script", STANDARD.encode(setup)),
        ("home", "/opt/tfleet".into()),
        ("metadata_url", "http://169.254.169.254".into()),
    ]
}

pub(crate) fn script(variables: &[(&str, String)]) -> Result<String, LaunchError> {
    let mut script = "#!/bin/bash\n".to_owned();
    for (name, value) in variables {
        let _ = writeln!(script, "{name}='{}'", value.replace('\'', r"'\''"));
    }
    script.push('\n');
    // Comments would take room from the set-up script.
    script.extend(SCRIPT.split_inclusive('\n').filter(|line| !line.trim_start().starts_with('#')));
    match script.len() {
        ..=USER_DATA_BYTES => Ok(script),
        size => Err(LaunchError::Invalid(format!(
            "its user data is {size} bytes, and EC2 takes {USER_DATA_BYTES}; shorten `setup_script`"
        ))),
    }
}

#[cfg(test)]
mod tests;
