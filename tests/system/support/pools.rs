//! Pools of each provider.

use super::{Sandbox, items, text, tool, wait_until};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Isolation {
    Process,
    Sandbox,
    MicroVm,
}

impl Sandbox {
    /// Installs what the provider needs, and returns the config of a pool that uses it. `compute`
    /// holds more of the provider's settings, one per line.
    pub(crate) fn pool(&self, isolation: Isolation, compute: &str) -> String {
        let compute: String = compute.lines().flat_map(|line| ["compute.", line, "\n"]).collect();
        let settings = match isolation {
            Isolation::Process => "provider = 'process'".to_owned(),
            Isolation::Sandbox => {
                self.install_sandbox_tools();
                "provider = 'sandbox'".to_owned()
            }
            Isolation::MicroVm => {
                self.install_sandbox_tools();
                self.install("qemu-system-x86_64", &tool("qemu/path/qemu-system-x86_64"));
                let image =
                    std::env::var("TFLEET_TEST_IMAGE").expect("`make test` builds the image");
                format!(
                    "provider = 'qemu'\ncompute.image = {image:?}\ncompute.accelerator = 'tcg'\n\
                     env.TF_CLI_CONFIG_FILE = '/opt/cli.tfrc'\nenv.CHECKPOINT_DISABLE = '1'\n\
                     env.AWS_EC2_METADATA_DISABLED = 'true'"
                )
            }
        };
        format!("[[pools]]\n{settings}\n{compute}")
    }

    pub(crate) fn install_sandbox_tools(&self) {
        self.install("bwrap", &tool("runners/bin/bwrap"));
        self.install("slirp4netns", &tool("slirp/path/slirp4netns"));
    }

    /// Queues a job on the server, and returns its id.
    #[track_caller]
    pub(crate) fn detach(&self, line: &str) -> String {
        text(&self.json(&format!("{line} --detach"))["id"]).to_owned()
    }

    pub(crate) fn log(&self, job: &str) -> String {
        self.run(&format!("job logs {job} --no-follow")).all()
    }

    /// Returns the ids of the idle runners.
    pub(crate) fn wait_for_idle_runners(&self, count: usize) -> Vec<String> {
        let mut idle = Vec::new();
        wait_until("the runners are idle", || {
            let runners = self.json("runner list");
            let runners = items(&runners).iter().filter(|runner| runner["status"] == "idle");
            idle = runners.map(|runner| text(&runner["id"]).to_owned()).collect();
            idle.len() == count
        });
        idle
    }
}
