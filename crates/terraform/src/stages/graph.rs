//! The graph stage.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;

use tfleet_model::{Edge, Output, Resource};

use super::show::{self, without_secrets};
use super::{Planned, Root, dot};
use crate::engine::Feature;
use crate::files::read_json;
use crate::{Context, Result};

pub struct Graph {
    pub resources: Vec<Resource>,
    pub edges: Vec<Edge>,
    pub outputs: BTreeMap<String, Output>,
}

impl Root {
    /// The resources that there will be once `planned` is applied.
    pub async fn graph_of_plan(&self, planned: &Planned) -> Result<Graph> {
        let resources = planned.resources.clone();
        let edges = self.dependencies().await?.edges_between(&resources);
        Ok(Graph { resources, edges, outputs: planned.outputs.clone() })
    }

    /// The resources that there are now.
    pub async fn graph_of_state(&self) -> Result<Graph> {
        let show =
            self.ask(self.command_with(Feature::EarlyVariables, &["show", "-json"]), "state.json");
        let (shown, dependencies) = tokio::join!(show, self.dependencies());
        let values = read_json::<show::State>(&shown?)?.values;
        let resources = values.resources();
        let edges = dependencies?.edges_between(&resources);
        Ok(Graph { resources, edges, outputs: without_secrets(values.outputs) })
    }

    async fn dependencies(&self) -> Result<dot::Dependencies> {
        let mut command = self.command_with(Feature::EarlyVariables, &["graph"]);
        if self.engine.has(Feature::GraphType) {
            command.arg("-type=plan");
        }
        let path = self.ask(command, "graph.dot").await?;
        dot::Dependencies::read(BufReader::new(File::open(&path).doing("read", &path)?))
            .doing("read", &path)
    }
}
