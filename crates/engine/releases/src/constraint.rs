//! Version constraints with the engines' semantics, which differ from Cargo's.

use std::cmp::Ordering;
use std::fmt;

use regex_lite::Regex;
use semver::Version;
use tfleet_hcl::version_files::Pin;
use tfleet_types::{EngineKind, EngineVersion, Problem, Result, shorten};

/// Older engines lack commands or events that the stages use.
const OLDEST_SUPPORTED: &str = ">= 1.5.0";
const PREFIX: &str = "prefix:";
const MOST_FALLBACKS: usize = 8;

/// The kind and version of engine that one job requires.
#[derive(Debug, Clone)]
pub struct Requirement {
    kind: EngineKind,
    clauses: Vec<Clause>,
    /// An exact version, from a saved plan or a version file.
    exactly: Option<Version>,
    /// From a version file that says `latest:REGEX`.
    pattern: Option<Regex>,
    /// From a version file that says `sub-0.1:latest`: what to subtract from each
    /// number of the latest release.
    behind_latest: Option<Vec<u64>>,
    prefer_oldest: bool,
    takes_prereleases: bool,
    written: Vec<String>,
    /// The requirement to try next, if `.tool-versions` lists several versions.
    fallback: Option<Box<Self>>,
}

#[derive(Debug, Clone)]
struct Clause {
    operator: &'static str,
    /// The one to three numbers that were written.
    numbers: Vec<u64>,
}

/// Parses `1`, `1.9` or `1.9.8`.
fn numbers_in(text: &str) -> Option<Vec<u64>> {
    let numbers: Vec<_> =
        text.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    (numbers.len() <= 3).then_some(numbers)
}

fn subtract(numbers: &[u64], less: &[u64]) -> Vec<u64> {
    numbers.iter().zip(less).map(|(number, less)| number.saturating_sub(*less)).collect()
}

/// Compiles a tfenv pattern. tfenv passes it to `grep`, where these operators need a backslash. No
/// version contains them, so they are never meant literally.
fn pattern(text: &str) -> Option<Regex> {
    let plain = "+?(){}|"
        .chars()
        .fold(text.to_owned(), |text, mark| text.replace(&format!("\\{mark}"), &mark.to_string()));
    Regex::new(&plain).ok()
}

impl Clause {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let operators = ["~>", ">=", "<=", "!=", ">", "<", "=", ""];
        let (operator, rest) =
            operators.into_iter().find_map(|op| Some((op, text.strip_prefix(op)?)))?;
        let core = rest.trim().trim_start_matches('v').split(['-', '+']).next()?;
        Some(Self { operator, numbers: numbers_in(core)? })
    }

    fn parse_all(text: &str) -> Option<Vec<Self>> {
        text.split(',').map(Self::parse).collect()
    }

    /// A clause that matches the versions that start with `numbers`.
    fn prefix(numbers: Vec<u64>) -> Self {
        Self { operator: PREFIX, numbers }
    }

    fn allows(&self, version: &Version) -> bool {
        let found = [version.major, version.minor, version.patch];
        let wanted = [0, 1, 2].map(|index| self.numbers.get(index).copied().unwrap_or(0));
        let (order, fixed) = (found.cmp(&wanted), self.numbers.len() - 1);
        match self.operator {
            "~>" => order.is_ge() && found[..fixed] == wanted[..fixed],
            PREFIX => found.starts_with(&self.numbers),
            ">=" => order.is_ge(),
            "<=" => order.is_le(),
            ">" => order == Ordering::Greater,
            "<" => order == Ordering::Less,
            "!=" => order.is_ne(),
            _ => order.is_eq(),
        }
    }
}

