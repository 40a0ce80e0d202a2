//! The types that all of tfleet shares.
//!
//! Nothing here does I/O, reads a clock or draws a random number: callers pass those in, so every
//! decision can be replayed.

pub mod limits;

mod access;
mod agent_version;
mod audit;
mod auth;
mod backend_state;
mod cache;
mod calendar;
mod cloud_block;
mod diff;
mod digest;
mod discovery;
mod edit;
mod engine;
mod event;
mod freeze;
mod glob;
mod ids;
mod job;
mod job_kind;
mod key;
mod lease;
mod ledger;
mod outputs;
mod parameter;
mod policy;
mod problem;
mod remote;
mod review;
mod root;
mod runner;
mod secret;
mod shape;
mod source;
mod spec;
mod stage;
mod state;
mod summary;
mod template;
mod text;
mod time;
mod topology;
mod variables;
mod workflow;
mod workspace;
mod workspace_settings;

pub use access::{Access, Credentials, Grant, ProfileName, Region, RoleArn};
pub use agent_version::AgentVersion;
pub use audit::{AuditAction, AuditEntry};
pub use auth::{ADMIN_TOKEN_HINT, Grants, Principal, Role, Token, TokenKind};
pub use backend_state::BackendState;
pub use cache::{Cache, CacheEntry, CacheLabel, CacheQuery};
pub use calendar::{Calendar, Schedule, parse_cron_period, read_cron, read_time_zone};
pub use cloud_block::{
    CloudBlock, HCP_HOST, OWN_HOST, canonical_host, cli_config_for, cloud_services, host_of,
};
pub use diff::{DiffReader, Mark, Marked};
pub use digest::{Digest, Hasher};
pub use discovery::{Change, Comparison, Discovery, FoundRoot};
pub use edit::{DeadLockOwner, LockOwner, StateEdit};
pub use engine::{EngineKind, EngineVersion, platform};
pub use event::Event;
pub use freeze::{Freeze, WorkspaceGlob};
pub use glob::{PathPattern, matcher_of};
pub use ids::HostId;
pub use ids::{
    ChannelName, CliWorkspace, HookName, InvalidText, JobId, JobRef, MachineId, ModuleName,
    PoolName, ProviderName, RepositoryName, RunnerId, RunnerName, RunnerRef, Scope, SecretName,
    SetName, TeamName, TemplateName, TokenId, UploadId, UserName, WorkspaceId, WorkspaceKey,
    WorkspaceName, WorkspaceRef, require,
};
pub use ids::{GroupName, PolicyName, RuleName};
pub use job::{
    ApplyPermit, Artifacts, Cancel, Ending, Job, JobSpec, JobStatus, Lease, Phase, Progress,
};
pub use job_kind::DryRun;
pub use job_kind::JobKind;
pub use key::{KeyKind, KeyVersion};
pub use ledger::{EventHook, EventResource, Step, StepStatus};
pub use outputs::{
    OutputHashes, OutputNames, OutputRead, PlannedOutput, PlannedOutputs, StateAddress,
};
pub use parameter::{
    Choice, Condition, Parameter, PrebuildPeriod, Prebuilds, Preset, PresetValue, Validation,
    Values,
};
pub use policy::{Enforcement, PolicyFiles, PolicySet, Verdict, Violation};
pub use problem::{Diagnostic, Place, Problem, ProblemCode, Result};
pub use remote::{is_loopback, root_cause};
pub use review::{BreakGlass, Override, PlanApproval, Review};
pub use root::RootId;
pub use runner::RunnerHost;
pub use runner::{External, Launch, LaunchError, Machine, PoolMode, Registration, Runner, Work};
pub use secret::{MaskedValues, Secret, json_texts};
pub use shape::{JobShape, ShapeKey, ShapeName};
pub use source::{
    CommitHash, GitLogin, GitRef, GitSource, GitUrl, Layout, RelativePath, Revision, Source,
    default_workspace_name, discovery_workspace_name, repository_basename, repository_identity,
};
pub use spec::{
    BackendInput, Inputs, Operation, Origin, PlanMode, PlanOptions, Priority, Tags, VariableInput,
    VcsTrigger, describe_tags,
};
pub use stage::{
    ADDRESS_LIST_BYTES, ANY_RESOURCE, ChangeAction, Changes, Edge, LogKind, LogLine, Output,
    PlanSummary, PlannedChange, Replacement, Resource, Results, Span, Stage, StageName,
    StageStatus, fit_addresses, without_indexes,
};
pub use state::{StateError, StateHeader, StateKind, StateVersion, with_serial};
pub use summary::{ArtifactRef, NamedResource, RootSummary, StateSummary, Usage, UsageKind};
pub use template::{
    Blueprint, CostEstimate, GivenValue, PinnedModule, PrebuildStep, Subject, TemplateAssignment,
    TemplateRun, TemplateVariable, Transition, ValueChannel, derived_uuid,
};
pub use text::shorten_middle;
pub use text::{
    decode_lossy, decode_text, expand_variables, list_first_few, quoted, shell_word, shorten,
    split_at_most,
};
pub use time::{Timestamp, format_duration, millis, parse_duration};
pub use topology::{
    AgentMetadata, AiTask, Attachments, CoderAgent, CoderApp, Component, Devcontainer, DisplayApps,
    EnvItem, ExternalAuth, Healthcheck, MetadataItem, Monitor, Monitoring, Script, Topology,
};
pub use variables::{Address, OnlyFor, Owner, Variable, VariableId, VariableKind, VariableScope};
pub use workflow::{CustomStep, CustomWorkflow, StepAction, StepPoint, repository_variables};
pub use workspace::{Applied, Binding, Holder, HolderPhase, StateContext, StoredState, Workspace};
pub use workspace_settings::OnTrigger;
pub use workspace_settings::{ClientLock, WorkspaceSettings};
