//! Reads a pod's status.

use k8s_openapi::api::core::v1::{Pod, PodStatus};
use kube::ResourceExt;
use tfleet_types::{Machine, Timestamp};

use crate::spec::RUNNER_LABEL;

/// Whether the kubelet has confirmed that no container runs, or ever will.
pub(crate) fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|it| it.phase.as_deref()), Some("Succeeded" | "Failed"))
}

fn obstacle(status: &PodStatus) -> Option<String> {
    let states = || status.container_statuses.iter().flatten().filter_map(|it| it.state.as_ref());
    let of_pod = status.reason.as_ref().map(|_| (&status.reason, &status.message));
    let unscheduled = status
        .conditions
        .iter()
        .flatten()
        .filter(|it| it.type_ == "PodScheduled" && it.status == "False");
    let waiting = states()
        .filter_map(|it| it.waiting.as_ref())
        .filter(|it| it.reason.as_deref() != Some("ContainerCreating"));
    let failed = states().filter_map(|it| it.terminated.as_ref()).filter(|it| it.exit_code != 0);
    let mut causes = of_pod
        .into_iter()
        .chain(unscheduled.map(|it| (&it.reason, &it.message)))
        .chain(waiting.map(|it| (&it.reason, &it.message)))
        .chain(failed.map(|it| (&it.reason, &it.message)));
    causes.next().map(|(reason, message)| {
        Vec::from_iter([reason, message].into_iter().flatten().map(|it| it.trim())).join(": ")
    })
}

pub(crate) fn machine_of(pod: &Pod) -> Option<Machine> {
    let created = pod.creation_timestamp()?.0.as_millisecond();
    Some(Machine {
        id: pod.name_any().parse().ok()?,
        runner: pod.labels().get(RUNNER_LABEL)?.parse().ok(),
        started_at: Timestamp::from_millis(created.try_into().ok()?),
        // An evicted pod may still be saving its state, but takes no more work.
        stopped: has_ended(pod) || pod.metadata.deletion_timestamp.is_some(),
        obstacle: pod.status.as_ref().and_then(obstacle),
    })
}
