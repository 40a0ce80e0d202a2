//! The AWS roles of a job's role binding. Keys in the environment would expire an hour into an apply, so
//! the engine gets the address of an endpoint or of a token, and fetches new keys as the old ones expire.

use super::Environment;
use super::credential_cache::CredentialCache;
use super::endpoint::{Endpoint, TOKEN_VARIABLE, URL_VARIABLE};
use crate::Result;
use std::fmt::Write;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tfleet_client::Client;
use tfleet_client::nonce;
use tfleet_files::Context;
use tfleet_log::Log;
use tfleet_types::Access;
use tfleet_types::Grant;
use tfleet_types::Problem;
use tfleet_types::Region;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// How long to retry the control plane. An SDK is waiting meanwhile, and will ask again.
const PATIENCE: Duration = Duration::from_secs(20);
/// The SDKs would prefer these variables to the job's roles.
pub(super) const OVERRIDING_VARIABLES: [&str; 9] = [
    "AWS_ROLE_ARN",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_PROFILE",
    "AWS_DEFAULT_PROFILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
];

/// Serves credentials for a job's roles until it is dropped.
pub(crate) struct RoleServer {
    access: Access,
    endpoint: Arc<Endpoint>,
    url: String,
    _serving: JoinSet<std::io::Result<()>>,
}

impl RoleServer {
    pub(crate) async fn start(access: Access, client: &Client, log: &Log) -> Result<Self> {
        let failed = |error| Problem::failed(format!("could not serve credentials: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(failed)?;
        let url = format!("http://{}/", listener.local_addr().map_err(failed)?);

        let named = access.profiles.keys().cloned().map(Some);
        let profiles = access.default.iter().map(|_| None).chain(named);
        let credential_cache =
            CredentialCache::new(client.retrying_for(PATIENCE), log.clone(), profiles);
        let endpoint = Arc::new(Endpoint { credential_cache, token: nonce(), log: log.clone() });
        log.hide(&endpoint.token);
        let mut serving = JoinSet::new();
        serving.spawn(axum::serve(listener, Arc::clone(&endpoint).routes()).into_future());
        Ok(Self { access, endpoint, url, _serving: serving })
    }

    /// Sets `environment` so that SDKs use this server. `agent` is this program's command line.
    pub(crate) fn direct(
        &self,
        environment: &mut Environment,
        web_identity: Option<&str>,
        scratch: &Path,
        agent: &[String],
    ) -> Result<()> {
        if self.access.is_empty() {
            return Ok(());
        }
        let config = scratch.join("aws-config");

        std::fs::write(&config, config_file(&self.access, agent, web_identity))
            .doing("write", &config)?;
        environment.retain(|name, _| !OVERRIDING_VARIABLES.iter().any(|rival| name == rival));

        let (url, token) = (self.url.as_str(), self.endpoint.token.expose());
        let mut ours = vec![
            (URL_VARIABLE, url),
            (TOKEN_VARIABLE, token),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
            ("AWS_SDK_LOAD_CONFIG", "1"),
        ];
        if self.access.default.is_some() && web_identity.is_none() {
            ours.push(("AWS_CONTAINER_CREDENTIALS_FULL_URI", url));
            ours.push(("AWS_CONTAINER_AUTHORIZATION_TOKEN", token));
        }
        ours.extend(common_region(&self.access).map(|region| ("AWS_REGION", region.as_str())));
        environment.extend(ours.into_iter().map(|(name, value)| (name.into(), value.into())));
        environment.insert("AWS_CONFIG_FILE".into(), config.into());
        Ok(())
    }

    /// Logs the job's roles, and fails early if the default role cannot be assumed.
    pub(crate) async fn check(&self) -> Result<()> {
        let log = &self.endpoint.log;
        if self.access.is_empty() {
            log.info("Credentials: none, since no role binding gives this job a role");
        }
        if let Some(grant) = &self.access.default {
            log.info(&format!("Credentials: {}", grant.role));
        }
        for (profile, grant) in &self.access.profiles {
            log.info(&format!("Credentials for profile {profile}: {}", grant.role));
        }
        if self.access.by_web_identity {
            return Ok(());
        }
        self.endpoint.credential_cache.current(&None).await.transpose().map(drop)
    }
}

/// The region that all roles share, if any. `AWS_REGION` would override each profile's own region,
/// but the S3 backend reads nothing else.
fn common_region(access: &Access) -> Option<&Region> {
    let mut regions =
        access.default.iter().chain(access.profiles.values()).map(|g| g.region.as_ref());
    let first = regions.next()??;
    regions.all(|region| region == Some(first)).then_some(first)
}

/// `web_identity` is the lines of a profile that name the job's token.
fn config_file(access: &Access, agent: &[String], web_identity: Option<&str>) -> String {
    let settings = |grant: &Grant| {
        let role = web_identity.map(|source| format!("role_arn = {}\n{source}", grant.role));
        role.into_iter()
            .chain(grant.region.iter().map(|region| format!("region = {region}\n")))
            .collect::<String>()
    };
    let mut file =
        format!("[default]\n{}", access.default.as_ref().map(settings).unwrap_or_default());
    for (profile, grant) in &access.profiles {
        let words = agent.iter().map(String::as_str).chain(["credentials", profile.as_str()]);
        // Quoting fails only on a NUL, which no path contains.
        let command = shlex::try_join(words).unwrap_or_default();
        let process = if web_identity.is_some() {
            String::new()
        } else {
            format!("credential_process = {command}\n")
        };
        let _ = write!(file, "[profile {profile}]\n{process}{}", settings(grant));
    }
    file
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn access(dns_region: &str) -> Access {
        let grant = |region| json!({"role": "arn:aws:iam::111122223333:role/r", "region": region});
        let access = json!({"default": grant("eu-west-1"), "profiles": {"dns": grant(dns_region)}});
        serde_json::from_value(access).unwrap()
    }

    #[test]
    fn each_profile_keeps_its_own_region() {
        let file =
            config_file(&access("us-east-1"), &["/my tools/tfleet".into(), "agent".into()], None);
        let expected = "[default]\nregion = eu-west-1\n[profile dns]\n\
            credential_process = '/my tools/tfleet' agent credentials dns\nregion = us-east-1\n";
        assert_eq!(file, expected);
        assert_eq!(common_region(&access("us-east-1")), None);
        assert_eq!(common_region(&access("eu-west-1")).unwrap().as_str(), "eu-west-1");
    }

    #[tokio::test]
    async fn endpoint_needs_the_jobs_token_and_displaces_other_credentials() {
        let (access, scratch) = (access("eu-west-1"), tempfile::tempdir().unwrap());
        let client = Client::new("http://127.0.0.1:1", "job".into()).unwrap();
        let server = RoleServer::start(access, &client, &Log::new(|_, _, _| {})).await.unwrap();
        let mut environment = Environment::from([("AWS_ACCESS_KEY_ID".into(), "other".into())]);
        server.direct(&mut environment, None, scratch.path(), &[]).unwrap();
        let variable = |name: &str| environment.get(std::ffi::OsStr::new(name))?.to_str();
        assert_eq!(variable("AWS_ACCESS_KEY_ID"), None);

        let url = variable("AWS_CONTAINER_CREDENTIALS_FULL_URI").unwrap();
        let token = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN").unwrap();
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        for (path, token, status) in [("", "guess", 401), ("dns", "", 401), ("other", token, 404)] {
            let answer = http.get(format!("{url}{path}")).header("authorization", token).send();
            assert_eq!(answer.await.unwrap().status(), status, "{path}");
        }
    }
}
