//! Acts on deadlines, and makes up for lost wake-ups. Its timer also paces scale-down and the gauges.

use serde::de::IgnoredAny;
use tfleet_lambdas::metrics::Metrics;
use tfleet_lambdas::{Deployment, Prepared, handlers};
use tfleet_ports::Function;

fn main() -> std::process::ExitCode {
    tfleet_lambdas::main(async {
        let app = Prepared::new(async || Ok(Deployment::load().await?.app())).await;
        handlers::events(async |_: IgnoredAny, _| {
            let app = app.get().await?;
            let pass = app.control().run(Function::JobRetry).await;
            app.control().wake_scale_down_if_needed().await.and(pass)?;
            match Metrics::from_environment() {
                Some(metrics) => metrics.note_load(app).await,
                None => Ok(()),
            }
        })
        .await
    })
}
