//! Runs a root as a template: supplies its variables and environment, and inspects it on import.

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
    EngineKind, GivenValue, Problem, Result, TemplateAssignment, Transition, ValueChannel,
    VariableInput,
};

pub use crate::facts::Facts;
use crate::form::Form;
pub use crate::import::PlanFindings;
pub use crate::pins::{pack_pins, place_pins};

pub struct Template<'a> {
    brief: &'a TemplateAssignment,
    dir: PathBuf,
    module: Module,
    facts: Facts<'a>,
    /// Only an import reads the form. Later jobs use what the import recorded.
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

    /// Finds the template's parameters, for an import. `given` names the variables that get their
    /// values elsewhere, and so are not parameters.
    pub fn read_form<'b>(&mut self, given: impl IntoIterator<Item = &'b str>) -> Result<()> {
        facts::check_declared(&self.module)?;
        let mut fixed: BTreeSet<_> = self.brief.variables.iter().map(VariableInput::name).collect();
        given.into_iter().for_each(|name| _ = fixed.insert(name));
        let form = Form::read(&self.dir, &self.module, &fixed)?;
        self.check_given(&form)?;
        self.form = Some(form);
        Ok(())
    }

    /// Checks the variables given with the push. Values inherited from the previous version are not
    /// checked: any that no longer apply are dropped.
    fn check_given(&self, form: &Form) -> Result<()> {
        let names = self.brief.variables.iter().map(VariableInput::name);
        for name in names.filter(|&name| !self.brief.run.inherited.iter().any(|it| it == name)) {
            let fault = if !self.module.variables.contains_key(name) {
                "the template declares no such variable"
            } else if name.starts_with(facts::PREFIX) {
                "tfleet sets it itself"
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

    /// The version's values, the workspace's values, and the `tfleet_*` facts that
    /// the root declares.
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

    /// Makes later plans use the stop transition.
    pub fn plan_as_stop(&self, root: &mut Root) -> Result<()> {
        self.facts.set_variables(root, Transition::Stop);
        root.override_variables(&self.declared(self.facts.variables(Transition::Stop)))
    }
}
