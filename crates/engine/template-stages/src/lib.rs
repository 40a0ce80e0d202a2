//! A root that is run as a template: what it is told, and what an import finds in it.

mod facts;
mod form;
mod import;
mod pins;

use std::collections::BTreeSet;
use std::path::PathBuf;

use tfleet_files::WorkDir;
use tfleet_hcl::{Module, likely_engine};
use tfleet_stages::Root;
use tfleet_terragrunt::is_unit;
use tfleet_types::{
    EngineKind, GivenValue, Problem, Result, TemplateBrief, Transition, ValueChannel, VariableInput,
};

pub use crate::facts::Facts;
use crate::form::Form;
pub use crate::import::PlanFindings;
pub use crate::pins::{pack_pins, place_pins};

pub struct Template<'a> {
    brief: &'a TemplateBrief,
    dir: PathBuf,
    module: Module,
    facts: Facts<'a>,
    /// Only an import reads it. Later jobs are given what that found.
    form: Option<Form>,
}

impl<'a> Template<'a> {
    pub fn read(work: &WorkDir, facts: Facts<'a>, engine: Option<EngineKind>) -> Result<Self> {
        let dir = work.find_root()?;
        if is_unit(&dir)? {
            return Err(Problem::invalid("a Terragrunt unit cannot be a template")
                .hint("push the module that it runs"));
        }
        let engine = engine.unwrap_or_else(|| likely_engine(&dir));
        let module = Module::load_root(&dir, engine)?;
        if let Some(backend) = module.backend.as_ref().filter(|&kind| kind != "local") {
            return Err(Problem::invalid(format!(
                "the template names the backend `{backend}`, so all its workspaces would share one state"
            ))
            .hint("remove the block: each workspace gets managed state"));
        }
        Ok(Self { brief: facts.brief, dir, module, facts, form: None })
    }

    /// For an import: finds the template's parameters. `given` names the variables that get their
    /// values elsewhere, and so are none.
    pub fn read_form<'b>(&mut self, given: impl IntoIterator<Item = &'b str>) -> Result<()> {
        facts::check_declared(&self.module)?;
        let mut fixed: BTreeSet<_> = self.brief.variables.iter().map(VariableInput::name).collect();
        given.into_iter().for_each(|name| _ = fixed.insert(name));
        let form = Form::read(&self.dir, &self.module, &fixed)?;
        self.check_given(&form)?;
        self.form = Some(form);
        Ok(())
    }

    /// What the version before was given may be of no more use, and is then dropped.
    fn check_given(&self, form: &Form) -> Result<()> {
        let names = self.brief.variables.iter().map(VariableInput::name);
        for name in names.filter(|&name| !self.brief.run.inherited.iter().any(|it| it == name)) {
            let fault = if !self.module.variables.contains_key(name) {
                "the template declares no such variable"
            } else if name.starts_with(facts::PREFIX) {
                "tfleet sets that one"
            } else if form.has_parameter(name) {
                "it is a parameter, which each workspace sets"
            } else {
                continue;
            };
            return Err(Problem::invalid(format!("variable `{name}` cannot be given: {fault}")));
        }
        Ok(())
    }

    fn values(&self) -> &[GivenValue] {
        self.form.as_ref().map_or(&self.brief.run.values, |form| &form.examples)
    }

    /// The version's values, the workspace's, and the facts that the root has variables for.
    pub fn variables(&self) -> Vec<VariableInput> {
        let is_parameter = |name: &str| self.form.as_ref().is_some_and(|it| it.has_parameter(name));
        let pushed = self.brief.variables.iter().filter(|it| !is_parameter(it.name())).cloned();
        let chosen = self.values().iter().filter_map(|given| {
            let (name, value) = (given.name.clone(), given.value.as_str().into());
            match given.via {
                ValueChannel::Provider => None,
                ValueChannel::TextVariable => Some(VariableInput::Text { name, value }),
                ValueChannel::JsonVariable => Some(VariableInput::Json { name, value }),
            }
        });
        self.declared(pushed.chain(chosen).chain(self.facts.variables(self.brief.run.transition)))
    }

    fn declared(&self, inputs: impl IntoIterator<Item = VariableInput>) -> Vec<VariableInput> {
        inputs.into_iter().filter(|it| self.module.variables.contains_key(it.name())).collect()
    }

    /// Gives `root` the environment that Coder's provider reads.
    pub fn brief(&self, root: &mut Root) {
        root.is_template = true;
        self.facts.set_variables(root, self.brief.run.transition);
    }

    /// Makes later plans those of a stop.
    pub fn plan_as_stop(&self, root: &mut Root) -> Result<()> {
        self.facts.set_variables(root, Transition::Stop);
        root.overrule(&self.declared(self.facts.variables(Transition::Stop)))
    }
}
