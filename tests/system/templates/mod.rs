//! Templates and their workspaces, with real engines.

mod coder;
mod crowds;
mod kubernetes;
mod lifecycle;
mod versions;

use std::path::Path;

use crate::support::*;

impl Sandbox {
    /// A sandbox with the shipped devbox example in `root`.
    fn with_devbox(engine: Engine) -> Self {
        let (sandbox, dir) = (
            Self::new(engine),
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/devbox"),
        );
        for name in ["main.tf", "tfleet-template.yaml"] {
            sandbox.write(&format!("root/{name}"), std::fs::read(dir.join(name)).unwrap());
        }
        sandbox
    }

    fn job_count(&self) -> usize {
        items(&self.json("job list")).len()
    }

    fn log_of(&self, job: &serde_json::Value) -> String {
        self.run(&format!("job logs {}", text(&job["id"]))).all()
    }
}
