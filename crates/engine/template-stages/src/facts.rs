//! The facts that a template gets about its workspace, both as `tfleet_*` variables and as the
//! environment variables that Coder's provider reads.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};
use tfleet_files::read_json;
use tfleet_hcl::Module;
use tfleet_stages::Root;
use tfleet_types::{
    Digest, JobId, PrebuildStep, Problem, Result, Subject, TeamName, TemplateAssignment,
    Transition, ValueChannel, VariableInput, derived_uuid,
};

pub(crate) const PREFIX: &str = "tfleet_";
const VARIABLES: [&str; 10] = [
    "start_count",
    "transition",
    "name",
    "owner",
    "id",
    "build_id",
    "template",
    "template_version",
    "is_prebuild",
    "is_prebuild_claim",
];
/// The workspace and owner name for a template import, which has no workspace. Coder's provider
/// uses the same default.
const NOBODY: &str = "default";
/// Only a Coder server knows these values, so they are empty unless a variable set provides them.
const UNKNOWN: [&str; 8] = [
    "CODER_TASK_ID",
    "CODER_TASK_PROMPT",
    "CODER_WORKSPACE_OWNER_NAME",
    "CODER_WORKSPACE_OWNER_LOGIN_TYPE",
    "CODER_WORKSPACE_OWNER_SSH_PUBLIC_KEY",
    "CODER_WORKSPACE_OWNER_SSH_PRIVATE_KEY",
    "CODER_WORKSPACE_OWNER_OIDC_ACCESS_TOKEN",
    "CODER_WORKSPACE_OWNER_SESSION_TOKEN",
];
const ONLY_FOR_PLANS: [&str; 2] =
    ["CODER_EXTERNAL_AUTH_ACCESS_TOKEN_", "CODER_GIT_AUTH_ACCESS_TOKEN_"];
const PLATFORMS: [&str; 7] = [
    "linux_amd64",
    "linux_arm64",
    "linux_armv7",
    "darwin_amd64",
    "darwin_arm64",
    "windows_amd64",
    "windows_arm64",
];
/// These scripts replace the one that starts Coder's agent. They never exit, since a container that
/// runs one as its command must stay up.
const IDLE_SHELL: &str =
    "#!/usr/bin/env sh\necho 'tfleet runs no Coder agent'\nwhile :; do sleep 3600; done\n";
const IDLE_POWERSHELL: &str =
    "Write-Output 'tfleet runs no Coder agent'\nwhile ($true) { Start-Sleep -Seconds 3600 }\n";

/// Refuses a misspelt `tfleet_*` variable, which would otherwise always keep its default.
pub(crate) fn check_declared(module: &Module) -> Result<()> {
    let mut ours = module.variables.keys().filter_map(|name| name.strip_prefix(PREFIX));
    match ours.find(|name| !VARIABLES.contains(name)) {
        Some(name) => {
            Err(Problem::invalid(format!("`{PREFIX}{name}` is not a variable that tfleet sets"))
                .hint(format!("tfleet sets {PREFIX}{}", VARIABLES.join(&format!(", {PREFIX}")))))
        }
        None => Ok(()),
    }
}

/// What a template is told about its workspace and build.
pub struct Facts<'a> {
    pub brief: &'a TemplateAssignment,
    pub team: &'a TeamName,
    pub job: &'a JobId,
}

