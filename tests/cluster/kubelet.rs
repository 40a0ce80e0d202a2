//! A stand-in for a node's kubelet. It runs each pod's arguments in bubblewrap, with the pod's volumes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{Node, Pod, Secret};
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::*;

pub(crate) const IMAGE: &str = "tfleet.test/tfleet";

pub(crate) struct Kubelet {
    /// Dropping it ends the thread.
    _alive: mpsc::Sender<()>,
}

struct Container {
    process: std::process::Child,
    terminated_at: Option<Instant>,
}

struct Worker {
    pods: Api<Pod>,
    secrets: Api<Secret>,
    files: Sandbox,
    /// Every pod can write here, as it can to a cloud.
    cloud: PathBuf,
    containers: BTreeMap<String, Container>,
}

impl Kubelet {
    pub(crate) fn start(client: &kube::Client, namespace: &str, cloud: PathBuf) -> Self {
        let room = json!({"cpu": "64", "memory": "64Gi", "pods": "100"});
        let node = json!({"metadata": {"name": "node"}, "status": {"capacity": room, "allocatable": room}});
        let nodes = Api::<Node>::all(client.clone());
        block_on(nodes.create(&Default::default(), &serde_json::from_value(node).unwrap()))
            .unwrap();
        block_on(nodes.patch(
            "node",
            &PatchParams::default(),
            &Patch::Merge(json!({"spec": {"taints": null}})),
        ))
        .unwrap();
        let (pods, secrets) = (
            Api::namespaced(client.clone(), namespace),
            Api::namespaced(client.clone(), namespace),
        );
        let mut worker = Worker {
            pods,
            secrets,
            files: Sandbox::new(TERRAFORM),
            cloud,
            containers: BTreeMap::new(),
        };
        let (alive, dropped) = mpsc::channel();
        std::thread::spawn(move || {
            while dropped.recv_timeout(Duration::from_millis(200))
                == Err(mpsc::RecvTimeoutError::Timeout)
            {
                for pod in block_on(worker.pods.list(&Default::default())).into_iter().flatten() {
                    worker.sync(&pod);
                }
            }
        });
        Self { _alive: alive }
    }
}

impl Worker {
    fn report(&self, name: &str, phase: &str, state: &Value) {
        let container = json!({"name": "agent", "state": state, "image": "", "imageID": "", "ready": false, "restartCount": 0});
        let status = json!({"status": {"phase": phase, "containerStatuses": [container]}});
        let _ =
            block_on(self.pods.patch_status(name, &PatchParams::default(), &Patch::Merge(status)));
    }

    fn sync(&mut self, pod: &Pod) -> Option<()> {
        let (name, grace) = (pod.name_any(), pod.metadata.deletion_grace_period_seconds);
        pod.spec.as_ref()?.node_name.as_ref()?;
        let Some(container) = self.containers.get_mut(&name) else {
            return match (grace, pod.status.as_ref()?.phase.as_deref()) {
                (Some(_), _) => {
                    block_on(self.pods.delete(&name, &DeleteParams::default().grace_period(0)))
                        .map(drop)
                        .ok()
                }
                (None, Some("Pending")) => self.start(pod),
                _ => None,
            };
        };
        if let Some(exit) = container.process.try_wait().unwrap() {
            self.containers.remove(&name);
            let state = json!({"terminated": {"exitCode": exit.code().unwrap_or(137), "message": self.files.read(&format!("{name}/log"))}});
            self.report(&name, if exit.success() { "Succeeded" } else { "Failed" }, &state);
            let _ = std::fs::remove_dir_all(self.files.path(&name));
        } else if let Some(since) = container.terminated_at {
            (since.elapsed().as_secs() >= grace?.unsigned_abs()).then(|| container.process.kill());
        } else if grace.is_some() {
            let agent = std::fs::read_to_string(format!(
                "/proc/{0}/task/{0}/children",
                container.process.id()
            ))
            .ok()?;
            kill(Pid::from_raw(agent.trim().parse().ok()?), Signal::SIGTERM).ok()?;
            container.terminated_at = Some(Instant::now());
        }
        Some(())
    }

    fn start(&mut self, pod: &Pod) -> Option<()> {
        let (name, spec) = (pod.name_any(), pod.spec.as_ref()?);
        let container = spec.containers.first()?;
        if container.image.as_deref() != Some(IMAGE) {
            self.report(
                &name,
                "Pending",
                &json!({"waiting": {"reason": "ErrImagePull", "message": "no such image"}}),
            );
            return None;
        }
        let mut command = self.files.program(
            tool("runners/bin/bwrap"),
            &["--die-with-parent", "--proc", "/proc", "--dev", "/dev"],
        );
        for mount in container.volume_mounts.iter().flatten() {
            let (volume, dir) = (
                spec.volumes.iter().flatten().find(|it| it.name == mount.name)?,
                format!("{name}/{}", mount.name),
            );
            std::fs::create_dir_all(self.files.path(&dir)).unwrap();
            if let Some(secret) = volume.secret.as_ref().and_then(|it| it.secret_name.as_ref()) {
                let files = block_on(self.secrets.get(secret)).ok()?.data?;
                files.iter().for_each(|(file, content)| {
                    self.files.write(&format!("{dir}/{file}"), &content.0)
                });
            }
            command.arg("--bind").arg(self.files.path(&dir)).arg(&mount.mount_path);
        }
        for dir in ["/usr", "/bin", "/lib", "/lib64", "/etc"] {
            command.args(["--ro-bind-try", dir, dir]);
        }
        command
            .args(["--ro-bind", env!("CARGO_BIN_EXE_tfleet"), "/opt/tfleet", "--ro-bind"])
            .arg(TERRAFORM.path())
            .arg("/opt/terraform");
        command.arg("--bind").arg(&self.cloud).args([
            "/cloud",
            "--clearenv",
            "--setenv",
            "CHECKPOINT_DISABLE",
            "1",
            "--setenv",
            "PATH",
            "/opt:/usr/bin:/bin",
        ]);
        for variable in container.env.iter().flatten() {
            command.args(["--setenv", &variable.name, variable.value.as_ref()?]);
        }
        command.arg("/opt/tfleet").args(container.args.iter().flatten());
        let process = command
            .stderr(std::fs::File::create(self.files.path(&format!("{name}/log"))).unwrap())
            .spawn()
            .unwrap();
        self.report(&name, "Running", &json!({"running": {}}));
        self.containers.insert(name, Container { process, terminated_at: None });
        Some(())
    }
}
