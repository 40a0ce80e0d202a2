//! Globs over directories, and glob compilation that cannot panic.

use globset::{Glob, GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Problem, RelativePath};

/// Compiles `glob`. A glob that is nested too deeply matches nothing, where `Glob::compile_matcher`
/// would panic.
pub fn matcher_of(glob: &Glob) -> GlobSet {
    GlobSet::new([glob]).unwrap_or_else(|_| GlobSet::empty())
}

/// A glob over a root's directory. `*` stays within one path component, and `**` spans several.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct PathPattern(String);

impl PathPattern {
    fn globs(&self) -> impl Iterator<Item = Result<Glob, globset::Error>> {
        // `prod/**` is meant to cover `prod` too.
        let forms = [Some(self.0.as_str()), self.0.strip_suffix("/**")].into_iter().flatten();
        forms.map(|form| GlobBuilder::new(form).literal_separator(true).build())
    }

    pub fn matches(&self, dir: &RelativePath) -> bool {
        self.globs().flatten().any(|glob| matcher_of(&glob).is_match(dir.to_string()))
    }
}

impl std::str::FromStr for PathPattern {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        // Normalise the pattern as a path, so that `./prod/` matches the same as `prod`.
        let path: RelativePath =
            text.parse().map_err(|error| Problem::invalid(format!("{error}")))?;
        let pattern = Self(path.to_string());
        pattern
            .globs()
            .try_for_each(|glob| glob.map(drop))
            .map_err(|error| Problem::invalid(error.to_string()))?;
        Ok(pattern)
    }
}

impl TryFrom<String> for PathPattern {
    type Error = Problem;

    fn try_from(text: String) -> Result<Self, Problem> {
        text.parse()
    }
}

impl std::fmt::Display for PathPattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn glob_that_parses_and_does_not_compile_matches_nothing() {
        let deep = Glob::new(&("{a,b".repeat(90) + &"}".repeat(90))).unwrap();
        assert!(!matcher_of(&deep).is_match("c"));
        assert!(matcher_of(&Glob::new("{a,b}-*").unwrap()).is_match("b-1"));
    }
}
