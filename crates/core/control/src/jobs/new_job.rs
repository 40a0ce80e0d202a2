//! A request for a job, whether from the API, a webhook or a feature.

use tfleet_api_types::{JobRequest, WebhookPayload};
use tfleet_config::Repository;
use tfleet_decisions::Authority;
use tfleet_types::{
    Digest, GitSource, JobId, JobKind, Operation, Origin, Principal, Problem, Source,
    VariableInput, WorkspaceName, limits,
};

use crate::Result;
use crate::feature::Tx;

/// Adds a feature's writes to the commit that creates a job. The id is `None` if no job is needed.
pub type ExtraWrites<'a> = &'a (dyn Fn(Option<&JobId>, &mut Tx) -> Result<()> + Sync);

pub struct NewJob<'a> {
    pub id: JobId,
    pub authority: Authority<'a>,
    pub origin: Origin,
    pub kind: JobKind,
    /// The source, the workspace and the options. `kind` decides the operation.
    pub request: JobRequest,
    pub idempotency: Option<Idempotency>,
    /// Committed atomically with the job. These writes depend on the caller's own reads, so the
    /// caller must retry after [`Error::Raced`](crate::Error::Raced).
    pub extra_writes: Option<Tx>,
    /// An earlier job whose inputs this job uses instead of its own.
    pub inputs_of: Option<JobId>,
    /// Why tfleet starts the job by itself.
    pub cause: Option<String>,
    /// A workspace to delete in the same commit. The job's workspace starts from its state.
    pub inherit_state_from: Option<WorkspaceName>,
    /// Who asked, if that is not the authority: the author of a pull request.
    pub requester: Option<Principal>,
    /// For an apply, those who have approved its plan with a review at the forge.
    pub reviewers: Vec<Principal>,
    /// The apply needs no approval for its repository's `require`: an admin has opted into it, or it
    /// repeats what was applied.
    pub meets_requirements: bool,
}

/// How a repeated request is recognized, so that it creates no second job.
pub enum Idempotency {
    Key(Digest),
    /// The caller has stored the job's id, and sends the same one again.
    JobId,
}

impl Idempotency {
    /// `sender` namespaces the key, so that keys from the API and from webhooks never collide.
    pub fn key(sender: &str, key: &str) -> Result<Self, Problem> {
        request_key(sender, key).map(Self::Key)
    }
}

pub(crate) fn request_key(sender: &str, key: &str) -> Result<Digest, Problem> {
    let what = "the delivery id or idempotency key";
    limits::check(what, key.len() as u64, limits::IDEMPOTENCY_KEY_BYTES)?;
    if key.is_empty() {
        return Err(Problem::invalid(format!("{what} is empty")));
    }
    Ok(Digest::of(format!("{sender}\0{key}")))
}

impl<'a> NewJob<'a> {
    pub fn new(id: JobId, authority: Authority<'a>, kind: JobKind, request: JobRequest) -> Self {
        let origin = if authority.repository().is_some() { Origin::Webhook } else { Origin::Api };
        Self {
            id,
            authority,
            origin,
            kind,
            request,
            idempotency: None,
            extra_writes: None,
            inputs_of: None,
            cause: None,
            inherit_state_from: None,
            requester: None,
            reviewers: Vec::new(),
            meets_requirements: false,
        }
    }

    /// Builds the plan, apply, destroy or state edit that `request` asks for.
    pub fn requested(
        id: JobId,
        authority: Authority<'a>,
        request: JobRequest,
    ) -> Result<Self, Problem> {
        let kind =
            JobKind::requested(request.operation, request.edit.clone(), request.arguments.clone())?;
        Ok(Self::new(id, authority, kind, request))
    }

    pub fn of_user(id: JobId, user: &'a Principal, request: JobRequest) -> Result<Self, Problem> {
        Self::requested(id, Authority::User(user), request)
    }

    pub(crate) fn of_webhook(
        id: JobId,
        repository: &'a Repository,
        delivery: &str,
        payload: WebhookPayload,
    ) -> Result<Self, Problem> {
        let WebhookPayload { operation, reference, commit, dir, variables, .. } = payload;
        let url = repository.url.clone();
        let source = Source::Git(GitSource { url, reference, commit, dir, base: None });
        let mut request = JobRequest::new(operation.unwrap_or(Operation::Plan), source);
        request.workspace = payload.workspace;
        request.cli_workspace = payload.cli_workspace;
        request.options.engine = payload.engine;
        request.shape = payload.shape;
        request.wait_for_approval = true;
        request.inputs.variables = variables
            .into_iter()
            .map(|(name, json)| VariableInput::Json { name, value: json.get().into() })
            .collect();
        let job = Self::requested(id, Authority::Webhook(repository), request)?;
        let sender = job.authority.principal().name;
        job.with_key(&sender, Some(delivery))
    }

    pub fn with_key(self, sender: &str, key: Option<&str>) -> Result<Self, Problem> {
        let idempotency = key.map(|key| Idempotency::key(sender, key)).transpose()?;
        Ok(Self { idempotency, ..self })
    }

    pub fn with_writes(self, add: ExtraWrites<'_>) -> Result<Self> {
        let mut tx = Tx::default();
        add(Some(&self.id), &mut tx)?;
        Ok(Self { extra_writes: Some(tx), ..self })
    }
}
