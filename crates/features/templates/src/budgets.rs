//! Daily budgets. A team's and an owner's spending is updated in the same transaction as the
//! workspace, so two builds cannot both take the remaining budget.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tfleet_api_types::{BudgetRequest, BudgetScope, BudgetsView, OwnerBudget};
use tfleet_control::feature::{Db, Stored, Tx};
use tfleet_control::{ApplyGate, AuditEvent, Control, Result};
use tfleet_decisions::JobSnapshot;
use tfleet_ports::Query;
use tfleet_types::{AuditAction, Principal, Problem, ProblemCode, TeamName};

use crate::lifecycle::Lifecycle;
use crate::records::accounts;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Account {
    pub(crate) team: TeamName,
    /// `None` for the team's own account.
    pub(crate) owner: Option<String>,
    limit: Option<u64>,
    /// In the team's account: the default limit for an owner who has none.
    each_owner: Option<u64>,
    /// Wide enough for any sum of costs.
    spent: u128,
}

impl Account {
    fn empty(team: &TeamName, owner: Option<&str>) -> Self {
        let (team, owner) = (team.clone(), owner.map(str::to_owned));
        Self { team, owner, limit: None, each_owner: None, spent: 0 }
    }

    fn spent(&self) -> u64 {
        self.spent.try_into().unwrap_or(u64::MAX)
    }
}

/// An account as it was read, and as it is to be.
struct Entry {
    before: Option<Stored<Account>>,
    after: Account,
}

impl Entry {
    async fn open(db: &Db, team: &TeamName, owner: Option<&str>) -> Result<Self> {
        let empty = Account::empty(team, owner);
        let mut before = db.get::<Account>(&(team.clone(), empty.owner.clone())).await?;
        // Members' names ignore case, so `Dev` and `dev` have one budget.
        if let (None, Some(owner)) = (&before, owner) {
            let all = db.list::<Account>(&Query::new(accounts(team), usize::MAX)).await?;
            before = all
                .into_iter()
                .find(|it| it.owner.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(owner)));
        }
        Ok(Self { after: before.as_deref().cloned().unwrap_or(empty), before })
    }

    fn shift(&mut self, from: u64, to: u64) {
        self.after.spent = self.after.spent.saturating_sub(from.into()) + u128::from(to);
    }

    /// Fails if spending has risen and now exceeds `limit`.
    fn check(&self, limit: Option<u64>, workspace: &Lifecycle) -> Result<(), Problem> {
        let (before, after) = (self.before.as_ref().map_or(0, |it| it.spent), self.after.spent);
        let Some(limit) = limit.filter(|&limit| after > before && after > limit.into()) else {
            return Ok(());
        };
        let (name, cost) = (&workspace.at.name, workspace.daily_cost);
        let whose = match &self.after.owner {
            Some(owner) => owner.clone(),
            None => format!("team `{}`", self.after.team),
        };
        let others = after.saturating_sub(cost.into());
        let message = format!(
            "over budget: workspace `{name}` would cost {cost} a day, and {whose} spends {others} \
             of a daily budget of {limit} on others"
        );
        Err(Problem::new(ProblemCode::OverBudget, message)
            .hint("nothing was applied; stop or delete a workspace, or see `tfleet budget`"))
    }

    fn close(self, tx: &mut Tx) -> Result<()> {
        let is_empty = self.after == Account::empty(&self.after.team, self.after.owner.as_deref());
        tx.change(self.before.as_ref(), Some(&self.after).filter(|_| !is_empty))
    }
}

/// Updates the accounts in `tx` as a workspace changes from `before` to `after`, whose cost or
/// owner may differ. With `within_limits`, it refuses an increase that exceeds a budget.
pub(crate) async fn update_accounts(
    db: &Db,
    (before, after): (&Lifecycle, &Lifecycle),
    within_limits: bool,
    tx: &mut Tx,
) -> Result<()> {
    let (team, old, new) = (&after.at.team, before.daily_cost, after.daily_cost);
    if old == new && before.owner == after.owner {
        return Ok(());
    }
    let (mut whole, mut own) =
        (Entry::open(db, team, None).await?, Entry::open(db, team, Some(&after.owner)).await?);
    whole.shift(old, new);
    if before.owner == after.owner {
        own.shift(old, new);
    } else {
        let mut former = Entry::open(db, team, Some(&before.owner)).await?;
        former.shift(old, 0);
        former.close(tx)?;
        own.shift(0, new);
    }
    if within_limits {
        // All prebuilt workspaces share one placeholder owner, so the default limit is skipped.
        let usual = whole.after.each_owner.filter(|_| !after.prebuilt);
        own.check(own.after.limit.or(usual), after)?;
        whole.check(whole.after.limit, after)?;
    }
    own.close(tx).and_then(|()| whole.close(tx))
}

