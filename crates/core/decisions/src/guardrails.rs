//! The approval rules and policies of a workspace, and whether a plan has met them.

use std::collections::BTreeSet;

use tfleet_api_types::{ReviewView, RuleView};
use tfleet_config::{ApprovalRule, ChangeKind, Config, Repository};
use tfleet_types::{
    Digest, Enforcement, GroupName, Job, PlanApproval, Principal, Problem, ProblemCode, Role,
    Workspace,
};

/// The policy sets that cover a workspace.
#[derive(Debug, Clone, PartialEq)]
pub struct PolicyVersion {
    pub digest: Digest,
    /// The names of those that are not advisory.
    pub enforced: BTreeSet<String>,
}

/// A way to change a workspace without a plan that could be reviewed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Bypass {
    /// It changes or abandons the state.
    State,
    /// It can create resources.
    Resources,
}

pub struct Guardrails<'a> {
    config: &'a Config,
    workspace: Workspace,
    rules: Vec<&'a ApprovalRule>,
    /// The repository whose `require` asks for one approval.
    reviewed: Option<&'a Repository>,
    pub policies: Option<PolicyVersion>,
}

pub(crate) fn forbidden(message: String) -> Problem {
    Problem::new(ProblemCode::Forbidden, message)
}

impl<'a> Guardrails<'a> {
    pub fn new(
        workspace: &Workspace,
        job: Option<&Job>,
        policies: Option<PolicyVersion>,
        config: &'a Config,
    ) -> Self {
        let root = job.and_then(|job| job.spec.root.as_ref());
        Self {
            config,
            workspace: workspace.clone(),
            rules: config
                .approvals
                .iter()
                .filter(|rule| rule.selector().guards(workspace, root, config))
                .collect(),
            reviewed: config
                .reviewed_repository(workspace)
                .filter(|_| job.is_none_or(|it| !it.review.meets_requirements)),
            policies,
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.has_approvals() && self.policies.is_none()
    }

    pub fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    pub fn has_approvals(&self) -> bool {
        self.has_rules() || self.reviewed.is_some()
    }

    /// The names of all that can stop an apply, the approval rules first.
    fn names(&self) -> impl Iterator<Item = String> {
        let rules = self.rules.iter().map(|rule| format!("rule `{}`", rule.name));
        let sets = self
            .policies
            .iter()
            .flat_map(|it| &it.enforced)
            .map(|set| format!("policy set `{set}`"));
        rules.chain(self.reviewed.map(name_of_require)).chain(sets)
    }

    fn needs_broken_glass(&self, why: String, instead: &str) -> Problem {
        let name = &self.workspace.name;
        forbidden(why).hint(format!(
            "{instead}an admin can run `tfleet break-glass {name} --reason TEXT` first"
        ))
    }

    /// Refuses `action`, which has no plan. The caller checks whether the glass is broken.
    pub fn check_bypass(&self, bypass: Bypass, action: &str) -> Result<(), Problem> {
        let Some(guard) =
            self.names().next().filter(|_| bypass == Bypass::Resources || self.has_rules())
        else {
            return Ok(());
        };
        let why = format!(
            "{guard} covers workspace `{}`, so nobody may {action} without a reviewed plan",
            self.workspace.name
        );
        Err(self.needs_broken_glass(
            why,
            if bypass == Bypass::State {
                "use a `moved`, `removed` or `import` block; or "
            } else {
                ""
            },
        ))
    }

    /// Refuses a change to the workspace after which less would cover it.
    pub fn check_kept(&self, after: &Self) -> Result<(), Problem> {
        let Some(lost) = self.names().find(|name| after.names().all(|it| it != *name)) else {
            return Ok(());
        };
        Err(self.needs_broken_glass(
            format!("{lost} covers workspace `{}`, and would no longer do so", self.workspace.name),
            "",
        ))
    }

    /// `None` if applying the plan would change nothing.
    pub(crate) fn change_kind(&self, plan: &Job) -> Option<ChangeKind> {
        let (workspace, summary) = (&self.workspace, plan.progress.plan.as_ref()?);
        // Another root could take the workspace out of a rule, and another backend abandons its state.
        let has_other_root =
            plan.spec.root.iter().zip(&workspace.root).any(|(new, old)| !new.has_dir_of(old));
        let moves =
            workspace.has_state() && (has_other_root || plan.progress.backend != workspace.backend);
        if summary.changes.destroy > 0 || summary.forgets > 0 || moves && self.has_rules() {
            return Some(ChangeKind::Destructive);
        }
        summary.has_changes.then_some(ChangeKind::Any)
    }

    pub(crate) fn rules_for(&self, plan: &Job) -> impl Iterator<Item = &ApprovalRule> {
        let kind = self.change_kind(plan);
        self.rules.iter().copied().filter(move |rule| Some(rule.changes) <= kind)
    }

    pub(crate) fn may_approve(&self, who: &Principal, group: Option<&GroupName>) -> bool {
        group.map_or(who.role >= Role::Applier && !who.is_forge_account(), |group| {
            self.config.is_in_group(who, group)
        })
    }

    /// Each rule that covers the plan, with the approvals that count for it.
    pub(crate) fn tally(&self, plan: &Job, apply: Option<&Job>) -> Vec<RuleView> {
        // Whoever applies a plan that tfleet made by itself may be the one who caused it.
        let is_automatic = plan.origin.is_a_rerun() || plan.requester().is_webhook();
        let requester = apply.filter(|_| is_automatic).unwrap_or(plan).requester();
        let count = |rule, group: Option<&GroupName>, count| {
            let mut people = vec![&requester];
            for PlanApproval { by, .. } in
                [plan].into_iter().chain(apply).flat_map(|it| &it.review.approvals)
            {
                if self.may_approve(by, group)
                    && people.iter().all(|it| it.shared_person(by).is_none())
                {
                    people.push(by);
                }
            }
            RuleView {
                rule,
                group: group.cloned(),
                count,
                approved_by: people[1..].iter().map(|it| it.name.clone()).collect(),
            }
        };
        let rules = self
            .rules_for(plan)
            .filter(|it| it.count > 0)
            .map(|it| count(format!("rule `{}`", it.name), it.group.as_ref(), it.count));
        let require = self.reviewed.filter(|_| self.change_kind(plan).is_some());
        rules.chain(require.map(|it| count(name_of_require(it), None, 1))).collect()
    }

    fn check_applier(&self, plan: &Job, who: &Principal) -> Result<(), Problem> {
        for ApprovalRule { name: rule, apply_group, .. } in self.rules_for(plan) {
            let name = &who.name;
            if who.is_forge_account() {
                return Err(forbidden(format!(
                    "rule `{rule}` covers this root, and the account {name} is tied to no member"
                ))
                .hint("`forge_accounts` in the server's config ties it to one"));
            }
            if let Some(group) =
                apply_group.as_ref().filter(|group| !self.config.is_in_group(who, group))
            {
                return Err(forbidden(format!(
                    "rule `{rule}` lets only group `{group}` apply, and {}",
                    outsider(who)
                )));
            }
        }
        Ok(())
    }

    /// Whether `apply` may apply the plan now. The code `NeedsApproval` means that people can change that.
    pub fn check_plan(&self, plan: &Job, apply: Option<&Job>) -> Result<(), Problem> {
        let (id, mut level) = (&plan.id, None);
        if let Some(policies) = &self.policies {
            let is_current = |it: &&tfleet_types::Verdict| {
                it.policies == policies.digest
                    && Some(&it.plan) == plan.artifacts.plan_json.as_ref()
            };
            let stale = || {
                Problem::new(
                    ProblemCode::Stale,
                    format!(
                        "the plan of {id} is stale: the policies have changed since it was made"
                    ),
                )
                .hint("plan again")
            };
            level = plan.review.verdict.as_ref().filter(is_current).ok_or_else(stale)?.level;
        }
        if level == Some(Enforcement::HardMandatory) {
            return Err(forbidden(format!("a policy refuses the plan of {id}"))
                .hint(format!("`tfleet job show {id}` says why")));
        }
        if apply.is_some_and(|it| it.review.break_glass.is_some()) {
            return Ok(());
        }
        apply.map_or(Ok(()), |apply| self.check_applier(plan, &apply.requester()))?;

        let mut lacking: Vec<_> = self
            .tally(plan, apply)
            .iter()
            .filter(|it| !it.is_met())
            .map(ToString::to_string)
            .collect();
        let mut steps =
            Vec::from_iter((!lacking.is_empty()).then(|| format!("`tfleet approve {id}`")));
        if level == Some(Enforcement::SoftMandatory) && plan.review.policy_override.is_none() {
            lacking.push("a policy needs an override".into());
            steps.push(format!("`tfleet policy override {id} --reason TEXT`"));
        }
        if lacking.is_empty() {
            return Ok(());
        }
        let problem = Problem::new(
            ProblemCode::NeedsApproval,
            format!("the plan of {id} is not approved: {}", lacking.join(", and ")),
        );
        Err(problem
            .hint(format!("have someone other than the requester run {}", steps.join(" and "))))
    }

    /// Where a plan that could still be applied stands.
    pub fn view(&self, plan: &Job, apply: Option<&Job>) -> ReviewView {
        ReviewView {
            rules: self.tally(plan, apply),
            blocker: self.check_plan(plan, apply).err(),
            ..recorded_review(plan)
        }
    }
}

/// What a job's own record says, whatever the rules are now.
pub fn recorded_review(job: &Job) -> ReviewView {
    let tfleet_types::Review { approvals, verdict, policy_override, break_glass, .. } =
        job.review.clone();
    ReviewView { verdict, policy_override, approvals, break_glass, ..ReviewView::default() }
}

fn name_of_require(repository: &Repository) -> String {
    format!("the `require` of repository `{}`", repository.name)
}

/// Says why `who` does not count as a member of a group.
pub(crate) fn outsider(who: &Principal) -> String {
    match Vec::from_iter(who.people().skip(1).filter(|it| *it != who.name)).join(", ") {
        admins if admins.is_empty() => format!("{} is not in it", who.name),
        admins => {
            format!("{} is not in it, or the admin who made their token is not: {admins}", who.name)
        }
    }
}
