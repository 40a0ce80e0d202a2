//! People who use pull requests, templates, drift checks and triggers during the storm.

use std::sync::Arc;

use futures_util::future::{join, join_all};
use serde_json::json;
use tfleet_api_types::{Action, BuildRequest, DriftRequest, LifecycleStatus, UploadKind};
use tfleet_config::DriftSettings;
use tfleet_ports::{Account, Comment, ForgeEvent, Pull, PullStatus};
use tfleet_types::{Principal, TeamName, TemplateName, WorkspaceName};

use crate::forge::commit;
use crate::functions::call;
use crate::world::World;

/// The team's daily budget, which has room for two started workspaces out of three.
pub(crate) const BUDGET: u64 = 25;
const CHECKED_FOR_DRIFT: [&str; 3] = ["w1", "w2", "t1"];

impl World {
    pub(crate) async fn use_features(self: &Arc<Self>) {
        // All at once would crowd the fleet so much that few jobs ran during the storm.
        match self.pick(1..=3) {
            1 => drop(join(self.work_on_pull(1), self.work_on_pull(2)).await),
            2 => drop(join(self.use_template(), self.set_drift_checks(Some(90_000))).await),
            _ => self.use_layers().await,
        }
    }

    /// Turns the checks off, and waits for the results of the last ones, which may yet start a
    /// correction.
    pub(crate) async fn end_drift_checks(self: &Arc<Self>) {
        self.set_drift_checks(None).await;
        for _ in 0..100 {
            self.drain(false).await;
            let mut is_under_way = false;
            for name in CHECKED_FOR_DRIFT {
                let show = call!(
                    [] | api | {
                        let name = name.parse().unwrap();
                        tfleet_drift::show_drift(api, &Principal::admin(), &name).await
                    }
                );
                is_under_way |= self.insist(show).await.unwrap().running.is_some();
            }
            if !is_under_way {
                return;
            }
            self.pause(60_000..=60_000).await;
        }
        self.oracle.lock().check_rule(false, || "a drift check never ends".into());
    }

    async fn set_drift_checks(self: &Arc<Self>, every_ms: Option<u64>) {
        for name in CHECKED_FOR_DRIFT {
            let set = call!(
                [] | api | {
                    let settings = Some(DriftSettings { every_ms, correct: true, follow: false });
                    let (name, request) = (name.parse().unwrap(), DriftRequest { settings });
                    tfleet_drift::set_drift(api, &Principal::admin(), &name, &request).await
                }
            );
            self.insist(set).await.unwrap();
        }
    }

    async fn work_on_pull(self: &Arc<Self>, number: u64) {
        let author = Account { id: 1, login: "author".into() };
        let mut pull = Pull {
            number,
            state: PullStatus::Open,
            author: author.clone(),
            head: commit(0),
            head_ref: format!("refs/pull/{number}/head").parse().unwrap(),
            base: "refs/heads/main".parse().unwrap(),
            is_draft: false,
            is_fork: false,
            status_target: commit(0).into(),
        };
        for step in 0..4 {
            self.pause(0..=60_000).await;
            // Most people wait for the plan, though not for ever.
            for _ in 0..if step == 0 || self.one_in(4) { 0 } else { 40 } {
                if !self.repository.lock().is_planned(&pull) {
                    self.pause(5000..=15_000).await;
                }
            }
            let id = 100 * number + step;
            let mut event = ForgeEvent::Pull { number };
            if step == 0 || self.one_in(5) {
                (pull.head, pull.status_target) = (commit(id), commit(id).into());
            } else if step < 3 || self.one_in(2) {
                let (author, written_at) = (author.clone(), self.time.now());
                let comment = Comment { id, author, body: "tfleet apply".into(), written_at };
                event = ForgeEvent::Comment { number, comment };
            } else {
                let before = commit(self.repository.lock().merges);
                self.repository.lock().merges += 1;
                pull.state =
                    PullStatus::Merged { at: self.time.now(), base_before: before.clone() };
                self.deliver(ForgeEvent::Push { branch: pull.base.clone(), before: Some(before) });
            }
            self.repository.lock().pulls.insert(number, pull.clone());
            self.deliver(event);
        }
    }

