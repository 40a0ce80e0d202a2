//! Jobs whose root has a `cloud` block, or whose engine reads from the fleet.

use tfleet_api_types::CloudBlockReport;
use tfleet_stages::Parsed;
use tfleet_types::{
    CloudBlock, HCP_HOST, Inputs, Problem, ProblemCode, Secret, Source, canonical_host, host_of,
};

use super::{Pipeline, unless_stopped};
use crate::Result;
use crate::cloud_proxy::CloudProxy;

impl Pipeline<'_> {
    pub(super) fn cloud_hosts(&self) -> Vec<String> {
        self.assignment.cloud.hosts.iter().cloned().chain([host_of(self.client.url())]).collect()
    }

    /// The variables that HCP Terraform gives every run.
    pub(crate) fn cloud_variables(&self) -> [(String, Secret); 3] {
        let (team, workspace) = (&self.assignment.team, &self.assignment.workspace);
        [
            ("TFC_WORKSPACE_NAME", workspace.to_string()),
            ("TFC_WORKSPACE_SLUG", format!("{team}/{workspace}")),
            ("TFC_RUN_ID", self.assignment.job.as_str().replacen("job", "run", 1)),
        ]
        .map(|(name, value)| (name.into(), value.into()))
    }

    /// Makes sure that the job is in the workspace that the root's block names. If the server moves
    /// the job there, this runner's part in it ends with an error.
    pub(super) async fn follow_cloud_block(
        &self,
        parsed: &Parsed,
        inputs: &Inputs,
        in_base: Option<CloudBlock>,
    ) -> Result<()> {
        let assignment = self.assignment;
        if assignment.cloud.is_remote_run || matches!(assignment.source, Source::Plan { .. }) {
            return Ok(());
        }
        let block = parsed.module().cloud_block(inputs)?;
        block.iter().try_for_each(|block| self.check_is_for_this_fleet(block, parsed))?;
        let may_be_misplaced = block.is_some()
            || assignment.uses_default_workspace && self.journal.progress().has_no_state;
        if !may_be_misplaced || !matches!(assignment.source, Source::Git(_)) {
            return Ok(());
        }
        let report = CloudBlockReport { is_in_base: block.is_some() && block == in_base, block };
        let has_moved = async {
            // The server needs the commit and the root's addresses.
            self.journal.commit(&self.client).await?;
            self.client.report_cloud_block(&report).await
        };
        match unless_stopped(&self.shell, has_moved).await? {
            true => {
                Err(Problem::new(ProblemCode::Fenced, "the job has moved to another workspace"))
            }
            false => Ok(()),
        }
    }

    /// A root that still runs on another service has its state there, and none here.
    fn check_is_for_this_fleet(&self, block: &CloudBlock, parsed: &Parsed) -> Result<()> {
        let variable = |name| Some(parsed.shell.var(name)?.to_str()?.to_owned());
        let host = block.hostname.clone().or_else(|| variable("TF_CLOUD_HOSTNAME"));
        let host = canonical_host(host.as_deref().unwrap_or(HCP_HOST));
        if !self.cloud_hosts().contains(&host) {
            let message = format!("the root keeps its state on {host}, which is not this fleet");
            if self.assignment.is_one_shot {
                return Err(Problem::invalid(message)
                    .hint("run `tfleet login URL` for the server that has it"));
            }
            return Err(Problem::invalid(message).hint(format!(
                "once `tfleet migrate hcp` has copied it, add `cloud.replaces = [{host:?}]` to the \
                 server's config; if that host is this server, set `public_url` there"
            )));
        }
        let (team, organization) = (&self.assignment.team, block.organization.clone());
        match organization.or_else(|| variable("TF_CLOUD_ORGANIZATION")) {
            Some(name) if !name.eq_ignore_ascii_case(team.as_str()) => {
                let message = format!(
                    "the root is in the organization {name:?}, but the job is of team `{team}`"
                );
                Err(Problem::invalid(message).hint("in tfleet, an organization is a team"))
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn start_cloud_proxy(&self, parsed: &mut Parsed) -> Result<()> {
        let module = parsed.module();
        if !(self.assignment.cloud.is_in_use
            || module.has_cloud_block()
            || module.reads_cloud_outputs)
        {
            return Ok(());
        }
        let mut hosts = self.cloud_hosts();
        // The user's own engine reached the fleet by this name.
        hosts.extend(
            module
                .cloud_block(&Inputs::default())?
                .and_then(|block| block.hostname)
                .map(|it| canonical_host(&it)),
        );
        hosts.sort();
        hosts.dedup();
        let proxy = CloudProxy::start(&self.client, &self.log).await?;
        parsed.redirect_hosts(&hosts, &proxy.url)?;
        self.cloud_proxy.get_or_init(|| proxy);
        Ok(())
    }
}
