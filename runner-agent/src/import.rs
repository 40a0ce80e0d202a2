//! The steps specific to a template import: two plans, and the bundles stored with the version.

use std::path::Path;

use tfleet_api_types::JobUploadKind;
use tfleet_client::Payload;
use tfleet_sources::{is_real_git_dir, pack_directory};
use tfleet_stages::Root;
use tfleet_template_stages::{PlanFindings, Template, pack_pins};
use tfleet_types::{Blueprint, Digest, LogKind, Problem, StageName, limits};

use crate::Result;
use crate::pipeline::{JobOutput, Pipeline, unless_stopped};

impl Pipeline<'_> {
    /// Uploads the files of a git source as they were fetched, so that no build needs
    /// the repository.
    pub(crate) async fn keep_files(&self) -> Result<Digest> {
        let bundle = self.work.scratch().join("files.tar.zst");
        pack_directory(&self.work.tree(), |path: &Path| !is_real_git_dir(path), &bundle)?;
        self.keep(Payload::File(bundle)).await
    }

    async fn keep(&self, bundle: Payload) -> Result<Digest> {
        unless_stopped(&self.shell, self.client.job_upload(JobUploadKind::Bundle, &bundle)).await
    }

    pub(crate) async fn import(
        &self,
        template: &Template<'_>,
        root: &mut Root,
        output: &mut JobOutput,
    ) -> Result<()> {
        let planned = self.stage(StageName::Plan, self.plan(root, output)).await?;
        let graph = self.graph_with_hooks(root, root.graph_of_plan(&planned));
        let graph = self.stage(StageName::Graph, graph).await?;
        let started = PlanFindings::of(&planned, graph.topology.clone().unwrap_or_default())?;
        output.take_in(graph);

        template.plan_as_stop(root)?;
        let plan = async {
            self.log.info("Planning the template again, for a stopped workspace");
            root.plan(&self.assignment.options, false).await
        };
        let planned = self.stage(StageName::Plan, plan).await?;
        let files = output.files.take();
        let record = async {
            let topology = root.graph_of_plan(&planned).await?.topology.unwrap_or_default();
            let blueprint =
                template.blueprint(root, started, PlanFindings::of(&planned, topology)?)?;
            self.record(Blueprint { files, ..blueprint }, root).await
        };
        output.artifacts.blueprint = Some(self.stage(StageName::Graph, record).await?);
        Ok(())
    }

    async fn record(&self, mut blueprint: Blueprint, root: &Root) -> Result<Digest> {
        tfleet_parameters::check_blueprint(&blueprint)?;
        blueprint.warnings.iter().for_each(|warning| self.log.write(LogKind::Warning, warning));
        let pins = self.work.scratch().join("pins.tar.zst");
        if pack_pins(root, &pins)? {
            blueprint.pins = Some(self.keep(Payload::File(pins)).await?);
        }
        let json =
            serde_json::to_vec(&blueprint).map_err(|error| Problem::failed(error.to_string()))?;
        limits::check("what the import found", json.len() as u64, limits::BLUEPRINT_BYTES)?;
        self.keep(Payload::Bytes(json.into())).await
    }
}
