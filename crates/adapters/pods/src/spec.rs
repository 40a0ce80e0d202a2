//! A pool's settings, and the pod that they make.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::{
    Affinity, EnvFromSource, Pod, ResourceRequirements, Toleration, TopologySpreadConstraint,
    Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::Deserialize;
use serde_json::{Value, json};
use tfleet_ports::Shape;
use tfleet_types::{MachineId, RunnerId};

pub(crate) const FLEET_LABEL: &str = "tfleet.io/fleet";
pub(crate) const RUNNER_LABEL: &str = "tfleet.io/runner";
/// The key of the launch data in the pod's Secret.
pub(crate) const LAUNCH_FILE: &str = "launch.json";
/// Time for the agent to upload the state once the engine has stopped.
const TIME_TO_REPORT: Duration = Duration::from_secs(60);

/// The `compute` table of a pool. Nested values are as in a pod's spec.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PodSettings {
    pub image: String,
    /// Where pods reach a server.
    pub api_url: Option<String>,
    /// A file in the pod with the CA of the server's certificate.
    ca_file: Option<String>,
    pub(crate) namespace: Option<String>,
    pub service_account: Option<String>,
    resources: ResourceRequirements,
    node_selector: BTreeMap<String, String>,
    tolerations: Vec<Toleration>,
    affinity: Option<Affinity>,
    topology_spread_constraints: Vec<TopologySpreadConstraint>,
    priority_class: Option<String>,
    runtime_class: Option<String>,
    image_pull_secrets: Vec<String>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    env_from: Vec<EnvFromSource>,
    volumes: Vec<Volume>,
    volume_mounts: Vec<VolumeMount>,
    /// Defaults to the image's user.
    user: Option<u32>,
}

pub(crate) struct NewPod<'a> {
    pub(crate) name: &'a MachineId,
    pub(crate) runner: &'a RunnerId,
    pub(crate) fleet: &'a str,
    pub(crate) shape: &'a Shape,
    /// How long an interrupted engine has to stop.
    pub(crate) cancel_grace: Duration,
}

impl PodSettings {
    fn resources_for(&self, Shape { asked, .. }: &Shape) -> ResourceRequirements {
        let mut resources = self.resources.clone();
        for (name, amount, unit) in [
            ("cpu", asked.cpu, ""),
            ("memory", asked.memory_mib, "Mi"),
            ("ephemeral-storage", asked.disk_gib, "Gi"),
        ] {
            for list in [&mut resources.requests, &mut resources.limits] {
                list.get_or_insert_default()
                    .extend(amount.map(|it| (name.to_owned(), Quantity(format!("{it}{unit}")))));
            }
        }
        resources
    }

    fn container(&self, NewPod { name, shape, cancel_grace, .. }: &NewPod<'_>) -> Value {
        let last_chance = (*cancel_grace + TIME_TO_REPORT).as_secs();
        let line = format!(
            "agent run --shield --machine={name} --launch-file=/launch/{LAUNCH_FILE} --last-chance={last_chance}s \
             --dir=/data/agent --work-dir=/data/work --engine-dir=/data/engines --own-dir=/tmp"
        );
        let ca_file = self.ca_file.iter().map(|file| format!("--ca-file={file}"));
        let own = [("data", "/data"), ("tmp", "/tmp"), ("launch", "/launch")]
            .map(|(name, path)| json!({"name": name, "mountPath": path}));
        json!({
            "name": "agent",
            "image": shape.asked.image.as_ref().map_or(self.image.as_str(), |it| it.as_str()),
            "args": Vec::from_iter(line.split(' ').map(String::from).chain(ca_file)),
            "env": [{"name": "HOME", "value": "/tmp"}],
            "envFrom": self.env_from,
            "resources": self.resources_for(shape),
            "volumeMounts": Vec::from_iter(own.into_iter().chain(self.volume_mounts.iter().map(|it| json!(it)))),
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        })
    }

    /// It meets the `restricted` Pod Security Standard, unless `volumes` do not.
    pub(crate) fn pod(&self, new: &NewPod<'_>) -> serde_json::Result<Pod> {
        let NewPod { name, runner, fleet, shape, cancel_grace } = new;
        let Self { mut labels, mut annotations, mut node_selector, user, .. } = self.clone();
        let ours = [
            ("app.kubernetes.io/name", "tfleet-runner"),
            (FLEET_LABEL, fleet),
            (RUNNER_LABEL, runner.as_str()),
        ];
        labels.extend(ours.map(|(key, value)| (key.into(), value.into())));
        if !shape.interruptible {
            for (key, value) in [
                ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
                ("karpenter.sh/do-not-disrupt", "true"),
            ] {
                annotations.entry(key.into()).or_insert(value.into());
            }
        }
        node_selector.extend(
            shape
                .asked
                .instance_type
                .iter()
                .map(|it| ("node.kubernetes.io/instance-type".into(), it.to_string())),
        );
        let own = [
            json!({"name": "data", "emptyDir": {}}),
            json!({"name": "tmp", "emptyDir": {}}),
            json!({"name": "launch", "secret": {"secretName": name}}),
        ];
        serde_json::from_value(json!({
            "metadata": {"name": name, "labels": labels, "annotations": annotations},
            "spec": {
                "containers": [self.container(new)],
                "volumes": Vec::from_iter(own.into_iter().chain(self.volumes.iter().map(|it| json!(it)))),
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": (*cancel_grace + TIME_TO_REPORT).as_secs(),
                "activeDeadlineSeconds": shape.max_life.map(|it| it.as_secs()),
                "serviceAccountName": self.service_account,
                "automountServiceAccountToken": self.service_account.is_some(),
                "enableServiceLinks": false,
                "nodeSelector": node_selector,
                "tolerations": self.tolerations,
                "affinity": self.affinity,
                "topologySpreadConstraints": self.topology_spread_constraints,
                "priorityClassName": self.priority_class,
                "runtimeClassName": self.runtime_class,
                "imagePullSecrets": Vec::from_iter(self.image_pull_secrets.iter().map(|name| json!({"name": name}))),
                "securityContext": {"runAsNonRoot": true, "runAsUser": user, "seccompProfile": {"type": "RuntimeDefault"}},
            },
        }))
    }
}
