//! Which workspaces a rule of the config is for.

use tfleet_types::Tags;
use tfleet_types::WorkspaceSettings;
use tfleet_types::{
    Binding, Job, PathPattern, RelativePath, RepositoryName, RootId, TeamName, VariableScope,
    Workspace, WorkspaceGlob, WorkspaceName,
};

use crate::Config;

/// A workspace, or a job in one, as a [`Selector`] sees it.
pub struct Target<'a> {
    team: &'a TeamName,
    name: WorkspaceName,
    /// The target's roots, each with its repository's name if the config lists the repository.
    roots: Vec<(Option<&'a RepositoryName>, &'a RelativePath)>,
    settings: Option<&'a WorkspaceSettings>,
}

impl<'a> Target<'a> {
    pub fn of_workspace(workspace: &'a Workspace, config: &'a Config) -> Self {
        let (team, name) = (&workspace.team, workspace.name_in_rules());
        Self {
            settings: Some(&workspace.settings),
            ..Self::new(team, name, workspace.binding.as_ref())
        }
        .with(workspace.root.as_ref(), config)
    }

    pub fn of_job(job: &'a Job, config: &'a Config) -> Self {
        Self::new(&job.team, job.name_in_rules(), job.spec.binding.as_ref())
            .with(job.spec.root.as_ref(), config)
    }

    /// A target whose only root is its binding, which a caller cannot choose.
    pub fn new(team: &'a TeamName, name: WorkspaceName, binding: Option<&'a Binding>) -> Self {
        let roots = binding.map(|it| (Some(&it.repository), &it.dir)).into_iter().collect();
        Self { team, name, roots, settings: None }
    }

    #[must_use]
    pub fn with(mut self, root: Option<&'a RootId>, config: &'a Config) -> Self {
        let repository = |root| config.repository_of(self.team, root).map(|it| &it.name);
        self.roots.extend(root.map(|root| (repository(root), &root.dir)));
        self
    }
}

/// Selects workspaces. A target must match every list that is not empty.
#[derive(Clone, Copy, Default)]
pub struct Selector<'a> {
    pub teams: &'a [TeamName],
    pub workspaces: &'a [WorkspaceGlob],
    pub repositories: &'a [RepositoryName],
    pub paths: &'a [PathPattern],
    pub tags: Option<&'a Tags>,
}

impl<'a> From<&'a VariableScope> for Selector<'a> {
    fn from(VariableScope { workspaces, repository, paths }: &'a VariableScope) -> Self {
        Self { teams: &[], workspaces, repositories: repository.as_slice(), paths, tags: None }
    }
}

fn admits<T>(list: &[T], matches: impl Fn(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(matches)
}

impl Selector<'_> {
    pub fn selects(&self, target: &Target<'_>) -> bool {
        let selects_root = |&(repository, dir): &(Option<&RepositoryName>, &RelativePath)| {
            admits(self.repositories, |name| Some(name) == repository)
                && admits(self.paths, |pattern| pattern.matches(dir))
        };
        admits(self.teams, |team| team == target.team)
            && self.tags.is_none_or(|tags| {
                tags.is_empty() || target.settings.is_some_and(|it| it.has_tags(tags))
            })
            && admits(self.workspaces, |glob| glob.matches(&target.name))
            && (self.repositories.is_empty() && self.paths.is_empty()
                || target.roots.iter().any(selects_root))
    }

    /// For rules that restrict, where selecting too much is the safe error. So a template's workspace
    /// counts by both its names, and the root of a job counts beside the workspace's own.
    pub fn guards(&self, workspace: &Workspace, root: Option<&RootId>, config: &Config) -> bool {
        let mut target = Target::of_workspace(workspace, config).with(root, config);
        // The files of a remote run come with no other path.
        let dir = &workspace.settings.working_directory;
        target.roots.extend((*dir != RelativePath::default()).then_some((None, dir)));
        self.selects(&target) || self.selects(&Target { name: workspace.name.clone(), ..target })
    }

    /// Whether the selector filters by workspace name, repository or path.
    pub fn is_narrow(&self) -> bool {
        !(self.workspaces.is_empty() && self.repositories.is_empty() && self.paths.is_empty())
    }

    /// A warning for each glob that selects none of `targets`. `rule` names the selector's rule.
    pub fn unmatched(&self, rule: &str, targets: &[Target<'_>]) -> Vec<String> {
        use std::slice::from_ref;
        let names = self.workspaces.iter().map(|glob| {
            (format!("name `{glob}`"), Selector { workspaces: from_ref(glob), ..*self })
        });
        let paths = self.paths.iter().map(|pattern| {
            (format!("path `{pattern}`"), Selector { paths: from_ref(pattern), ..*self })
        });
        names
            .chain(paths)
            .filter(|(_, alone)| !targets.iter().any(|target| alone.selects(target)))
            .map(|(glob, _)| format!("{rule} selects no workspace by the {glob}"))
            .collect()
    }
}

impl Config {
    /// Each rule's selector, with the rule's name for messages.
    pub fn selectors(&self) -> impl Iterator<Item = (String, Selector<'_>)> {
        let hooks = self.hooks.iter().map(|it| (format!("hook `{}`", it.name), it.selector()));
        let drift = (1..).zip(&self.drift);
        let drift = drift.map(|(number, it)| (format!("drift rule {number}"), it.selector()));
        let channels = self.notifications.iter();
        let rules =
            self.approvals.iter().map(|it| (format!("approval rule `{}`", it.name), it.selector()));
        let policies =
            self.policies.iter().map(|it| (format!("policy set `{}`", it.name), it.selector()));
        hooks
            .chain(rules)
            .chain(policies)
            .chain(drift)
            .chain(channels.map(|it| (format!("notification `{}`", it.name), it.selector())))
    }
}