/// The apply gate that reserves a build's cost in the transaction that grants its apply permit.
pub struct Budgets;

#[async_trait]
impl ApplyGate for Budgets {
    async fn check(&self, snapshot: &JobSnapshot<'_>, db: &Db, tx: &mut Tx) -> Result<()> {
        let job = &snapshot.job;
        if job.spec.kind.template().is_none() || !job.spec.kind.applies_a_plan() {
            return Ok(());
        }
        let before = db.get::<Lifecycle>(&snapshot.workspace.reference()).await?;
        let build = before.iter().flat_map(|it| &it.pending).find(|it| it.job == job.id);
        let (Some(before), Some(build), Some(plan)) = (&before, build, job.plan_summary()) else {
            return Err(Problem::conflict(format!(
                "{} is not a pending build of its workspace, or has reported no plan",
                job.id
            ))
            .into());
        };
        if plan.ai_task_count > 1 {
            let message = format!(
                "a workspace can have one `coder_ai_task`, and this has {}",
                plan.ai_task_count
            );
            return Err(Problem::invalid(message).into());
        }
        // If the apply fails, the old resources may be there beside some of the new.
        let daily_cost = before.daily_cost.max(plan.daily_cost);
        let after = Lifecycle { daily_cost, reserved_for: build.number, ..before.record.clone() };
        update_accounts(db, (before, &after), !build.is_exempt, tx).await?;
        tx.change(Some(before), Some(&after))
    }
}

pub async fn show_budgets(
    control: &Control,
    principal: &Principal,
    team: &TeamName,
) -> Result<BudgetsView> {
    if *team != principal.team {
        control.identity().check_admin_of(principal, team, "see the budgets").await?;
    }
    let all = control.db().list::<Account>(&Query::new(accounts(team), usize::MAX)).await?;
    let whole = all.iter().find(|account| account.owner.is_none());
    let each_owner = whole.and_then(|whole| whole.each_owner);
    let of_owner = |account: &Stored<Account>| {
        let owner = account.owner.clone()?;
        let usual = each_owner.filter(|_| owner != crate::prebuilds::OWNER);
        Some(OwnerBudget { owner, limit: account.limit.or(usual), spent: account.spent() })
    };
    Ok(BudgetsView {
        limit: whole.and_then(|whole| whole.limit),
        spent: whole.map_or(0, |whole| whole.spent()),
        each_owner,
        owners: all.iter().filter_map(of_owner).collect(),
    })
}

/// Lowering a limit does not stop running workspaces.
pub async fn set_budget(
    control: &Control,
    principal: &Principal,
    team: &TeamName,
    BudgetRequest { of, limit }: &BudgetRequest,
) -> Result<BudgetsView> {
    control.identity().check_admin_of(principal, team, "set the budgets").await?;
    let db = control.db();
    db.retrying(|| async {
        let owner = if let BudgetScope::Owner(owner) = of { Some(owner.as_str()) } else { None };
        let (mut entry, mut tx) = (Entry::open(db, team, owner).await?, Tx::default());
        match of {
            BudgetScope::EachOwner => entry.after.each_owner = *limit,
            BudgetScope::Team | BudgetScope::Owner(_) => entry.after.limit = *limit,
        }
        entry.close(&mut tx)?;
        db.commit(tx).await
    })
    .await?;
    let whose = match of {
        BudgetScope::Team => "the team",
        BudgetScope::EachOwner => "each owner",
        BudgetScope::Owner(name) => name.as_str(),
    };
    let detail = format!(
        "the budget of {whose} is {}",
        limit.map_or("unlimited".into(), |it| it.to_string())
    );
    control
        .audit_log()
        .audit(principal, AuditEvent::new(AuditAction::ChangedSettings, detail).in_team(team))
        .await?;
    show_budgets(control, principal, team).await
}
