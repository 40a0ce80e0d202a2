//! The statuses that keep an unapplied change from being merged: in GitLab's pipelines, and in
//! GitHub's merge queue.

use tfleet_test_forges::Kind;
use tfleet_test_forges::User::Author;

use super::on_forges;
use super::project::holding;
use super::world::{LAX, World};
use crate::support::*;

#[test]
fn each_new_gitlab_pipeline_waits_for_the_apply_and_none_is_left_running() {
    let world = World::start(Kind::GitLab, "require = ['mergeable']\non_push = 'apply'", &[]);
    let site = &world.site;
    site.require_statuses(&[]);
    let (pull, _) = world.planned("change", &[("a/main.tf", &holding("1"))]);
    let only_the_head_pipeline_waits = || {
        wait_until("only the head pipeline waits, and only for the apply", || {
            let jobs = site.head_pipeline(pull);
            let is = |name, states: &[&str]| {
                jobs.get(name).is_some_and(|it| states.contains(&&*it.state))
            };
            is("tfleet/plan", &["success"])
                && is("tfleet/apply", &["pending", "running"])
                && site.running_pipelines() == 1
        });
    };
    for tests_the_merge in [false, true] {
        site.run_pipeline(pull, tests_the_merge);
        only_the_head_pipeline_waits();
    }
    world.push("change", &[("a/main.tf", &holding("2"))]);
    site.run_pipeline(pull, true);
    only_the_head_pipeline_waits();
    world.say(Author, pull, "tfleet apply", "Applied 1 of 1");
    site.merge(pull);
    world.status(&world.main_commit(), "tfleet/apply", "success");

    let (abandoned, _) = world.planned("abandoned", &[("b/main.tf", &holding("1"))]);
    site.close(abandoned);
    let broken = world.push("main", &[(".tfleet.yaml", "roots: 7")]);
    world.status(&broken, "tfleet/apply", "failure");
    wait_until("every pipeline has ended", || site.running_pipelines() == 0);

    site.reopen(abandoned);
    wait_until("it waits for its apply again", || site.running_pipelines() == 1);
}

on_forges!(merge_queue_gets_the_statuses_of_the_head: token = GitHub, app = GitHubApp);

fn merge_queue_gets_the_statuses_of_the_head(kind: Kind) {
    let world = World::start(kind, LAX, &[]);
    world.site.require_statuses(&["tfleet/plan", "tfleet/apply"]);
    let (pull, _) = world.planned("change", &[("a/main.tf", &holding("1"))]);
    world.status(&world.site.enqueue(pull), "tfleet/apply", "pending");
    world.say(Author, pull, "tfleet apply", "Applied 1 of 1");

    // The queue makes a new commit whenever a pull request ahead of this one leaves the queue.
    world.push("main", &[("README.md", "Changed")]);
    world.status(&world.site.enqueue(pull), "tfleet/apply", "success");
    world.site.merge(pull);
}
