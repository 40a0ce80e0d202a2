//! The Kubernetes controller's memory with 200 Workspaces. `docs/reference/performance.md` has the
//! current figure.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[path = "../kube/crowd.rs"]
mod crowd;
mod measure;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../kube/site.rs"]
mod site;
#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;

use std::time::Instant;

fn main() {
    let site = site::Site::new();
    let (controller, started) = (site.start_controller(), Instant::now());
    crowd::converge(&site, 200);
    let (time, peak) = (started.elapsed(), measure::megabytes(&[controller.pid()], "VmHWM:"));
    println!("200 workspaces: ready in {time:.0?}, the controller at most {peak:.1} MB");
}
