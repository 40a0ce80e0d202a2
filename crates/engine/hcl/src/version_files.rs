//! Reads engine versions from the files of tfenv, tofuenv, tenv, asdf and mise.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use tfleet_files::paths::{name, parent};
use tfleet_files::read_lossy;
use tfleet_types::EngineKind::{Terraform, Tofu};
use tfleet_types::{EngineKind, Problem, Result, limits};
use toml::{Table, Value};

use crate::files_in;

const TOOL_VERSIONS: &str = ".tool-versions";
/// mise reads every `.toml` file in this directory, and the last by name wins.
const MISE_FRAGMENTS: &str = ".config/mise/conf.d";
/// Version files by precedence: within one directory, the first that names an engine wins.
pub const NAMES: [&str; 19] = [
    ".terraform-version",
    ".opentofu-version",
    ".tfswitchrc",
    ".mise.local.toml",
    "mise.local.toml",
    "mise/config.local.toml",
    ".mise/config.local.toml",
    ".config/mise.local.toml",
    ".config/mise/config.local.toml",
    ".mise.toml",
    "mise.toml",
    ".rtx.toml",
    "mise/config.toml",
    ".mise/config.toml",
    ".config/mise.toml",
    ".config/mise/mise.toml",
    ".config/mise/config.toml",
    MISE_FRAGMENTS,
    TOOL_VERSIONS,
];

/// The versions that a version file requests for one engine.
#[derive(Debug, Clone)]
pub struct Pin {
    pub file: String,
    /// In order of preference: later versions are fallbacks.
    pub versions: Vec<String>,
}

/// The version files in `dir`, highest precedence first.
pub fn files_of(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let expand = |name: &&str| match *name {
        MISE_FRAGMENTS => files_in(&dir.join(name), &[".toml"]).unwrap_or_default(),
        _ => vec![dir.join(name)],
    };
    NAMES.iter().map(expand).flat_map(|files| files.into_iter().rev()).filter(|it| it.is_file())
}

/// The directories that `file` may apply to, if it is a version file or a mise lock file.
pub fn dirs_served_by(file: &str) -> Vec<&str> {
    let is_ours = |way: &str| {
        NAMES.contains(&way)
            || parent(way) == MISE_FRAGMENTS
            || NAMES
                .iter()
                .any(|name| lock_file_of(name.as_ref()).is_some_and(|it| it == Path::new(way)))
    };
    let splits = file.match_indices('/').map(|(at, _)| (&file[..at], &file[at + 1..]));
    splits.chain([("", file)]).filter(|(_, way)| is_ours(way)).map(|(dir, _)| dir).collect()
}

/// The version files in `root` and each directory above it, up to `top`.
fn files_above(root: &Path, top: &Path) -> impl Iterator<Item = PathBuf> {
    root.ancestors().take_while(move |dir| dir.starts_with(top)).flat_map(files_of)
}

/// The versions of `kind` in the nearest version file that names it.
pub fn pinned(kind: EngineKind, root: &Path, top: &Path) -> Result<Option<Pin>> {
    files_above(root, top).find_map(|file| read(kind, &file).transpose()).transpose()
}

/// The engine that the nearest version file names. Returns `None` if the two engines tie.
pub fn pinned_kind(root: &Path, top: &Path) -> Option<EngineKind> {
    root.ancestors().take_while(|dir| dir.starts_with(top)).find_map(|dir| {
        // A single-engine file outranks a list of tools, which may name both engines.
        let weight = |kind| {
            let file = files_of(dir).find(|file| !matches!(read(kind, file), Ok(None)))?;
            Some(sole_engine_of(&file.to_string_lossy()).is_some())
        };
        let (terraform, tofu) = (weight(Terraform), weight(Tofu));
        terraform.or(tofu).map(|_| match terraform.cmp(&tofu) {
            Ordering::Greater => Some(Terraform),
            Ordering::Less => Some(Tofu),
            Ordering::Equal => None,
        })
    })?
}