impl Facts<'_> {
    pub(crate) fn variables(&self, transition: Transition) -> Vec<VariableInput> {
        let run = &self.brief.run;
        let nobody = || Subject {
            id: derived_uuid(NOBODY),
            name: NOBODY.into(),
            owner: NOBODY.into(),
            username: None,
        };
        let Subject { id, name, owner, .. } = run.subject.clone().unwrap_or_else(nobody);
        let values: [Value; VARIABLES.len()] = [
            json!(u8::from(transition == Transition::Start)),
            json!(transition),
            json!(name),
            json!(owner),
            json!(id),
            json!(derived_uuid(self.job.as_str())),
            json!(run.template),
            json!(run.version),
            json!(run.prebuild == Some(PrebuildStep::Spare)),
            json!(run.prebuild == Some(PrebuildStep::Claim)),
        ];
        let input = |(name, value): (&&str, Value)| VariableInput::Json {
            name: format!("{PREFIX}{name}"),
            value: value.to_string().into(),
        };
        VARIABLES.iter().zip(values).map(input).collect()
    }

    fn of_workspace(&self, transition: Transition) -> Vec<(&'static str, String)> {
        let (run, team) = (&self.brief.run, self.team);
        let known = |fact: fn(&Subject) -> &String| run.subject.as_ref().map(fact).cloned();
        let owner = known(|subject| &subject.owner);
        let mut facts = vec![
            ("TRANSITION", Some(transition.as_str().to_owned())),
            ("NAME", known(|subject| &subject.name)),
            ("ID", known(|subject| &subject.id)),
            ("BUILD_ID", run.build.map(|_| derived_uuid(self.job.as_str()))),
            ("TEMPLATE_ID", Some(derived_uuid(&format!("template\0{team}\0{}", run.template)))),
            ("TEMPLATE_NAME", Some(run.template.to_string())),
            ("TEMPLATE_VERSION", Some(run.version.to_string())),
            (
                "OWNER_ID",
                owner.as_ref().map(|owner| derived_uuid(&format!("owner\0{team}\0{owner}"))),
            ),
            ("OWNER_EMAIL", owner.filter(|owner| owner.contains('@'))),
            ("OWNER_GROUPS", Some(json!([team]).to_string())),
            ("OWNER_RBAC_ROLES", Some("[]".into())),
            ("OWNER", known(|subject| subject.username.as_ref().unwrap_or(&subject.owner))),
        ];
        facts.extend(run.prebuild.map(|step| match step {
            PrebuildStep::Spare => ("IS_PREBUILD", Some("true".into())),
            PrebuildStep::Claim => ("IS_PREBUILD_CLAIM", Some("true".into())),
        }));
        facts.into_iter().map(|(name, value)| (name, value.unwrap_or_default())).collect()
    }

    fn unless_given(&self) -> impl Iterator<Item = (String, &str)> {
        let script = |platform: &str| {
            let text = if platform.starts_with("windows") { IDLE_POWERSHELL } else { IDLE_SHELL };
            (format!("CODER_AGENT_SCRIPT_{platform}"), text)
        };
        let url = ("CODER_AGENT_URL".to_owned(), self.brief.server_url.as_str());
        UNKNOWN
            .map(|name| (name.to_owned(), ""))
            .into_iter()
            .chain(PLATFORMS.map(script))
            .chain([url])
    }

    pub(crate) fn set_variables(&self, root: &mut Root, transition: Transition) {
        let (run, state) = (&self.brief.run, root.state_file());
        let (always, in_plans) = (&mut root.shell.env, &mut root.plan_environment);
        for (name, value) in self.unless_given() {
            always.entry(name.into()).or_insert_with(|| value.into());
        }
        for (name, value) in self.of_workspace(transition) {
            always.insert(format!("CODER_WORKSPACE_{name}").into(), value.into());
        }
        if let Some(state) = state.filter(|_| run.prebuild == Some(PrebuildStep::Claim)) {
            for (key, token) in running_tokens(&state) {
                let name = format!("CODER_RUNNING_WORKSPACE_AGENT_TOKEN_{}", Digest::of(key));
                always.insert(name.into(), token.into());
            }
        }

        in_plans.extend(always.extract_if(.., |name, _| {
            ONLY_FOR_PLANS.iter().any(|start| name.to_string_lossy().starts_with(start))
        }));
        for given in run.values.iter().filter(|given| given.via == ValueChannel::Provider) {
            let hash = Digest::of(&given.name);
            in_plans.insert(format!("CODER_PARAMETER_{hash}").into(), (&given.value).into());
            let name = format!("CODER_PARAMETER_PREVIOUS_{hash}");
            in_plans.extend(given.previous.as_ref().map(|value| (name.into(), value.into())));
        }
    }
}

/// The tokens of a prebuilt workspace's agents, by agent id. A sole agent gets the empty id.
fn running_tokens(state: &Path) -> BTreeMap<String, String> {
    #[derive(Default, Deserialize)]
    struct State {
        resources: Vec<Resource>,
    }
    #[derive(Deserialize)]
    struct Resource {
        #[serde(rename = "type")]
        kind: String,
        instances: Vec<Value>,
    }
    let resources = read_json::<State>(state).unwrap_or_default().resources;
    let agents =
        resources.into_iter().filter(|it| it.kind == "coder_agent").flat_map(|it| it.instances);
    let pair = |agent: Value| {
        let text = |name| agent["attributes"][name].as_str().map(str::to_owned);
        text("id").zip(text("token"))
    };
    let mut tokens: Vec<_> = agents.filter_map(pair).collect();
    if let [(id, _)] = &mut tokens[..] {
        id.clear();
    }
    tokens.into_iter().collect()
}