impl Requirement {
    pub fn new(kind: EngineKind, constraints: &[String], pin: Option<Pin>) -> Result<Self> {
        let mut this = Self::any(kind);
        this.written = constraints.to_vec();
        this.written.sort();
        this.written.dedup();
        for constraint in this.written.iter().map(String::as_str).chain([OLDEST_SUPPORTED]) {
            this.clauses.extend(Clause::parse_all(constraint).ok_or_else(|| {
                Problem::invalid(format!(
                    "required_version {constraint:?} is not a version constraint"
                ))
            })?);
        }
        let Some(Pin { file, versions }) = pin else { return Ok(this) };
        let narrowed = versions.iter().take(1 + MOST_FALLBACKS).filter_map(|text| {
            let mut narrowed = this.clone();
            narrowed.written.push(format!("{text} by {file}"));
            narrowed.narrow(text).map(|()| narrowed)
        });
        let chained = narrowed.rev().reduce(|next, it| Self { fallback: Some(next.into()), ..it });
        chained.ok_or_else(|| {
            let text = shorten(&versions.join(" "), 100);
            Problem::invalid(format!("{file} says {text:?}, which names no release of {kind}"))
                .hint("write a version, such as 1.9.8")
        })
    }

    fn any(kind: EngineKind) -> Self {
        Self {
            kind,
            clauses: Vec::new(),
            exactly: None,
            pattern: None,
            behind_latest: None,
            prefer_oldest: false,
            takes_prereleases: false,
            written: Vec::new(),
            fallback: None,
        }
    }

    /// Adds a version file's entry. Returns `None` if it names no release, as `ref:main` or a path.
    fn narrow(&mut self, text: &str) -> Option<()> {
        let prefix = |text: &str| numbers_in(text.trim_start_matches('v').trim_end_matches('.'));
        match text.split_once(':').unwrap_or((text, "")) {
            ("latest" | "latest-stable" | "latest-allowed" | "system", "") => {}
            ("latest-pre", "") => self.takes_prereleases = true,
            ("min-required", "") => self.prefer_oldest = true,
            (end @ ("latest" | "min"), regex) => {
                (self.pattern, self.prefer_oldest) = (Some(pattern(regex)?), end == "min");
                self.takes_prereleases =
                    ["alpha", "beta", "rc"].iter().any(|it| regex.contains(it));
            }
            ("prefix", start) => self.clauses.push(Clause::prefix(prefix(start)?)),
            (version, "") => match (version.trim_start_matches('v').parse(), prefix(version)) {
                (Ok(exactly), _) => self.exactly = Some(exactly),
                (_, Some(start)) => self.clauses.push(Clause::prefix(start)),
                _ => self.clauses.extend(Clause::parse_all(version)?),
            },
            (less, "latest") => self.behind_latest = Some(numbers_in(less.strip_prefix("sub-")?)?),
            (less, from) => {
                let less = numbers_in(less.strip_prefix("sub-")?)?;
                self.clauses.push(Clause::prefix(subtract(&prefix(from)?, &less)));
            }
        }
        Some(())
    }

    /// Requires exactly `engine`, since a plan file works only with the engine that made it.
    pub fn same_as(engine: &EngineVersion) -> Self {
        Self {
            exactly: Some(engine.version.clone()),
            written: vec![format!("{}, which made the plan", engine.version)],
            ..Self::any(engine.kind)
        }
    }

    pub(crate) fn fallback(&self) -> Option<&Self> {
        self.fallback.as_deref()
    }

    pub(crate) fn counts_from_latest(&self) -> bool {
        self.behind_latest.is_some()
    }

    pub(crate) fn counted_from(&self, latest: &Version) -> Self {
        let (mut this, latest) = (self.clone(), [latest.major, latest.minor, latest.patch]);
        let start = this.behind_latest.take().map(|less| subtract(&latest, &less));
        this.clauses.extend(start.map(Clause::prefix));
        this
    }

    pub fn kind(&self) -> EngineKind {
        self.kind
    }

    pub(crate) fn exactly(&self) -> Option<&Version> {
        self.exactly.as_ref()
    }

    pub fn allows(&self, version: &Version) -> bool {
        self.exactly.as_ref().is_none_or(|exactly| exactly == version)
            && self.pattern.as_ref().is_none_or(|it| it.is_match(&version.to_string()))
            && self.clauses.iter().all(|clause| clause.allows(version))
    }

