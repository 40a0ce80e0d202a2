//! A job's identity tokens, in files whose paths are the same on every runner: a saved plan keeps a path,
//! but not what is in the file.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tfleet_api_types::{Assignment, IdentityRequest, IdentityToken};
use tfleet_client::Client;
use tfleet_files::Context;
use tfleet_log::Log;
use tfleet_types::{JobId, LogKind, Problem, ProblemCode, Result, Secret};
use tokio::task::JoinSet;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Identity {
    job: JobId,
    pub(super) will_apply: bool,
    client: Client,
    pub(super) log: Log,
    dir: PathBuf,
    /// The files that are being renewed.
    renewed: BTreeSet<PathBuf>,
    is_in_use: bool,
    pub(super) tasks: JoinSet<()>,
}

/// Replaces the file in one step, since an SDK may read it at any time.
fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let dir = path.parent().unwrap_or(path);
    std::fs::create_dir_all(dir).doing("make", dir)?;
    let mut file = tempfile::NamedTempFile::new_in(dir).doing("write in", dir)?;
    file.write_all(content).doing("write", path)?;
    file.persist(path).map(drop).doing("write", path)
}

/// Calls `renew` halfway through each life that it returns, and sooner after a failure.
pub(super) async fn keep_renewing<F: Future<Output = Result<Duration>>>(
    mut life: Duration,
    log: Log,
    renew: impl Fn() -> F,
) {
    let mut has_warned = false;
    loop {
        tokio::time::sleep(RETRY_PAUSE.max(life / 2)).await;
        match renew().await {
            Ok(new) => (life, has_warned) = (new, false),
            Err(Problem { code: ProblemCode::Fenced, .. }) => return,
            Err(problem) => {
                life /= 2;
                if !std::mem::replace(&mut has_warned, true) {
                    log.write(
                        LogKind::Warning,
                        &format!("Could not renew a token, and will retry: {problem}"),
                    );
                }
            }
        }
    }
}

impl Identity {
    pub(super) fn new(assignment: &Assignment, client: Client, log: Log, dir: PathBuf) -> Self {
        let (job, will_apply) = (assignment.job.clone(), assignment.kind.is_change());
        Self {
            job,
            will_apply,
            client,
            log,
            dir,
            renewed: BTreeSet::new(),
            is_in_use: false,
            tasks: JoinSet::new(),
        }
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.is_in_use
    }

    pub(super) async fn token(
        &mut self,
        audience: &str,
        lasts_the_job: bool,
    ) -> Result<IdentityToken> {
        let issued = self
            .client
            .identity_token(&IdentityRequest { audience: audience.into(), lasts_the_job })
            .await?;
        self.log.hide(&issued.token);
        self.is_in_use = true;
        Ok(issued)
    }

    /// Returns the file's path.
    pub(super) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<String> {
        let path = self.dir.join(name);
        replace(&path, content.as_ref()).map(|()| path.display().to_string())
    }

    /// A token for something that reads it only once, and the path of its file.
    pub(super) async fn lasting_token(
        &mut self,
        name: &str,
        audience: &str,
    ) -> Result<(Secret, String)> {
        let token = self.token(audience, true).await?.token;
        self.write(name, token.expose()).map(|path| (token, path))
    }

    /// The path of a file that always has a valid token.
    pub(super) async fn renewed_token(&mut self, name: &str, audience: &str) -> Result<String> {
        let path = self.dir.join(name);
        if self.renewed.insert(path.clone()) {
            let first = self.token(audience, false).await?;
            self.write(name, first.token.expose())?;
            let request = IdentityRequest { audience: audience.into(), lasts_the_job: false };
            let (client, log, path) = (self.client.clone(), self.log.clone(), path.clone());
            self.tasks.spawn(async move {
                let renew = || async {
                    let IdentityToken { token, life_ms } = client.identity_token(&request).await?;
                    log.hide(&token);
                    replace(&path, token.expose().as_bytes())
                        .map(|()| Duration::from_millis(life_ms))
                };
                keep_renewing(Duration::from_millis(first.life_ms), log.clone(), renew).await;
            });
        }
        Ok(path.display().to_string())
    }

    pub(super) fn aws_session_name(&self) -> String {
        format!("tfleet-{}", self.job)
    }

    /// The lines of an AWS profile that make it assume its role with a token.
    pub(super) async fn aws_source(&mut self, name: &str, audience: &str) -> Result<String> {
        let path = self.renewed_token(&format!("{name}.jwt"), audience).await?;
        Ok(format!(
            "web_identity_token_file = {path}\nrole_session_name = {}\n",
            self.aws_session_name()
        ))
    }
}
