//! `.terraformignore`, matched as Terraform's packer (hashicorp/go-slug) matches it.
//!
//! The rules differ from git's. Each path is matched on its own, so `!*.json` brings back a file in
//! an excluded directory, and `docs` without a slash does not exclude the files in `docs`.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use regex_automata::meta::Regex;
use tfleet_files::read_lossy;
use tfleet_types::{Result, limits};

/// The rules of the `.terraformignore` files in a root and above it. The last match wins.
#[derive(Clone)]
pub(crate) struct IgnoreRules(Vec<Rule>);

#[derive(Clone)]
struct Rule {
    /// The directory of the rule's `.terraformignore`.
    dir: PathBuf,
    /// `None` for an invalid pattern, which go-slug skips.
    regex: Option<Regex>,
    negated: bool,
}

impl IgnoreRules {
    pub(crate) fn read(root: &Path, top: &Path) -> Result<Self> {
        let dirs: Vec<_> = root.ancestors().take_while(|dir| dir.starts_with(top)).collect();
        let mut rules = Vec::new();
        for dir in dirs.into_iter().rev() {
            let file = dir.join(".terraformignore");
            if file.is_file() {
                let text = read_lossy(&file, limits::CONFIG_FILE_BYTES)?;
                rules.extend(text.lines().filter_map(|line| Rule::new(dir, line.trim())));
            }
        }
        Ok(Self(rules))
    }

    /// Whether the entry itself is left out. For a directory, that says nothing of its files.
    pub(crate) fn exclude(&self, path: &Path, is_dir: bool) -> bool {
        self.excluding(path, "").is_some() || is_dir && self.excluding(path, "/").is_some()
    }

    /// Whether go-slug skips `dir` entirely, without listing its contents.
    pub(crate) fn prune(&self, dir: &Path) -> bool {
        let is_related = |rule: &Rule| dir.starts_with(&rule.dir) || rule.dir.starts_with(dir);
        let is_final =
            |place: usize| !self.0[place..].iter().any(|it| it.negated && is_related(it));
        self.excluding(dir, "/").is_some_and(is_final) && self.excluding(dir, "").is_none()
    }

    /// The index of the last rule that matches `path` plus `suffix`, if that rule excludes it.
    fn excluding(&self, path: &Path, suffix: &str) -> Option<usize> {
        let mut end = self.0.len();
        for rules in self.0.chunk_by(|a, b| a.dir.as_os_str() == b.dir.as_os_str()).rev() {
            end -= rules.len();
            let below = path.strip_prefix(&rules[0].dir).ok().filter(|it| *it != Path::new(""));
            let Some(below) = below else { continue };
            let text = below.to_string_lossy() + suffix;
            let matches = |rule: &Rule| rule.regex.as_ref().is_some_and(|it| it.is_match(&*text));
            if let Some(place) = rules.iter().rposition(matches) {
                return (!rules[place].negated).then_some(end + place);
            }
        }
        None
    }
}

impl Rule {
    fn new(dir: &Path, line: &str) -> Option<Self> {
        let pattern = line.strip_prefix('!').unwrap_or(line);
        if pattern.is_empty() || line.starts_with('#') {
            return None;
        }
        let end = if pattern.ends_with('/') { "**" } else { "" };
        let glob = match pattern.strip_prefix('/') {
            Some(anchored) => format!("{anchored}{end}"),
            None => format!("**/{pattern}{end}"),
        };
        let regex = from_go_syntax(&go_regex(&glob)).and_then(|it| Regex::new(&it).ok());
        Some(Self { dir: dir.to_owned(), regex, negated: line.starts_with('!') })
    }
}

/// Converts a glob as go-slug does. Other characters, such as `+` or `(`, keep their regex meaning.
fn go_regex(glob: &str) -> String {
    let (mut regex, mut chars) = (String::from("^"), glob.chars().peekable());
    while let Some(c) = chars.next() {
        match c {
            '*' if chars.next_if_eq(&'*').is_some() => {
                chars.next_if_eq(&'/');
                regex += if chars.peek().is_some() { "(.*/)?" } else { ".*" };
            }
            '*' => regex += "[^/]*",
            '?' => regex += "[^/]",
            '.' | '$' => regex.extend(['\\', c]),
            '\\' => regex.extend([c].into_iter().chain(chars.next())),
            _ => regex.push(c),
        }
    }
    regex + "$"
}