    /// Webhooks arrive late, and so out of order.
    fn deliver(self: &Arc<Self>, event: ForgeEvent) {
        self.trace(|| format!("on the forge: {event:?}"));
        self.spawn(async move |world| {
            world.pause(0..=if world.one_in(4) { 60_000 } else { 1000 }).await;
            let pulls = world.pulls.lock().clone().unwrap();
            let deliver = call!(
                [pulls, event] | api | {
                    pulls.record(&api.config().repositories[0], event).await.map(drop)
                }
            );
            world.insist(deliver).await.unwrap();
        });
    }

    async fn use_template(self: &Arc<Self>) {
        let bundle = self.upload(UploadKind::Bundle, "files".into()).await.unwrap();
        let template: TemplateName = "box".parse().unwrap();
        let push = call!(
            [template, bundle] | api | {
                let (admin, team) = (Principal::admin(), TeamName::default());
                let budget = serde_json::from_value(json!({"of": "team", "limit": BUDGET}))?;
                tfleet_templates::set_budget(api, &admin, &team, &budget).await?;
                let source =
                    json!({"type": "upload", "bundle": bundle, "dir": "", "location": "box"});
                let request = serde_json::from_value(json!({ "source": source }))?;
                let by = Principal { name: "user-push".into(), ..admin };
                tfleet_templates::push(api, &by, &template, &request, Some("push")).await
            }
        );
        let Ok(pushed) = self.insist(push).await else { return };
        while !self.oracle.lock().status_of(&pushed.job.id).is_final() {
            self.pause(1000..=10_000).await;
        }
        join_all(["t1", "t2", "t3"].map(|name| self.build(name.parse().unwrap(), &template))).await;
    }

    /// Each request has an actor of its own, by which the oracle finds a second job for it.
    async fn build(self: &Arc<Self>, name: WorkspaceName, template: &TemplateName) {
        let mut request = BuildRequest::new(Action::Create);
        request.template = Some(template.clone());
        for step in 0..self.pick(1..=4) {
            let by = Principal { name: format!("user-{name}-{step}"), ..Principal::admin() };
            let build = call!(
                [by, name, request] | api | {
                    tfleet_templates::request_build(api, &by, &name, &request, Some(&by.name)).await
                }
            );
            // A workspace whose creation failed refuses most actions.
            let _ = self.insist(build).await;
            self.pause(0..=120_000).await;
            let actions = [Action::Start, Action::Stop, Action::Stop, Action::Delete];
            request = BuildRequest::new(actions[self.pick(0..=3) as usize]);
        }
    }

    /// Once all jobs have ended, each build is settled and the budget holds what they cost.
    pub(crate) async fn check_template_accounts(self: &Arc<Self>) {
        let read = call!(
            [] | api | {
                let (admin, (filter, page)) = (Principal::admin(), Default::default());
                let all =
                    tfleet_templates::list_lifecycles(api, &admin, &filter, &page).await?.items;
                Ok((all, tfleet_templates::show_budgets(api, &admin, &admin.team).await?.spent))
            }
        );
        let (workspaces, spent) = self.insist(read).await.unwrap();
        let cost: u64 = workspaces.iter().map(|it| it.daily_cost).sum();
        let mut oracle = self.oracle.lock();
        oracle.check_rule(spent == cost, || format!("{spent} is booked for a cost of {cost}"));
        for workspace in workspaces {
            use LifecycleStatus::{Deleting, Starting, Stopping};
            let is_settled = !matches!(workspace.status, Starting | Stopping | Deleting);
            oracle.check_rule(is_settled, || format!("a build stays {:?}", workspace.status));
        }
    }
}