/// Returns only the engine versions in `file`, since a mise config may also hold secrets. Returns
/// `None` if the file names no engine.
pub fn excerpt(file: &Path) -> Result<Option<String>> {
    let mut text = String::new();
    for kind in [Terraform, Tofu] {
        let Some(Pin { file, versions }) = read(kind, file)? else { continue };
        let (tool, versions) = (kind.binary(), versions.join(" "));
        text += &match file.as_str() {
            TOOL_VERSIONS => format!("{tool} {versions}\n"),
            _ if file.ends_with(".toml") => format!("tools.{tool} = {}\n", Value::from(versions)),
            _ => format!("{versions}\n"),
        };
    }
    Ok(Some(text).filter(|text| !text.is_empty()))
}

fn read(kind: EngineKind, path: &Path) -> Result<Option<Pin>> {
    let in_file = |path: &Path| {
        versions_in(kind, &path.to_string_lossy(), &read_lossy(path, limits::CONFIG_FILE_BYTES)?)
    };
    let mut versions = in_file(path)?;
    let Some(first) = versions.first() else { return Ok(None) };
    if let Some(lock_file) = lock_file_of(path) {
        // mise installs the other listed versions too, but never uses them as fallbacks.
        let start = format!("{}.", first.trim_start_matches("prefix:"));
        let fits = |locked: &String| first.ends_with("latest") || locked.starts_with(&start);
        let locked = if lock_file.is_file() { in_file(&lock_file)? } else { Vec::new() };
        versions = vec![locked.into_iter().find(fits).unwrap_or_else(|| first.clone())];
    }
    Ok(Some(Pin { file: crate::file_name(path), versions }))
}

/// The lock file in which mise records the resolved versions of `config`.
fn lock_file_of(config: &Path) -> Option<PathBuf> {
    let stem = config.file_name()?.to_str()?.strip_suffix(".toml")?;
    let dir = config.ancestors().skip(1).find(|dir| !dir.ends_with("conf.d"))?;
    Some(dir.join(if stem.ends_with(".local") { "mise.local.lock" } else { "mise.lock" }))
}

/// The engine that a single-engine version file is for. `None` for a file that lists many tools.
pub fn sole_engine_of(file: &str) -> Option<EngineKind> {
    match name(file) {
        ".terraform-version" | ".tfswitchrc" => Some(Terraform),
        ".opentofu-version" => Some(Tofu),
        _ => None,
    }
}

/// The versions of `kind` that the version file `file` requests. `text` is its content.
pub fn versions_in(kind: EngineKind, file: &str, text: &str) -> Result<Vec<String>> {
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    let mut lines = lines.filter(|line| !line.is_empty());
    if let Some(engine) = sole_engine_of(file) {
        return Ok(lines
            .next()
            .filter(|_| engine == kind)
            .map(str::to_owned)
            .into_iter()
            .collect());
    }
    if name(file) != TOOL_VERSIONS {
        return versions_in_toml(kind, name(file), text);
    }
    let listed = lines.find_map(|line| {
        let mut words = line.split_whitespace();
        is_tool(kind, words.next()?).then(|| words.collect::<Vec<_>>())
    });
    Ok(match listed.unwrap_or_default() {
        // A constraint such as `>= 1.5, < 2` is one entry, even though it has spaces.
        words if words.concat().starts_with(['~', '<', '>', '=', '!']) => vec![words.join(" ")],
        words => words.into_iter().map(as_prefix).collect(),
    })
}

/// In asdf, `latest:1.9` is a prefix, not a regular expression.
fn as_prefix(version: &str) -> String {
    let is_numbers = |text: &&str| text.chars().all(|c| c.is_ascii_digit() || c == '.');
    version.strip_prefix("latest:").filter(is_numbers).unwrap_or(version).to_owned()
}

fn versions_in_toml(kind: EngineKind, file: &str, text: &str) -> Result<Vec<String>> {
    if !text.contains(kind.binary()) {
        return Ok(Vec::new());
    }
    // Use only the message: the full error quotes the line, which may hold a secret.
    let config: Table = text.parse().map_err(|error: toml::de::Error| {
        Problem::invalid(format!("{file} is not valid TOML: {}", error.message()))
    })?;
    let mut tools = config.get("tools").and_then(Value::as_table).into_iter().flatten();
    let Some((_, listed)) = tools.find(|(tool, _)| is_tool(kind, tool)) else {
        return Ok(Vec::new());
    };
    let version = |request: &Value| {
        let version = request.get("version").or(request.get("prefix")).unwrap_or(request);
        version.as_str().map_or_else(|| version.to_string(), str::to_owned)
    };
    Ok(listed
        .as_array()
        .map_or(std::slice::from_ref(listed), Vec::as_slice)
        .iter()
        .map(version)
        .collect())
}