    /// Picks the best of `versions`. A pre-release is chosen only if the user asked for one.
    pub(crate) fn choose(&self, versions: impl IntoIterator<Item = Version>) -> Option<Version> {
        let fits = |version: &Version| {
            self.allows(version)
                && (version.pre.is_empty() || self.exactly.is_some() || self.takes_prereleases)
        };
        let fitting = versions.into_iter().filter(fits);
        if self.prefer_oldest { fitting.min() } else { fitting.max() }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.written.as_slice() {
            [] => write!(f, "{} {OLDEST_SUPPORTED}", self.kind),
            written => write!(f, "{} {}", self.kind, written.join(" and ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choice(constraint: &str, pin: Option<&str>) -> Option<String> {
        let pin = pin.map(|pin| Pin { file: ".tool-versions".into(), versions: vec![pin.into()] });
        let requirement =
            Requirement::new(EngineKind::Terraform, &[constraint.to_owned()], pin).unwrap();
        let releases = ["1.4.7", "1.5.0", "1.5.7", "1.9.8", "1.10.0", "1.11.0-rc1", "2.0.0"];
        requirement.choose(releases.map(|text| text.parse().unwrap())).map(|v| v.to_string())
    }

    #[test]
    fn newest_release_that_fits_is_chosen() {
        for (constraint, expected) in [
            ("~> 1.5.0", Some("1.5.7")),
            ("~>1.5", Some("1.10.0")),
            ("1.5", Some("1.5.0")),
            ("= v1.9.8", Some("1.9.8")),
            (">= 1.5, < 1.10, != 1.9.8", Some("1.5.7")),
            ("> 1.10.0", Some("2.0.0")),
            ("<= 1.4.7", None),
        ] {
            assert_eq!(choice(constraint, None).as_deref(), expected, "{constraint}");
        }
    }

    #[test]
    fn version_file_narrows_the_choice_but_cannot_break_the_constraint() {
        assert_eq!(choice(">= 1.5", Some("v1.11.0-rc1")).unwrap(), "1.11.0-rc1");
        assert_eq!(choice("> 1.5.0", Some("min-required")).unwrap(), "1.5.7");
        assert_eq!(choice("< 2", Some("latest")).unwrap(), "1.10.0");
        assert_eq!(choice(">= 1.5", Some("latest:^1.5")).unwrap(), "1.5.7");
        assert_eq!(choice(">= 1.9", Some("latest:^1.5")), None);
        assert_eq!(choice(">= 1.9", Some("1.5.7")), None);
    }

    #[test]
    fn each_form_of_the_version_managers_is_read() {
        for (pin, expected) in [
            ("1.5", "1.5.7"),
            ("1", "1.10.0"),
            ("prefix:1.9", "1.9.8"),
            ("~> 1.5.0", "1.5.7"),
            (">= 1.5, < 1.10", "1.9.8"),
            ("latest-allowed", "1.10.0"),
            ("latest-stable", "1.10.0"),
            ("latest-pre", "1.11.0-rc1"),
            ("system", "1.10.0"),
            ("min:^1.5", "1.5.0"),
            (r"latest:^1\.[0-9]\+\.8$", "1.9.8"),
            ("latest:rc", "1.11.0-rc1"),
            ("sub-0.1:1.10", "1.9.8"),
        ] {
            assert_eq!(choice("< 2", Some(pin)).as_deref(), Some(expected), "{pin}");
        }
    }

    #[test]
    fn version_file_that_names_no_release_is_refused() {
        for text in ["ref:main", "path:/opt/terraform", "latest:(", "newest", "{{ env.V }}", "1.x"]
        {
            let pin = Pin { file: "mise.toml".into(), versions: vec![text.into()] };
            let problem = Requirement::new(EngineKind::Tofu, &[], Some(pin)).unwrap_err();
            assert!(problem.message.starts_with(&format!("mise.toml says {text:?}")), "{problem}");
        }
    }

    #[test]
    fn malformed_constraint_is_named() {
        let problem = Requirement::new(EngineKind::Tofu, &["^1.5".to_owned()], None).unwrap_err();
        assert_eq!(problem.message, r#"required_version "^1.5" is not a version constraint"#);
    }
}
