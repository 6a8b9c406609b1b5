//! Globs as Argo CD reads them.

use globset::{GlobBuilder, GlobMatcher};

pub struct Glob(Option<GlobMatcher>, String);

impl Glob {
    /// `*` matches any text, also one with a `/`.
    pub fn over_text(pattern: &str) -> Result<Self, String> {
        let mut single = pattern.to_owned();
        while single.contains("**") {
            single = single.replace("**", "*");
        }
        Self::new(&single, false)
    }

    /// `*` stops at a `/`, and `**` does not.
    pub fn over_path(pattern: &str) -> Result<Self, String> {
        Self::new(pattern, true)
    }

    pub fn is_pattern(text: &str) -> bool {
        text.contains(['*', '?', '[', '{', '\\'])
    }

    fn new(pattern: &str, stops_at_slash: bool) -> Result<Self, String> {
        let compile = || {
            let glob =
                GlobBuilder::new(pattern).literal_separator(stops_at_slash).empty_alternates(true).build();
            glob.map(|glob| glob.compile_matcher()).map_err(|error| error.to_string())
        };
        if pattern.len() > 1024 {
            return Err("a glob may be at most 1024 bytes long".to_owned());
        }
        Ok(Self(Self::is_pattern(pattern).then(compile).transpose()?, pattern.to_owned()))
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.as_ref().map_or_else(|| self.1 == text, |matcher| matcher.is_match(text))
    }
}

/// A pattern that is not valid matches nothing.
pub fn glob_matches(pattern: &str, text: &str) -> bool {
    pattern == "*" || Glob::over_text(pattern).is_ok_and(|glob| glob.matches(text))
}

/// As `glob_matches`, but a leading `!` turns the pattern round.
pub fn negatable_glob_matches(pattern: &str, text: &str) -> bool {
    pattern
        .strip_prefix('!')
        .map_or_else(|| glob_matches(pattern, text), |denied| !glob_matches(denied, text))
}
