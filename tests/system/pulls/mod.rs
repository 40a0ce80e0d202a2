//! Pull requests and pushes: a real Gitea, fakes of GitHub and GitLab, and real `git push`es.

pub(crate) mod applies;
mod atlantis;
mod cloud_blocks;
mod faults;
mod gates;
mod layers;
mod plans;
pub(crate) mod project;
mod scenario;
mod stored;
mod workspaces;
mod world;

use tfleet_test_forges::Kind;

use self::scenario::Fleet;
use self::world::World;

/// Makes a test of `fn name(Kind)` for each forge that is named.
macro_rules! on_forges {
    ($name:ident: $($test:ident = $kind:ident),+) => {
        mod $name {
            $(
                #[test]
                fn $test() {
                    super::$name(tfleet_test_forges::Kind::$kind);
                }
            )+
        }
    };
}
use on_forges;

on_forges!(from_opening_to_merge: gitea = Gitea, github = GitHub, github_app = GitHubApp, gitlab = GitLab);

fn from_opening_to_merge(kind: Kind) {
    let world = World::start(kind, "", &scenario::FILES);
    scenario::from_opening_to_merge(&world.project, &world);
    world.server.wait_for_zero_runners();
    assert!(!world.tfleet("job list").contains(world.site.credential().trim()));
}
