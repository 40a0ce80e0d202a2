//! The graph stage.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use tfleet_files::{Context, read_json, read_lossy};
use tfleet_releases::Capability;
use tfleet_topology as topology;
use tfleet_topology::dot::Dependencies;
use tfleet_types::{Edge, LogKind, Output, Resource, Result, Topology, limits};
use tokio::process::Command;

use crate::show::without_secrets;
use crate::{Planned, Root, show, state_file};

pub struct Graph {
    pub resources: Vec<Resource>,
    pub edges: Vec<Edge>,
    pub outputs: BTreeMap<String, Output>,
    /// Set for a template, or any other root with Coder resources. It holds no secrets.
    pub topology: Option<Topology>,
}

impl Root {
    /// The graph of the resources that will exist once `planned` is applied.
    pub async fn graph_of_plan(&self, planned: &Planned) -> Result<Graph> {
        let (resources, dependencies) = (planned.resources.clone(), self.dependencies().await?);
        Ok(Graph {
            edges: dependencies.edges_between(&resources),
            topology: self
                .has_topology(&resources)
                .then(|| self.topology(&planned.json, &dependencies))
                .transpose()?,
            resources,
            outputs: planned.outputs.clone(),
        })
    }

    /// The graph of the resources in the current state.
    pub async fn graph_of_state(&self) -> Result<Graph> {
        let file = self.state_file().filter(|_| self.speed_ups.are_on);
        if let Some((resources, outputs)) = file.and_then(|file| state_file::read(&file))
            && !self.has_topology(&resources)
        {
            let edges = self.dependencies().await?.edges_between(&resources);
            return Ok(Graph {
                resources,
                edges,
                outputs: without_secrets(outputs),
                topology: None,
            });
        }
        let show = self.capture_by_proxy(
            self.command_with(Capability::EarlyVariables, &["show", "-json"]),
            "state.json",
        );
        let (shown, dependencies) = tokio::join!(show, self.dependencies());
        let (shown, dependencies) = (shown?, dependencies?);
        let values = read_json::<show::State>(&shown)?.values;
        let (resources, mut topology) = (values.resources(), None);
        if self.has_topology(&resources) {
            self.hide_secrets_of_state().await?;
            topology = Some(self.topology(&shown, &dependencies)?);
        }
        let edges = dependencies.edges_between(&resources);
        Ok(Graph { resources, edges, outputs: without_secrets(values.outputs), topology })
    }

    fn has_topology(&self, resources: &[Resource]) -> bool {
        self.is_template || resources.iter().any(|resource| resource.kind.starts_with("coder_"))
    }

    fn topology(&self, shown: &Path, dependencies: &Dependencies) -> Result<Topology> {
        let shown = read_lossy(shown, limits::STATE_BYTES)?;
        let mut topology = topology::convert_with(&shown, dependencies)?;
        topology::redact(&mut topology.resources, &self.log)?;
        topology::check_choices(&topology, &self.log)?;
        topology.warnings.iter().for_each(|warning| self.log.write(LogKind::Warning, warning));
        Ok(topology)
    }

    pub(crate) fn graph_command(&self) -> Command {
        let mut command = self.command_with(Capability::EarlyVariables, &["graph"]);
        command.args(self.engine.has(Capability::GraphType).then_some("-type=plan"));
        command
    }

    async fn dependencies(&self) -> Result<Dependencies> {
        if let Some(made_ahead) = self.speed_ups.graph.lock().take() {
            return Ok(made_ahead);
        }
        read_dot(&self.capture_by_proxy(self.graph_command(), "graph.dot").await?)
    }
}

pub(crate) fn read_dot(path: &Path) -> Result<Dependencies> {
    Dependencies::read(BufReader::new(File::open(path).doing("read", path)?)).doing("read", path)
}
