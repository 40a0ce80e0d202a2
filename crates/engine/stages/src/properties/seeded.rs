//! Property tests with a fixed seed, for the checks in the parent module.

use std::collections::BTreeSet;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use proptest::collection::{btree_map, btree_set, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::json;
use tfleet_log::mask::SHORTEST_START;
use tfleet_sources::pack_directory;

use super::*;

const NODES: usize = 10;

fn joined<T: AsRef<[u8]>>(fields: &[T]) -> Vec<u8> {
    fields.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(&SEPARATOR)
}

/// Even nodes are resources; odd ones are not, and have names that look like syntax.
fn node(number: usize) -> String {
    match number % 2 {
        0 => format!("\"[root] a.r{number} (expand)\""),
        _ => format!(r#""[root] provider[\"{number} -> \\\"]""#),
    }
}

/// The resources that `from` reaches without passing through another.
fn reached(edges: &BTreeSet<(usize, usize)>, from: usize) -> BTreeSet<usize> {
    let mut reached = BTreeSet::new();
    for _ in 0..NODES {
        for (tail, head) in edges {
            if *tail == from || tail % 2 == 1 && reached.contains(tail) {
                reached.insert(*head);
            }
        }
    }
    reached.into_iter().filter(|to| to % 2 == 0 && *to != from).collect()
}

fn engine_line() -> impl Strategy<Value = String> {
    let text = || "(@@|Error: |on a.tf line 1|1: |│ |\x1b\\[31m|\r|\n|é|[ -~]){0,6}";
    let kind = select(&["apply_start", "apply_complete", "provision_progress", "outputs", ""][..]);
    let event = (text(), text(), kind).prop_map(|(said, output, kind)| {
        let hook = json!({"resource": {"addr": "a.b"}, "action": "create", "output": output});
        json!({"@message": format!("a.b{said}{output}"), "type": kind, "hook": hook}).to_string()
    });
    let diagnostic =
        (text(), text(), any::<[usize; 2]>()).prop_map(|(said, code, [line, column])| {
            let at = json!({"line": line % 3, "column": column});
            let diagnostic = json!({
                "severity": "error", "summary": said, "detail": said,
                "range": {"filename": said, "start": at, "end": {"line": line % 3, "column": 0}},
                "snippet": {"code": code, "start_line": 1},
            });
            json!({"@message": "", "diagnostic": diagnostic}).to_string()
        });
    prop_oneof![text(), event, diagnostic]
}

/// Each entry below `top`: its name, its mode, and its content or target.
fn tree(top: &Path) -> Vec<String> {
    let describe = |entry: walkdir::DirEntry| {
        let (path, mode) = (entry.path(), entry.metadata().unwrap().permissions().mode());
        let content = fs::read_link(path).map_err(|_| fs::read(path).ok());
        format!("{:?} {mode:o} {content:?}", path.strip_prefix(top))
    };
    let entries = WalkDir::new(top).min_depth(1).sort_by_file_name();
    entries.into_iter().map(|entry| describe(entry.unwrap())).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn noise_breaks_no_parser(noise in vec(any::<u8>(), 0..200), kind in select(&b"zt0"[..])) {
        dot(&noise);
        events(&noise);
        masking(&noise);
        bundle(&[&[kind], &noise[..]].concat());
    }

    #[test]
    fn dot_gives_the_edges_that_a_plain_search_finds(
        edges in btree_set((0..NODES, 0..NODES), 0..25),
    ) {
        let line = |(from, to): &(usize, usize)| format!("\t{} -> {}\r\n", node(*from), node(*to));
        let resources = (0..NODES).step_by(2);
        let mut fields = vec![edges.iter().map(line).collect::<String>()];
        fields.extend(resources.clone().map(|number| format!(r#"a.r{number}["]\""]"#)));
        let edge = |from, to| Edge { from: format!("a.r{from}"), to: format!("a.r{to}") };
        let edges_from = |from| reached(&edges, from).into_iter().map(move |to| edge(from, to));
        prop_assert_eq!(dot(&joined(&fields)), resources.flat_map(edges_from).collect::<Vec<_>>());
    }

    #[test]
    fn no_output_hides_the_event_after_it(
        lines in vec(engine_line(), 0..8),
        cut in any::<Index>(),
    ) {
        let output = lines.join("\n").into_bytes();
        let last = b"\n{\"@message\": \"the end\"}";
        let logged = events(&[&output[..cut.index(output.len() + 1)], last].concat());
        prop_assert_eq!(logged.last().unwrap(), "the end");
    }

    #[test]
    fn secret_cut_anywhere_shows_less_than_its_first_eight_bytes(
        secret in "[G-Z]{4,40}",
        [before, after] in ["[a-z é]{0,12}", "[a-z é]{0,12}"],
        cuts in vec(any::<Index>(), 0..6),
    ) {
        let text = format!("{before}{secret}{after}");
        let place = |cut: &Index| text.floor_char_boundary(cut.index(text.len()));
        let mut cuts: Vec<_> = cuts.iter().map(place).collect();
        cuts.extend([0, text.len()]);
        cuts.sort_unstable();
        let mut fields = vec![secret.as_str()];
        fields.extend(cuts.windows(2).map(|ends| &text[ends[0]..ends[1]]));
        let shown = masking(&joined(&fields)).concat();
        let leaked: String = shown.chars().filter(char::is_ascii_uppercase).collect();
        prop_assert!(leaked.len() < SHORTEST_START.min(secret.len()), "{shown}");
        prop_assert!(secret.starts_with(&leaked), "{shown}");
        let rest = shown.replace(|c: char| c.is_ascii_uppercase() || c == '*', "");
        prop_assert_eq!(rest, before + &after);
    }

    #[test]
    fn tree_comes_out_of_its_bundle_as_it_went_in(
        files in btree_map(
            "([dD é]/){0,3}f[^/\0]{0,40}",
            (0o400..0o1000_u32, "[^\0]{1,40}", any::<bool>()),
            0..8,
        ),
    ) {
        let base = tempfile::tempdir().unwrap();
        let [from, file, to] = ["from", "bundle", "to"].map(|name| base.path().join(name));
        fs::create_dir(&from).unwrap();
        for (name, (mode, content, is_link)) in files {
            let path = from.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            if is_link {
                symlink(content, path).unwrap();
            } else {
                fs::write(&path, content).unwrap();
                fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
            }
        }
        pack_directory(&from, |_| true, &file).unwrap();
        unpack(&file, &to).unwrap();
        prop_assert_eq!(tree(&to), tree(&from));
    }

    #[test]
    fn forged_bundle_writes_nothing_outside(
        entries in vec([r"[0125Lx](a|b|\.|\.\.)(/(a|b|\.\.)){0,2}", r"a|\.|\.\.|\.\./x"], 1..5),
    ) {
        let is_unpacked = bundle(&joined(entries.as_flattened()));
        prop_assert!(!(entries[0][0] == "0../a" && is_unpacked));
    }
}
