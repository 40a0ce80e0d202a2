//! Running the control plane as Lambda would: each call and each pass is a task that may die.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_channel::oneshot;
use futures_util::future::BoxFuture;
use tfleet_config::Config;
use tfleet_control::{Control, Error, Extensions, Settings};
use tfleet_drift::Drift;
use tfleet_ports::{Compute, Forge, Function, Ports};
use tfleet_pulls::{Holds, Pulls};
use tfleet_templates::{Approvals, Budgets, Templates};
use tfleet_types::{Problem, ProviderName, Scope};

use crate::faults::Fault;
use crate::ports::{Faulty, SkewedClock};
use crate::world::World;

const INSTANCES: usize = 3;
/// How far ahead of the true time an instance's clock may be.
const MOST_SKEW_MS: u64 = 10_000;

/// A request to the API, which can be sent again.
pub(crate) trait Call<T>:
    Fn(&Control) -> BoxFuture<'_, tfleet_control::Result<T>> + Clone + Send + Sync + 'static
{
}

impl<T, F> Call<T> for F where
    F: Fn(&Control) -> BoxFuture<'_, tfleet_control::Result<T>> + Clone + Send + Sync + 'static
{
}

/// Makes a [`Call`] of an expression, with its own copy of each value named.
macro_rules! call {
    ([$($value:ident),*] |$control:ident| $body:expr) => {{
        $(let $value = $value.clone();)*
        $crate::functions::as_call(move |$control| {
            $(let $value = $value.clone();)*
            Box::pin(async move { $body })
        })
    }};
}
pub(crate) use call;

/// It only tells the compiler a closure's lifetimes.
pub(crate) fn as_call<T, F>(call: F) -> F
where
    F: Fn(&Control) -> BoxFuture<'_, tfleet_control::Result<T>>,
{
    call
}

impl World {
    pub(crate) fn deploy(self: &Arc<Self>, config: &str) {
        let (config, faulty) = (Config::parse(config).unwrap(), Arc::new(Faulty(Arc::clone(self))));
        let instance = |_| {
            let skew = if self.strikes(Fault::ClockSkew) { self.pick(0..=MOST_SKEW_MS) } else { 0 };
            let ports = Ports {
                store: faulty.clone(),
                queue: faulty.clone(),
                blobs: faulty.clone(),
                secrets: self.secrets.clone(),
                compute: BTreeMap::from([(
                    ProviderName::auto(),
                    faulty.clone() as Arc<dyn Compute>,
                )]),
                attestors: Default::default(),

                policy: None,
                roles: None,
                unpacker: None,
                clock: Arc::new(SkewedClock(Arc::clone(&self.time), Duration::from_millis(skew))),
                entropy: self.entropy.clone(),
            };
            let settings = Settings {
                config: config.clone(),
                scope: Scope::Server,
                api_url: String::new(),
                hold: Duration::ZERO,
            };
            let extensions = match self.layout.has_features {
                true => self.features(&ports, &config, &faulty),
                false => Extensions::default(),
            };
            Arc::new(Control::new(ports, settings, extensions))
        };
        *self.controls.lock() = (0..INSTANCES).map(instance).collect();
    }

    fn features(&self, ports: &Ports, config: &Config, faulty: &Arc<Faulty>) -> Extensions {
        let forge = (config.repositories[0].name.clone(), faulty.clone() as Arc<dyn Forge>);
        let pulls = Arc::new(Pulls::new(ports, [forge].into()));
        let templates = Arc::new(Templates::new(ports, &Scope::Server));
        let drift = Arc::new(Drift::new(ports, config, &Scope::Server));
        let dependencies =
            Arc::new(tfleet_dependencies::Dependencies::new(ports, &Scope::Server, pulls.clone()));
        *self.pulls.lock() = Some(pulls.clone());
        Extensions {
            subscribers: vec![
                pulls.clone(),
                templates.clone(),
                drift.clone(),
                dependencies.clone(),
            ],
            apply_gates: vec![
                Arc::new(Holds),
                drift.clone(),
                Arc::new(Budgets),
                Arc::new(Approvals),
            ],
            features: vec![pulls, templates, drift, dependencies],
            policies: None,
        }
    }

    fn any_instance(&self) -> Arc<Control> {
        let index = self.pick(1..=INSTANCES as u64) as usize - 1;
        Arc::clone(&self.controls.lock()[index])
    }

    pub(crate) fn start_timers(self: &Arc<Self>) {
        use Function::{Housekeeping, JobRetry, Pool, Reporter, ScaleDown, ScaleUp};
        for (function, seconds) in [
            (ScaleUp, 60),
            (ScaleDown, 30),
            (JobRetry, 30),
            (Pool, 60),
            (Reporter, 300),
            (Housekeeping, 300),
        ] {
            self.spawn(async move |world| {
                loop {
                    world.pause(seconds * 900..=seconds * 1100).await;
                    world.invoke(function, Duration::ZERO);
                }
            });
        }
    }

    pub(crate) fn invoke(self: &Arc<Self>, function: Function, after: Duration) {
        self.spawn(async move |world| {
            world.time.sleep(after).await;
            let control = world.any_instance();
            world.spawn(async move |world| {
                let outcome = control.fleet().run(function).await;
                world.check_outcome(function.as_str(), outcome.as_ref().err());
            });
        });
    }

    fn check_outcome(&self, what: &str, error: Option<&Error>) {
        if let Some(Error::Internal(cause)) = error {
            self.oracle.lock().fail(1, format!("{what} failed for good: {cause}"));
        }
    }

    /// Sends a request once. None if no answer came, though it may have been carried out.
    pub(crate) async fn send<T: Send + 'static>(
        self: &Arc<Self>,
        call: impl Call<T>,
    ) -> Option<Result<T, Problem>> {
        let (answer, answered) = oneshot::channel();
        if self.strikes(Fault::RepeatedCall) {
            let call = call.clone();
            self.spawn(async move |world| {
                world.pause(0..=5000).await;
                world.serve(call, oneshot::channel().0);
            });
        }
        self.serve(call, answer);
        match answered.await.ok()? {
            Ok(answer) => Some(Ok(answer)),
            Err(Error::Refused(problem)) => Some(Err(problem)),
            Err(_) => None,
        }
    }

    fn serve<T: Send + 'static>(
        self: &Arc<Self>,
        call: impl Call<T>,
        answer: oneshot::Sender<tfleet_control::Result<T>>,
    ) {
        let control = self.any_instance();
        self.spawn(async move |world| {
            let outcome = call(&control).await;
            world.check_outcome("a request", outcome.as_ref().err());
            let _ = answer.send(outcome);
        });
    }

    /// Sends a request until it is answered.
    pub(crate) async fn insist<T: Send + 'static>(
        self: &Arc<Self>,
        call: impl Call<T>,
    ) -> Result<T, Problem> {
        loop {
            match self.send(call.clone()).await {
                Some(answer) => return answer,
                None => self.pause(100..=3000).await,
            }
        }
    }
}
