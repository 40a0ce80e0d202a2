//! Checks that the shipped CRDs match the Rust types.

use std::process::Command;

#[test]
fn shipped_crds_are_those_of_the_types() {
    let printed =
        Command::new(env!("CARGO_BIN_EXE_tfleet-kube")).arg("crds").output().expect("it starts");
    let is_current = printed.stdout == include_bytes!("../../../kubernetes/crds/crds.yaml");
    assert!(is_current, "kubernetes/crds/crds.yaml is out of date; run `make crds`");
}
