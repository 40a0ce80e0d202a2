//! Many applies, while everything around them fails. `TFLEET_CLUSTER_APPLIES` says how many.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::site::{Kubernetes, Site};
use crate::support::*;

#[test]
fn every_apply_ends_once_and_keeps_its_state_through_kills_outages_and_evictions() {
    let count: usize = std::env::var("TFLEET_CLUSTER_APPLIES").map_or(30, |it| it.parse().unwrap());
    let mut site = Site::new();
    let kubernetes = Kubernetes::install(
        &site,
        json!({"runners": {"pools": [{"max": 4, "boot_timeout": "1m"}]}}),
    );
    kubernetes.add_servers(&mut site, 3);
    site.write(
        "root/main.tf",
        "variable name {}\n".to_owned()
            + &provisioned("it", "echo ${var.name} >> /cloud/made; sleep 1", ""),
    );
    site.json("pool pause default");
    let submit = |number| {
        site.json(&format!(
            "apply root --workspace w{number} --var name=w{number} --auto-approve --detach"
        ))
    };
    let jobs = Vec::from_iter((0..count).map(submit));
    site.json("pool resume default");

    let (mut cut_off, mut evictions) = (None, 0);
    for (round, begun) in (2..count * 4 / 5).step_by(3).enumerate() {
        wait_until("more applies have begun", || {
            site.read("../cloud/made").lines().count() >= begun
        });
        let host = round % 3;
        match round % 5 {
            0 => {
                site.stop_server(host, Signal::SIGKILL);
                site.start_server(host, "127.0.0.1:0");
            }
            1 => {
                site.cut_off(host);
                cut_off = Some(host);
            }
            2 | 4 => {
                cut_off.take().into_iter().for_each(|host| site.reconnect(host));
                let pods = kubernetes.list("pods");
                evictions += pods
                    .iter()
                    .filter(|it| it["status"]["phase"] == "Running")
                    .take(1)
                    .filter(|it| kubernetes.evict(it))
                    .count();
            }
            _ => site.postgres.restart(),
        }
    }
    cut_off.into_iter().for_each(|host| site.reconnect(host));

    let ended = Vec::from_iter(jobs.iter().map(|job| site.ended(job)));
    let made = site.read("../cloud/made");
    for job in &ended {
        let workspace = text(&job["workspace"]);
        let times = made.lines().filter(|it| *it == workspace).count();
        assert!(
            times <= 1 && (job["status"] == "failed" || job["status"] == "succeeded" && times == 1),
            "{times} times: {job:#}"
        );
        if times == 1 {
            assert_eq!(
                instances(
                    &site.run(&format!("state pull --workspace {workspace}")).exits(0).json()
                )
                .len(),
                1,
                "{job:#}"
            );
        }
    }
    let failed = Vec::from_iter(
        ended.iter().filter(|job| job["status"] == "failed").map(|job: &Value| &job["error"]),
    );
    println!("{count} applies, {evictions} evictions, {} failed", failed.len());
    assert!(evictions > 0 && failed.len() <= evictions, "{failed:#?}");
    site.server(0).wait_for_zero_runners();
    wait_until("no pod is left", || kubernetes.list("pods").is_empty());
}
