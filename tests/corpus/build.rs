//! Looks for the corpus at build time, since only then can a test be marked as ignored.

use std::env;
use std::path::PathBuf;

fn main() {
    let named = env::var_os("TFLEET_CORPUS").filter(|dir| !dir.is_empty());
    let checkout =
        PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default()).join("../..");
    let dir = checkout.join(named.unwrap_or_else(|| "../shared/corpus".into()));

    println!("cargo::rerun-if-env-changed=TFLEET_CORPUS");
    println!("cargo::rustc-env=CORPUS_DIR={}", dir.display());
    println!("cargo::rustc-check-cfg=cfg(has_corpus)");
    if dir.is_dir() {
        println!("cargo::rustc-cfg=has_corpus");
        // Cargo would take a missing path for a change, and build the tests again at every run.
        println!("cargo::rerun-if-changed={}", dir.display());
    }
}