/// For mise, a tool may have a backend and options: `ubi:opentofu/opentofu[exe=tofu]`.
fn is_tool(kind: EngineKind, tool: &str) -> bool {
    let name = tool.split('[').next().and_then(|tool| tool.rsplit([':', '/']).next());
    let name = name.unwrap_or_default().trim_start_matches("asdf-").trim_start_matches("mise-");
    name == kind.binary() || kind == Tofu && name == "opentofu"
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The engine that the files choose for `root`, and what they say of Terraform and of OpenTofu.
    fn reading(files: &[(&str, &str)]) -> String {
        let top = tempfile::tempdir().unwrap();
        for (name, content) in files {
            std::fs::create_dir_all(top.path().join(parent(name))).unwrap();
            std::fs::write(top.path().join(name), content).unwrap();
        }
        let (root, top) = (top.path().join("root"), top.path());
        let [terraform, tofu] = [Terraform, Tofu].map(|kind| match pinned(kind, &root, top) {
            Ok(pin) => pin.map(|pin| pin.versions.join("|")).unwrap_or_default(),
            Err(problem) => problem.message,
        });
        format!(
            "{} [{terraform}] [{tofu}]",
            pinned_kind(&root, top).map_or("-", EngineKind::binary)
        )
    }

    #[test]
    fn each_managers_file_is_read() {
        for (name, content, expected) in [
            (".tfswitchrc", "1.9.8\n", "terraform [1.9.8] []"),
            (".opentofu-version", "# why\n~> 1.9 # so", "tofu [] [~> 1.9]"),
            (
                ".tool-versions",
                "\u{feff}terraform\t1.9.8 system # so\r\n",
                "terraform [1.9.8|system] []",
            ),
            (
                ".tool-versions",
                "terraform-docs 0.1\n#terraform 1\nopentofu latest:1.9",
                "tofu [] [1.9]",
            ),
            (".tool-versions", "terraform >= 1.5, < 2\ntofu 1.9.1", "- [>= 1.5, < 2] [1.9.1]"),
            ("mise.toml", "[tools]\nterraform = ['1.9', '1.5']", "terraform [1.9] []"),
            (".mise.toml", "tools.opentofu = { version = 'latest' }", "tofu [] [latest]"),
            ("mise/config.toml", "[tools]\n'aqua:hashicorp/terraform' = '1'", "terraform [1] []"),
            (
                ".config/mise/conf.d/a.toml",
                "tools.'ubi:opentofu/opentofu[exe=tofu]' = '1'",
                "tofu [] [1]",
            ),
            ("mise.toml", "[tasks.terraform]\nrun = 'tofu plan'", "- [] []"),
            ("mise.toml", "broken, and about something else", "- [] []"),
        ] {
            assert_eq!(reading(&[(name, content)]), expected, "{name}: {content}");
        }
        assert!(reading(&[("mise.toml", "terraform =")]).contains("mise.toml is not valid TOML"));
    }

    #[test]
    fn nearest_file_decides_and_then_the_strongest() {
        let (list, mise) =
            ((".tool-versions", "terraform 1.5.7"), ("mise.toml", "tools.terraform = '1.9'"));
        for (files, expected) in [
            (&[list, ("root/.tool-versions", "nodejs 22")][..], "terraform [1.5.7] []"),
            (
                &[(".terraform-version", "1.9.8"), ("root/.tool-versions", "tofu 1")],
                "tofu [1.9.8] [1]",
            ),
            (&[list, (".opentofu-version", "1.9.1")], "tofu [1.5.7] [1.9.1]"),
            (&[list, mise], "terraform [1.9] []"),
            (&[mise, ("mise.local.toml", "tools.terraform = '1.8'")], "terraform [1.8] []"),
            (
                &[mise, ("mise.lock", "[[tools.terraform]]\nversion = '1.9.3'")],
                "terraform [1.9.3] []",
            ),
            (&[mise, ("mise.lock", "[tools.terraform]\nversion = '1.8.3'")], "terraform [1.9] []"),
        ] {
            assert_eq!(reading(files), expected, "{files:?}");
        }
    }
}
