//! Workspaces that belong to a repository, and apply only its commits.

use tfleet_config::{Config, Pool, Repository, route_bound};
use tfleet_types::{Binding, GitSource, Job, Problem, ProblemCode, RootId, Source, Workspace};

pub(crate) fn is_a_server(config: &Config) -> bool {
    config.pools.iter().all(|pool| !pool.name.is_private())
}

pub(crate) fn bound<'a>(workspace: &Workspace, config: &'a Config) -> Option<&'a Repository> {
    let repository = config.repository(&workspace.binding.as_ref()?.repository)?;
    Some(repository).filter(|repository| repository.team == workspace.team)
}

/// Whether a bound job's team or pool no longer matches what the config gives its root.
pub fn is_misplaced(job: &Job, config: &Config) -> bool {
    job.spec.binding.as_ref().is_some_and(|root| {
        let repository = config.repository(&root.repository).filter(|repo| repo.team == job.team);
        let pool =
            repository.and_then(|repo| route_bound(config, repo, config.role_binding(root)).ok());
        let fell_back_from = |pool: &Pool| {
            job.first_pool.as_ref() == Some(&pool.name)
                && pool.fallback.contains(&job.pool)
                && config.pool(&job.pool).is_some_and(|now| now.is_open_to(&job.team))
        };
        pool.is_none_or(|pool| pool.name != job.pool && !fell_back_from(pool))
    })
}

/// The repository that a user's git job binds its workspace to, as a webhook would. A root with a
/// role binding gets its roles only together with the repository's rules.
pub(crate) fn claimant<'a>(
    workspace: &Workspace,
    git: &GitSource,
    config: &'a Config,
) -> Option<&'a Repository> {
    let claims = |repository: &&Repository| {
        let root = Binding { repository: repository.name.clone(), dir: git.dir.clone() };
        repository.team == workspace.team
            && repository.url.identity() == git.url.identity()
            && config.role_binding(&root).is_some()
    };
    let may_be_bound = workspace.binding.is_none() || workspace.is_blank();
    config.repositories.iter().find(claims).filter(|_| may_be_bound && is_a_server(config))
}

/// Ties a workspace to a repository.
pub(crate) fn bind(
    workspace: &mut Workspace,
    repository: &Repository,
    root: &RootId,
    config: &Config,
) -> Result<(), Problem> {
    let wanted = Binding { repository: repository.name.clone(), dir: root.dir.clone() };
    let is_its_own = match workspace.root.as_ref().filter(|_| workspace.is_default) {
        Some(own) if own.repository == root.repository => own.dir == root.dir,
        _ => workspace.is_named_after(root),
    };
    let taken_by = match &workspace.binding {
        Some(binding) if *binding == wanted => return Ok(()),
        // Rebind an unused workspace, so that a mistyped directory does not take the name forever.
        Some(binding)
            if binding.repository == wanted.repository
                && workspace.is_blank()
                && !workspace.bound_by_admin =>
        {
            None
        }
        // The repository has a new name in the config.
        Some(_) if bound(workspace, config).is_none() && is_its_own => None,
        Some(Binding { repository, dir }) => Some(format!("`{dir}` in repository `{repository}`")),
        None if workspace.engine.is_none() || is_its_own => None,
        None => Some("a root that was applied from elsewhere".to_owned()),
    };
    if let Some(owner) = taken_by {
        return Err(Problem::conflict(format!(
            "workspace `{}` belongs to {owner}",
            workspace.name
        ))
        .hint(format!(
            "name another workspace, or have an admin run `{}`",
            root.bind_command(&workspace.name, &repository.name)
        )));
    }
    workspace.binding = Some(wanted);
    Ok(())
}

/// Refuses a source that a bound workspace may not apply. With `may_merge`, a merge into a ref
/// counts as that ref.
pub(crate) fn check_may_apply(
    workspace: &Workspace,
    source: &Source,
    may_merge: bool,
    config: &Config,
) -> Result<(), Problem> {
    let Some(binding) = &workspace.binding else { return Ok(()) };
    let refuse = |why: String, hint: String| {
        let Binding { repository, dir } = binding;
        let message = format!(
            "workspace `{}` is bound to `{dir}` in repository `{repository}`, {why}",
            workspace.name
        );
        Err(Problem::new(ProblemCode::Forbidden, message).hint(hint))
    };
    let Some(repository) = bound(workspace, config) else {
        let hint = "add the repository to tfleet.toml, or use the server that lists it".to_owned();
        return refuse("which the config does not list".into(), hint);
    };
    match source {
        Source::Git(git) if git.base.is_some() && !may_merge => refuse(
            "so a merge is applied only by its pull request".into(),
            "comment `tfleet apply` there".into(),
        ),
        Source::Git(git) if git.url == repository.url && git.dir == binding.dir => {
            match git.base.as_ref().map(|base| &base.reference).or(git.reference.as_ref()) {
                Some(name) if repository.may_apply(name) => Ok(()),
                other => refuse(
                    match other {
                        Some(name) => format!("whose ref `{name}` may be planned but not applied"),
                        None => "so an apply must name its ref, with --ref".into(),
                    },
                    "`apply_refs` in tfleet.toml lists the refs that may be applied".into(),
                ),
            }
        }
        _ => refuse(
            "so other files may be planned there but not applied".into(),
            format!(
                "push the change, and apply it by pull request, by webhook or with --git {} --ref BRANCH",
                repository.url
            ),
        ),
    }
}
