//! Jobs on the real AWS provider, each in a new sandbox.

use std::fs;
use std::time::{Duration, Instant};

use tfleet_test_forges::{Kind, User};

use crate::emulator::Emulator;
use crate::measure::{in_turns, time};
use crate::project::Project;
use crate::support::{Engine, Isolation, Registry, Sandbox, Server, aws_provider, tool};
use crate::{BY_HAND, by_hand, compare};

const LOCK_FILE: &str = ".terraform.lock.hcl";
/// The emulator, the registry and the forge are on the host's loopback.
const HOST_NETWORK: &str = "network = 'host'";
const ROOTS: usize = 20;
const AT_ONCE: usize = 2;

fn twenty_queues() -> String {
    aws_provider("region = \"eu-west-1\"")
        + "resource \"aws_sqs_queue\" \"q\" {\n count = 20\n name = \"queue-${count.index}\"\n}\n"
}

/// An initialised root. It has the real provider binary, because hashing that is part of the wait.
fn initialised(engine: Engine, root: &str) -> Sandbox {
    let sandbox = Sandbox::with_root(engine, root);
    sandbox.take_providers_from(&tool("aws-provider/plugins"));
    sandbox.by_hand(engine.binary, "root", &["init"]);
    sandbox
}

fn serve(sandbox: &mut Sandbox, compute: &str) -> Server {
    sandbox.serve(&sandbox.pool(Isolation::Sandbox, compute))
}

fn typed(sandbox: &Sandbox, engine: Engine, args: &[&str]) -> Duration {
    time(sandbox.program(engine.path(), args).current_dir(sandbox.path("root")))
}

fn planned(sandbox: &Sandbox) -> Duration {
    time(&mut sandbox.command(&["plan", "root", "--workspace", "w"]))
}

pub(crate) fn plan(engine: Engine) {
    let [one_shot, mut served] = [(); 2].map(|()| initialised(engine, &twenty_queues()));
    let _server = serve(&mut served, "");
    let [ours, alone, plain, in_ci] = in_turns(
        5,
        [
            &|_| planned(&served),
            &|_| planned(&one_shot),
            &|_| typed(&one_shot, engine, &["plan"]),
            &|_| by_hand(&one_shot, engine, &BY_HAND[..4]),
        ],
    );
    compare("AWS plan", engine, ours, plain);
    compare("AWS plan, one-shot", engine, alone, plain);
    compare("AWS plan, against a CI job", engine, ours, in_ci);
}

pub(crate) fn plan_from_registry(engine: Engine) {
    let source = "terraform {\n required_providers { aws = { source = \"acme/aws\" } }\n}\n";
    let mut sandbox = Sandbox::with_root(engine, &(twenty_queues() + source));
    let programs = walkdir::WalkDir::new(tool("aws-provider/plugins")).into_iter().flatten();
    let program = programs.map(|it| it.into_path()).find(|it| it.is_file()).unwrap();
    Registry::start(&sandbox).publish_provider(&sandbox, "aws", &fs::read(program).unwrap());
    sandbox.by_hand(engine.binary, "root", &["init"]);
    let _server = serve(&mut sandbox, HOST_NETWORK);
    let [ours, plain] =
        in_turns(5, [&|_| planned(&sandbox), &|_| typed(&sandbox, engine, &["plan"])]);
    compare("AWS plan, from a registry", engine, ours, plain);
}

pub(crate) fn apply(engine: Engine) {
    let emulator = Emulator::start();
    let root = emulator.root(20, Duration::ZERO);
    let [mut served, alone] = [(); 2].map(|()| initialised(engine, &root));
    let _server = serve(&mut served, HOST_NETWORK);
    let ours = |round| {
        let plan = served.json(&format!("plan root --workspace w{round} --var prefix=a{round}"));
        time(&mut served.command(&["apply", "--plan", plan["id"].as_str().unwrap()]))
    };
    let plain = |round| {
        let _ = fs::remove_file(alone.path("root/terraform.tfstate"));
        typed(&alone, engine, &["plan", "-out=plan", &format!("-var=prefix=b{round}")]);
        typed(&alone, engine, &["apply", "plan"])
    };
    let [ours, plain] = in_turns(5, [&ours, &plain]);
    compare("AWS apply of a saved plan", engine, ours, plain);
}

pub(crate) fn refresh(engine: Engine) {
    let emulator = Emulator::start();
    let root = emulator.root(500, Duration::from_millis(50));
    let [mut served, alone] = [(); 2].map(|()| initialised(engine, &root));
    let _server = serve(&mut served, HOST_NETWORK);
    served.apply("");
    alone.write("root/terraform.tfstate", served.run("state pull --workspace w").exits(0).stdout);
    let plain = |_| typed(&alone, engine, &["plan", "-detailed-exitcode"]);
    let [ours, plain] = in_turns(3, [&|_| planned(&served), &plain]);
    compare("AWS refresh of 500", engine, ours, plain);
}

pub(crate) fn pull_request(engine: Engine) {
    let mut sandbox = initialised(engine, &twenty_queues());
    let (lock, main) = (sandbox.read(&format!("root/{LOCK_FILE}")), twenty_queues());
    let everywhere = |name| (0..ROOTS).map(move |root| format!("root-{root}/{name}"));
    let (locks, mains): (Vec<_>, Vec<_>) = everywhere(LOCK_FILE).zip(everywhere("main.tf")).unzip();
    let files =
        locks.iter().map(|it| (&**it, &*lock)).chain(mains.iter().map(|it| (&**it, &*main)));
    let project = Project::start(Kind::GitLab, &files.collect::<Vec<_>>());
    let pool = sandbox.pool(Isolation::Sandbox, HOST_NETWORK);
    let server = sandbox.serve(&format!("{pool}max = {AT_ONCE}\n{}", project.config("")));
    sandbox.write("../home/secrets/forge-infra", project.site.credential());
    project.site.add_webhook(&server.url, sandbox.read("../home/secrets/webhook-infra").trim());

    let ours = |round| {
        let (branch, changed) = (format!("change-{round}"), format!("{main}# {round}"));
        let head =
            project.push(&branch, &mains.iter().map(|it| (&**it, &*changed)).collect::<Vec<_>>());
        let started = Instant::now();
        let pull = project.site.open(User::Author, &branch, "main");
        project.status(&head, "tfleet/plan", "success");
        let took = started.elapsed();
        assert_eq!(project.comment(pull, "root-19").matches("| `root-").count(), ROOTS);
        took
    };
    let plain = |_| {
        let (started, stages) = (Instant::now(), [BY_HAND[0], &["plan", "-input=false"]]);
        std::thread::scope(|scope| {
            for _ in 0..AT_ONCE {
                scope.spawn(|| {
                    (0..ROOTS / AT_ONCE)
                        .map(|_| by_hand(&sandbox, engine, &stages))
                        .sum::<Duration>()
                });
            }
        });
        started.elapsed()
    };
    let [ours, plain] = in_turns(1, [&ours, &plain]);
    compare("pull request of 20 AWS roots", engine, ours, plain);
}
