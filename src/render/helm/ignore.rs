//! `.helmignore`, by Helm's rules, which differ from git's.

use globset::{GlobBuilder, GlobMatcher};

use crate::manifest::RepoPath;

#[derive(Default)]
pub struct Ignore(Vec<Rule>);

struct Rule {
    glob: GlobMatcher,
    negated: bool,
    only_folders: bool,
    /// Matches the path from the chart's root, not only its last part.
    whole_path: bool,
}

impl Ignore {
    pub fn parse(text: &str) -> Result<Self, globset::Error> {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let rule = |line: &str| {
            let pattern = line.strip_prefix('!').unwrap_or(line).trim_end_matches('/');
            let literal_braces = pattern.trim_start_matches('/').replace('{', "[{]").replace('}', "[}]");
            Ok(Rule {
                glob: GlobBuilder::new(&literal_braces).literal_separator(true).build()?.compile_matcher(),
                negated: line.starts_with('!'),
                only_folders: line.ends_with('/'),
                whole_path: pattern.contains('/'),
            })
        };
        lines.map(rule).collect::<Result<_, _>>().map(Self)
    }

    /// A negated rule ignores all that it does not match.
    pub fn ignores(&self, path: &RepoPath, is_folder: bool) -> bool {
        self.0.iter().any(|rule| {
            let subject = if rule.whole_path { path.as_str() } else { path.name() };
            let matches = (is_folder || !rule.only_folders) && rule.glob.is_match(subject);
            if rule.negated { !matches } else { matches }
        })
    }
}