/// Translates a Go regular expression for `regex_automata`. Returns `None` if Go would reject it.
fn from_go_syntax(mut rest: &str) -> Option<String> {
    let (mut ours, mut follows_repeat) = (String::new(), false);
    while let Some(c) = rest.chars().next() {
        let repeat = repeat_at_start(rest);
        if let Some(repeat) = repeat {
            if follows_repeat {
                return None;
            }
            ours += repeat;
            rest = &rest[repeat.len()..];
        } else if let Some(inside) = rest.strip_prefix('[') {
            rest = copy_class(inside, &mut ours)?;
        } else if "^$.()|".contains(c) {
            ours.push(c);
            rest = &rest[1..];
        } else if let Some(boundary @ ("\\b" | "\\B" | "\\A" | "\\z")) = rest.get(..2) {
            let _ = write!(ours, "(?-u:{boundary})");
            rest = &rest[2..];
        } else {
            rest = copy_char(rest, &mut ours)?;
        }
        follows_repeat = repeat.is_some();
    }
    Some(ours)
}

/// Returns the repetition operator that starts `text`. Braces without a count are literal.
fn repeat_at_start(text: &str) -> Option<&str> {
    if text.starts_with(['*', '+', '?']) {
        return text.get(..1);
    }
    let (counts, _) = text.strip_prefix('{')?.split_once('}')?;
    let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
    let is_count = |count: &str| count.parse::<u32>().is_ok_and(|it| it.to_string() == count);
    (is_count(least) && (most.is_empty() || is_count(most))).then(|| &text[..counts.len() + 2])
}

/// Copies a character class, starting after its `[`. Returns the remaining text.
fn copy_class<'a>(inside: &'a str, ours: &mut String) -> Option<&'a str> {
    *ours += if inside.starts_with('^') { "[^" } else { "[" };
    let mut rest = inside.strip_prefix('^').unwrap_or(inside);
    loop {
        if let Some((name, after)) = rest.strip_prefix("[:").and_then(|it| it.split_once(":]")) {
            let _ = write!(ours, "[:{name}:]");
            rest = after;
        } else {
            let is_a_set = perl_class(rest).is_some();
            rest = copy_char(rest, ours)?;
            if let Some(end) = rest.strip_prefix('-').filter(|it| !is_a_set && !it.starts_with(']'))
            {
                ours.push('-');
                rest = copy_char(end, ours)?;
            }
        }
        if let Some(after) = rest.strip_prefix(']') {
            ours.push(']');
            return Some(after);
        }
    }
}

/// Expands classes such as `\d`, which in Go match only ASCII.
fn perl_class(text: &str) -> Option<&'static str> {
    Some(match text.get(..2)? {
        "\\d" => "[0-9]",
        "\\D" => "[^0-9]",
        "\\s" => r"[\t\n\f\r ]",
        "\\S" => r"[^\t\n\f\r ]",
        "\\w" => "[[:word:]]",
        "\\W" => "[[:^word:]]",
        _ => return None,
    })
}

/// Copies one character or escape, keeping a literal character literal. Returns the remaining text.
fn copy_char<'a>(text: &'a str, ours: &mut String) -> Option<&'a str> {
    if let Some(class) = perl_class(text) {
        *ours += class;
        return text.get(2..);
    }
    let mut chars = text.chars();
    let meant = match chars.next()? {
        '\\' => match chars.next()? {
            control @ ('a' | 'f' | 'n' | 'r' | 't' | 'v') => {
                ours.extend(['\\', control]);
                return Some(chars.as_str());
            }
            mark if mark.is_ascii() && !mark.is_ascii_alphanumeric() => mark,
            _ => return None,
        },
        plain => plain,
    };
    let _ = write!(ours, "\\x{{{:x}}}", u32::from(meant));
    Some(chars.as_str())
}
