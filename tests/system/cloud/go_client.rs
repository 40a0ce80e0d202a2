//! HashiCorp's own client, `go-tfe`, on the routes that tfleet serves. Its tests are in `tests/go-tfe`.

use super::team::*;
use crate::support::*;

#[test]
fn go_tfe_passes_its_tests() {
    let team = Team::start(TERRAFORM);
    let mut tests = team.program(tool("go/go-tfe.test"), &["-test.v"]);
    tests.env("TFE_ADDRESS", &team.server.url).env("TFE_TOKEN", &team.server.token);
    let ran = Running::start(&mut tests).finish().exits(0);
    assert_eq!(ran.stdout.matches("--- PASS").count(), 4, "{}", ran.stdout);
}
