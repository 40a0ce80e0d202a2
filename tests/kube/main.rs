//! The controller on a real API server, driven by `kubectl`. `make test-kube` runs these.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod crowd;
mod faults;
mod kinds;
mod policies;
mod shipped;
mod site;
#[allow(dead_code, unused_imports, unused_macros, reason = "the system tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;
mod workspaces;

#[test]
fn twenty_workspaces_converge_with_one_job_each() {
    let site = site::Site::new();
    let _controller = site.start_controller();
    crowd::converge(&site, 20);
}
