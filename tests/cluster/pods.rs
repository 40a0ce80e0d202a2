//! Pods as runners, with the chart's config and rights.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use std::time::Duration;

use serde_json::json;
use tfleet_pods::PodCompute;
use tfleet_ports::{Shape, SystemClock, contract};

use crate::kubelet::IMAGE;
use crate::site::{Kubernetes, RUNNERS, Site};
use crate::support::*;

#[test]
fn pod_runs_a_job_says_why_it_cannot_and_saves_its_state_when_evicted() {
    let mut site = Site::new();
    let broken =
        |name: &str, compute| json!({"name": name, "tags": {"pool": name}, "compute": compute});
    let pools = json!([
        {"name": "default", "shapes": {"memory_mib": {"max": 4096}}},
        {"name": "warm", "tags": {"pool": "warm"}, "warm": 1},
        broken("far", json!({"node_selector": {"zone": "far"}})),
        broken("typo", json!({"image": "tfleet.test/typo"})),
        broken("host", json!({"volumes": [{"name": "host", "hostPath": {"path": "/"}}]})),
    ]);
    let kubernetes = Kubernetes::install(
        &site,
        json!({"runners": {"pools": pools}, "controller": {"image": "tfleet.test/kube"}}),
    );
    kubernetes.add_servers(&mut site, 1);
    let warm = site.wait_for_idle_runners(1);
    assert_eq!(
        site.json(&format!("apply --plan {}", site.plan("--tag pool=warm")))["outputs"]["value"]["value"],
        "first"
    );
    assert!(column(&site.json("job list"), "runner").contains(&&*warm[0]));
    site.json("pool drain warm");

    site.run("plan root --workspace w --tag pool=host").fails("violates PodSecurity");
    for (pool, cause) in
        [("far", "didn't match Pod's node affinity"), ("typo", "ErrImagePull: no such image")]
    {
        let job = site.detach(&format!("plan root --workspace w --tag pool={pool}"));
        wait_until(cause, || {
            site.server(0).get(&format!("jobs/{job}"))["waiting_for"].to_string().contains(cause)
        });
        site.json(&format!("job cancel {job}"));
    }
    site.server(0).wait_for_zero_runners();

    let slow =
        provisioned("slow", "touch /cloud/begun; sleep 600", "depends_on = [terraform_data.echo]");
    site.write("slow/main.tf", slow + ECHO);
    let apply =
        site.json("apply slow --workspace slow --auto-approve --shape memory_mib=2048 --detach");
    wait_until("the apply is under way", || site.path("../cloud/begun").exists());
    let [pod] = &kubernetes.list("pods")[..] else { panic!("not one pod") };
    assert_eq!(pod["spec"]["containers"][0]["resources"]["limits"]["memory"], "2Gi");
    assert_eq!(pod["spec"]["automountServiceAccountToken"], false);
    let launch = kubernetes
        .list("secrets")
        .into_iter()
        .find(|it| it["metadata"]["name"] == pod["metadata"]["name"])
        .unwrap();
    let launch: serde_json::Value = serde_json::from_slice(
        &BASE64_STANDARD.decode(text(&launch["data"]["launch.json"])).unwrap(),
    )
    .unwrap();
    assert!(!pod.to_string().contains(text(&launch["launch_token"])));
    assert!(kubernetes.evict(pod));
    assert_eq!(site.ended(&apply)["status"], "failed");
    assert_eq!(instances(&site.run("state pull --workspace slow").exits(0).json()).len(), 2);
    wait_until("nothing is left", || kubernetes.list("pods,secrets").is_empty());

    let settings = serde_json::from_value(json!({"image": IMAGE, "namespace": RUNNERS})).unwrap();
    let compute = PodCompute::new(
        kubernetes.client.clone(),
        [(Default::default(), settings)].into(),
        "contract".into(),
        Duration::ZERO,
    );
    block_on(contract::compute(&compute, &Shape::default(), &SystemClock));
}
