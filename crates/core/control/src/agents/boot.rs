//! The calls that a new machine makes with its launch token, before or while its agent starts.

use tfleet_api_types::{BlobUrl, Register, Registered};
use tfleet_decisions::RunnerExt;
use tfleet_ports::Unavailable;
use tfleet_types::{Digest, Problem, ProblemCode, Runner};

use crate::identity::tokens::{LaunchAccess, RunnerAccess};
use crate::storage::blob_keys;
use crate::{Agents, Result};

impl Agents {
    /// Refuses a launch token that comes from any machine but the one that was launched with it.
    pub(crate) async fn check_machine(&self, access: &LaunchAccess, proof: &str) -> Result<()> {
        if self.ports.attestors.is_empty() {
            return Ok(());
        }
        let runner = self.fleet().runner(&access.runner).await?.ok_or_else(spent)?;
        let Some(attestor) = self.ports.attestors.get(&runner.provider) else { return Ok(()) };
        let refusal = match (attestor.machine(proof), &runner.machine) {
            (Some(caller), Some(launched)) if caller == *launched => return Ok(()),
            // The machine will retry, and replaying the launch will give us its machine id.
            (Some(_), None) => {
                return Err(Unavailable("the launch is not confirmed yet".into()).into());
            }
            (Some(caller), Some(_)) => format!("the launch token is not for {caller}"),
            (None, _) => "the machine's identity document is missing, or wrongly signed".into(),
        };
        tracing::warn!(runner = %runner.at.id, refusal, "a launch token was refused");
        Err(Problem::new(ProblemCode::Unauthenticated, refusal).into())
    }

    /// Returns the URL of the agent binary whose hash the machine was launched with.
    pub async fn agent_program(&self, _: &LaunchAccess, digest: &Digest) -> Result<BlobUrl> {
        let key = blob_keys::agent_program(digest)?;
        if self.ports.blobs.size(&key).await?.is_none() {
            return Err(Problem::not_found(format!("there is no agent {digest}")).into());
        }
        Ok(self.ports.blobs.download_url(&key).await?)
    }

    /// Ends a runner whose machine could not start its agent, and records the cause for its job.
    pub async fn fail_boot(&self, access: &LaunchAccess, cause: &str) -> Result<()> {
        let LaunchAccess { runner: at, attempt } = access;
        let fail = |runner: &mut Runner| runner.fail_boot(*attempt, cause, self.now());
        if self.fleet().edit_runner(at, fail).await? != Some(true) {
            return Err(spent().into());
        }
        tracing::warn!(runner = %at.id, pool = %at.pool, cause, "did not boot");
        Ok(())
    }

    /// Exchanges a launch token for a runner token. Only the first nonce to register is accepted.
    pub async fn register(&self, access: LaunchAccess, request: &Register) -> Result<Registered> {
        if let Err(problem) = request.build.check() {
            self.fail_boot(&access, &problem.message).await?;
            return Err(problem.into());
        }
        let LaunchAccess { runner, attempt } = access;
        let nonce = request.nonce.digest();
        let accept = |runner: &mut Runner| runner.register(attempt, request, self.now());
        if self.fleet().edit_runner(&runner, accept).await? != Some(true) {
            return Err(spent().into());
        }
        self.fleet().record_launch_success(&runner.pool, true).await?;
        Ok(Registered { runner_token: self.vault().sign(&RunnerAccess { runner, nonce }).await? })
    }
}

fn spent() -> Problem {
    Problem::new(
        ProblemCode::Fenced,
        "the launch token was already used, or its runner is no longer needed",
    )
}
