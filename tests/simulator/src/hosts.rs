//! The machines of an external pool, as `tfleet runner start` behaves on them.

use std::sync::Arc;

use tfleet_api_types::{
    Content, Departure, Enrol, Enrolled, KeyRequest, LaunchData, SalvageUpload,
};
use tfleet_ports::contract::Transfer;
use tfleet_types::{AgentVersion, MachineId, Principal, RunnerId, Secret, TeamName};

use crate::functions::call;
use crate::world::World;

impl World {
    pub(crate) async fn start_hosts(self: Arc<Self>) {
        let create = call!(
            [] | api | {
                let request = KeyRequest { pool: "rack".parse().unwrap() };
                let (admin, team) = (Principal::admin(), TeamName::default());
                api.identity().create_key(&admin, &team, &request, Some("key")).await
            }
        );
        let key = self.insist(create).await.unwrap().key;
        for _ in 0..self.layout.max {
            let key = key.clone();
            self.spawn(async move |world| {
                while !world.hosts_are_draining() {
                    world.run_one_runner(&key).await;
                    world.pause(1000..=5000).await;
                }
            });
        }
    }

    async fn run_one_runner(self: &Arc<Self>, key: &Secret) {
        let enrol = call!(
            [key] | api | {
                let offer = Enrol { name: "host".parse().unwrap(), build: AgentVersion::ours() };
                api.agents().enrol(api.identity().authenticate_key(&key).await?, &offer).await
            }
        );
        let Ok(Enrolled { runner, launch_token, key: about }) = self.insist(enrol).await else {
            return;
        };
        let machine = MachineId::from(&runner);
        self.cloud.add_external(&machine, about.pool, self.time.now());
        let data = LaunchData { api_url: String::new(), runner: runner.clone(), launch_token };
        self.spawn(|world| world.run_agent(machine.clone(), data));

        loop {
            self.pause(2000..=10_000).await;
            match self.cloud.machine(&machine, |it| (it.is_alive, it.cut_off_until)) {
                (_, cut_off_until) if self.time.now() < cut_off_until => {}
                (false, _) => return self.report_death(key, &runner).await,
                (true, _) => self.supervise(key, &runner).await,
            }
        }
    }

    async fn supervise(self: &Arc<Self>, key: &Secret, runner: &RunnerId) {
        let is_draining = self.hosts_are_draining();
        let ask = call!(
            [key, runner] | api | {
                let access = api.identity().authenticate_key(&key).await?;
                if is_draining {
                    api.agents().dismiss(&access, &runner).await?;
                }
                api.agents().runner_directive(&access, &runner).await
            }
        );
        if self.insist(ask).await.unwrap().kill {
            self.oracle.lock().terminating(&runner.into());
            self.kill_machine(&runner.into(), true).await;
        }
    }

    async fn report_death(self: &Arc<Self>, key: &Secret, runner: &RunnerId) {
        let mut departure = Departure::default();
        if let Some((job, state)) = self.cloud.machine(&runner.into(), |it| it.disk.take()) {
            let upload = SalvageUpload { job, content: Content::of(state.as_bytes()) };
            let offer = call!(
                [key, runner, upload] | api | {
                    let access = api.identity().authenticate_key(&key).await?;
                    api.agents().salvage_upload(&access, &runner, &upload).await
                }
            );
            if let Some(url) = self.insist(offer).await.unwrap().upload {
                assert!(self.blobs.upload(&url, state.into()).await);
            }
            departure = Departure { job: Some(upload.job), files: vec![upload.content.digest] };
        }
        let depart = call!(
            [key, runner, departure] | api | {
                let access = api.identity().authenticate_key(&key).await?;
                api.agents().depart(&access, &runner, &departure).await
            }
        );
        let refusal = self.insist(depart).await.err();
        if let (Some(job), [state]) = (&departure.job, &departure.files[..]) {
            self.count("state handed over by a host");
            self.oracle.lock().delivered_checkpoint(job, state, refusal);
        }
    }
}
