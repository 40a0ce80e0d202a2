//! Payloads that others have recorded, as `FORGE/EVENT[-CASE].json`.

use tfleet_config::ForgeKind;
use tfleet_ports::ForgeEvent;

use crate::webhooks::read;

fn expected(name: &str) -> &'static str {
    match name.split_once('-').unwrap_or((name, "")) {
        ("push", case) if !case.contains("tag") && !case.contains("deleted") => "push",
        ("pull_request" | "merge_request", case) if !matches!(case, "label" | "assign") => "pull",
        ("issue_comment" | "note", "on-pr" | "on-mr") => "comment",
        _ => "ignored",
    }
}

tfleet_test_corpus::corpus_test!(recorded_payloads_are_read_as_their_names_say);
fn recorded_payloads_are_read_as_their_names_say() {
    let root = tfleet_test_corpus::dir("webhooks");
    for kind in [ForgeKind::GitHub, ForgeKind::GitLab, ForgeKind::Gitea] {
        let entries = std::fs::read_dir(root.join(kind.as_str())).unwrap();
        let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        files.sort();
        assert!(!files.is_empty());
        for file in files {
            let name = file.file_stem().unwrap().to_str().unwrap();
            let event = name.split('-').next().unwrap();
            let notice = read(kind, event, &std::fs::read(&file).unwrap());
            println!("{}/{name}: {notice:?}", kind.as_str());
            let notice = notice.unwrap();
            let found = match notice.event {
                ForgeEvent::Push { .. } => "push",
                ForgeEvent::Pull { .. } => "pull",
                ForgeEvent::Comment { .. } => "comment",
                ForgeEvent::Pipeline { .. } => "pipeline",
                ForgeEvent::Queued { .. } => "queued",
                ForgeEvent::Ignored(_) => "ignored",
            };
            assert_eq!(found, expected(name));
            assert!(found == "ignored" || notice.project.is_some());
        }
    }
}
