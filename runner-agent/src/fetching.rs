//! Fetches a job's files, and reads what is needed from them before any engine runs.

use std::path::Path;
use tfleet_process::Shell;
use tfleet_sources::Fetched;
use tfleet_types::CloudBlock;
use tfleet_types::expand_variables;
use tfleet_types::repository_variables;

use tfleet_affected::fetch_and_discover;
use tfleet_api_types::{Assignment, JobDownload, JobUploadKind};
use tfleet_client::Payload;
use tfleet_files::read_text;
use tfleet_releases as engine;
use tfleet_sources as source;
use tfleet_sources::{Git, ReusableTree};
use tfleet_stages::CredentialGuard;
use tfleet_types::{
    BackendInput, Comparison, Digest, Discovery, GitSource, Inputs, LogKind, Problem, RelativePath,
    Secret, Source, VariableInput, limits,
};

use crate::Result;
use crate::pipeline::{Pipeline, unless_stopped};

impl Pipeline<'_> {
    /// Puts the job's files in place. For a git source, returns a log line that names the commit,
    /// and the root's `cloud` block in the base of a merge.
    pub(crate) async fn fetch(&self) -> Result<Option<(String, Option<CloudBlock>)>> {
        let tree = self.work.tree();
        let source = match &self.assignment.source {
            Source::Git(source) => source,
            Source::Upload { .. } => return self.unpack(&tree).await.map(|()| None),
            Source::Plan { .. } => return self.unpack(self.work.base()).await.map(|()| None),
        };
        let credential_guard =
            CredentialGuard::new(&self.assignment.variable_sets.variables, &self.shell)?;
        let Fetched { commit, base_cloud_block } =
            source::fetch(self.git(source, &tree, &credential_guard)).await?;
        let base = source.base.as_ref();
        let merged = base.map(|it| format!(", merged into {} at {}", it.reference, it.commit));
        let line = format!("Source: {} at {commit}{}", source.url, merged.unwrap_or_default());
        self.journal.note(|progress| progress.commit = Some(commit));
        Ok(Some((line, base_cloud_block)))
    }

    fn git<'a>(
        &'a self,
        source: &'a GitSource,
        dir: &'a Path,
        credential_guard: &'a CredentialGuard,
    ) -> Git<'a> {
        Git {
            source,
            dir,
            shell: &credential_guard.shell,
            login: self.assignment.git_login.as_ref(),
        }
    }

    async fn unpack(&self, to: &Path) -> Result<()> {
        let file = self.work.source_archive();
        unless_stopped(&self.shell, self.client.job_download(JobDownload::Source, &file)).await?;
        let Assignment { team, layout, source, .. } = self.assignment;
        match (&self.spare_trees, source) {
            (Some(store), Source::Upload { bundle, .. }) => {
                let aside = store.join(Digest::of(format!("{team} {}", layout.tree)).as_str());
                *self.spare_tree.lock() =
                    Some(ReusableTree::unpack(bundle.clone(), &file, to.to_owned(), aside)?);
            }
            _ => source::unpack(&file, to)?,
        }
        Ok(())
    }

    /// The job's inputs, preceded by the var files and backend files that its options name.
    pub(crate) fn inputs(&self, shell: &Shell) -> Result<Inputs> {
        let (options, mut inputs) = (&self.assignment.options, self.assignment.inputs.clone());
        if let Some(template) = &self.assignment.template {
            inputs.sensitive.extend(template.run.sensitive.iter().cloned());
        }
        if self.assignment.cloud.is_cloud_workspace {
            let given = std::mem::take(&mut inputs.environment_variables);
            inputs.environment_variables =
                self.cloud_variables().into_iter().chain(given).collect();
        }
        for path in options.var_files.iter().rev() {
            let (name, content) = (path.to_string(), self.read_file(path)?);
            inputs.variables.insert(0, VariableInput::File { name, content });
        }
        // A saved plan has its own backend settings, and only lacks ephemeral variables.
        if !matches!(self.assignment.source, Source::Plan { .. }) {
            for (name, value) in &options.backend_settings {
                inputs.backend_config.insert(0, self.backend_setting(name, value, shell)?);
            }
            for path in options.backend_files.iter().rev() {
                let (name, content) = (path.to_string(), self.read_file(path)?);
                inputs.backend_config.insert(0, BackendInput::File { name, content });
            }
        }
        Ok(inputs)
    }

    fn backend_setting(&self, name: &str, value: &str, shell: &Shell) -> Result<BackendInput> {
        let mut facts = self.assignment.options.workflow.clone().unwrap_or_default().environment;
        if let Source::Git(git) = &self.assignment.source {
            facts.extend(repository_variables(&git.url));
        }
        let from_shell = |name: &str| Some(shell.var(name)?.to_str()?.to_owned());
        match expand_variables(value, |name| from_shell(name).or(facts.get(name).cloned())) {
            (value, None) => Ok(BackendInput::Text { name: name.into(), value: value.into() }),
            // A shell would put nothing there, and so might choose another state.
            (_, Some(unset)) => Err(Problem::invalid(format!(
                "the backend setting `{name}` uses ${unset}, which is not set"
            ))
            .hint(format!("set it with `tfleet var set {unset} VALUE --kind env`"))),
        }
    }

    /// Replaces a syntax error from the parse stage with the engine's own message.
    pub(crate) async fn diagnosed<T>(&self, parsed: Result<T>) -> Result<T> {
        let problem = match parsed {
            Ok(parsed) => return Ok(parsed),
            Err(problem) => problem,
        };
        let inputs = self.inputs(&self.engine_shell).unwrap_or_default();
        let kind = self.assignment.options.engine.or(self.assignment.last_engine);
        let means = (&self.tools, &self.shell, &self.log);
        Err(engine::diagnose(problem, (&self.work, &inputs), kind, means).await)
    }

    fn read_file(&self, path: &RelativePath) -> Result<Secret> {
        let tree = self.work.tree();
        let file = tree.join(path).canonicalize().ok().filter(|file| file.starts_with(&tree));
        let file =
            file.ok_or_else(|| Problem::invalid(format!("the source has no file `{path}`")))?;
        read_text(&file, limits::INPUTS_BYTES).map(Secret::from)
    }

    /// Runs a discover job, and returns the digest of the artifact that lists the roots found.
    pub(crate) async fn discover(&self, comparison: &Comparison) -> Result<Digest> {
        self.assignment.variable_sets.refusal.clone().map_or(Ok(()), Err)?;
        let Source::Git(source) = &self.assignment.source else {
            return Err(Problem::invalid("a discover job needs a git source"));
        };
        let (tree, credential_guard) = (
            self.work.tree(),
            CredentialGuard::new(&self.assignment.variable_sets.variables, &self.shell)?,
        );
        let discovery =
            fetch_and_discover(self.git(source, &tree, &credential_guard), comparison).await?;
        self.tell(&discovery);
        let json =
            serde_json::to_vec(&discovery).map_err(|error| Problem::failed(error.to_string()))?;
        limits::check("the list of roots", json.len() as u64, limits::DISCOVERY_BYTES)?;
        let payload = Payload::Bytes(json.into());
        unless_stopped(&self.shell, self.client.job_upload(JobUploadKind::Artifact, &payload)).await
    }

    fn tell(&self, Discovery { roots, removed, warnings, .. }: &Discovery) {
        let affected: Vec<_> = roots.iter().filter(|root| !root.because.is_empty()).collect();
        self.log.info(&format!("Affected: {} of {} roots", affected.len(), roots.len()));
        for root in affected {
            self.log.info(&format!("{}, because of {}", root.name, root.because.join(", ")));
        }
        let removed = removed.iter().map(|name| format!("{name} was removed; its resources stay"));
        for warning in removed.chain(warnings.iter().cloned()) {
            self.log.write(LogKind::Warning, &warning);
        }
    }
}
