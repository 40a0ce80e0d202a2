//! Runs a Terragrunt unit's plan or apply between Terragrunt's before and after hooks.

use tfleet_files::remove_tree;
use tfleet_sources::Tracker;
use tfleet_terragrunt::arguments::Arguments;
use tfleet_terragrunt::cache::Snapshot;
use tfleet_terragrunt::session::Session;
use tfleet_types::{Problem, Result};
use tokio::process::Command;

use crate::Root;
use crate::parse::VARIABLE_PREFIX;
use crate::unit::{Environment, Unit, checked_additions};
use crate::variables::Variables;

/// An engine command that Terragrunt has requested and is waiting for. Empty for a plain root.
#[derive(Default)]
pub(crate) struct EngineCall {
    session: Option<Session>,
    tracker: Option<Tracker>,
    flags: Vec<String>,
    env: Environment,
    /// From `extra_arguments`. The job's own variables override them.
    pub variables: Variables,
}

impl EngineCall {
    /// Builds the command for `verb`. The engine uses the last of two flags, so add
    /// ours afterwards.
    pub(crate) fn command(&self, root: &Root, verb: &str) -> Command {
        let mut command = root.command(&[verb]);
        command.args(&self.flags).envs(&self.env);
        command
    }

    /// Lets Terragrunt run its last hooks. A failed `result` stays a failure, whatever they do.
    pub(crate) async fn end<T>(mut self, result: Result<T>) -> Result<T> {
        self.tracker.iter_mut().for_each(Tracker::note_engine);
        let Some(session) = self.session else { return result };
        let ended = session.finish(result.as_ref().err()).await;
        self.tracker.iter_mut().for_each(Tracker::note_terragrunt);
        result.and_then(|value| ended.map(|()| value))
    }
}

impl Root {
    pub(crate) async fn begin_plan_call(&self) -> Result<EngineCall> {
        self.tracking_files(self.wait_to_plan()).await
    }

    pub(crate) async fn begin_apply_call(&self) -> Result<EngineCall> {
        self.tracking_files(self.wait_to_apply()).await
    }

    async fn tracking_files(
        &self,
        engine_call: impl Future<Output = Result<EngineCall>>,
    ) -> Result<EngineCall> {
        let unit = self.unit.as_ref().map(|unit| unit.launcher.unit.as_path());
        let mut tracker = Tracker::start(&self.work, &self.dir, unit, &self.log);
        let engine_call = engine_call.await;
        tracker.note_terragrunt();
        Ok(EngineCall { tracker: Some(tracker), ..engine_call? })
    }

    async fn wait_to_plan(&self) -> Result<EngineCall> {
        let Some(unit) = &self.unit else { return Ok(EngineCall::default()) };
        let session = unit.session.lock().take();
        let session = session.ok_or_else(|| Problem::failed("a unit is planned once in a job"))?;
        let command = unit.record.lock().plan_command();
        let engine_call = self.wait_for_engine_call(unit, session, command, |_| {}).await?;
        unit.record.lock().variables =
            engine_call.variables.where_ephemeral(false, &self.module)?;
        Ok(engine_call)
    }

    async fn wait_to_apply(&self) -> Result<EngineCall> {
        let Some(unit) = &self.unit else { return Ok(EngineCall::default()) };
        let (record, session) = (unit.record.lock().clone(), unit.session.lock().take());
        self.log.mask(&record.variables.secrets(&self.dir, &self.module)?);
        let (command, mut taken) = (record.apply_command(), None);
        let session = match session {
            Some(session) => session,
            // The plan was made in this job, and that run of Terragrunt has ended.
            None => {
                taken = Some(Snapshot::take(&unit.launcher.unit, &self.work.scratch())?);
                unit.launcher.clone().start(command)?
            }
        };
        let mut engine_call = self
            .wait_for_engine_call(unit, session, command, Arguments::keep_saved_plan_flags)
            .await?;
        engine_call
            .session
            .iter()
            .try_for_each(|it| it.dependencies.check_same_as(&record.dependencies))?;
        taken.iter().chain(&unit.snapshot).try_for_each(Snapshot::restore)?;
        // Terragrunt may have copied in an old `errored.tfstate`.
        remove_tree(&self.errored_state_file())?;

        // The plan has fixed the values of all variables except ephemeral ones.
        engine_call.env.retain(|name, _| {
            let variable = name.to_str().and_then(|name| name.strip_prefix(VARIABLE_PREFIX));
            variable.and_then(|it| self.module.variables.get(it)).is_none_or(|it| it.ephemeral)
        });
        let ephemeral = engine_call.variables.where_ephemeral(true, &self.module)?;
        engine_call.variables =
            record.variables.with_ephemeral(&ephemeral, &self.dir, &self.module)?;
        Ok(engine_call)
    }

    async fn wait_for_engine_call(
        &self,
        unit: &Unit,
        mut session: Session,
        command: &[&str],
        narrow: impl FnOnce(&mut Arguments),
    ) -> Result<EngineCall> {
        session.log_hooks();
        let call = session.until(command.first().unwrap_or(&"")).await?;
        let mut env =
            checked_additions(&call, session.env(), &self.dir, self.backend.cli_workspace())?;
        env.retain(|name, value| unit.env.get(name) != Some(value));
        let mut arguments = Arguments::read(&call.args, command, &self.dir)?;
        narrow(&mut arguments);

        let values = env.iter().filter_map(|(name, value)| {
            let name = name.to_str()?.strip_prefix(VARIABLE_PREFIX)?;
            Some((name.to_owned(), value.to_string_lossy().as_ref().into()))
        });
        let mut variables = Variables::new(&arguments.variables, values.collect(), &self.module)?;
        self.log.mask(&variables.secrets(&self.dir, &self.module)?);
        variables.environment.clear();
        Ok(EngineCall {
            session: Some(session),
            tracker: None,
            flags: arguments.flags,
            env,
            variables,
        })
    }
}
