//! People know a release from Flux or Argo CD by the object that declares it, not by its NAME.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashMap},
    sync::LazyLock,
};

use regex::{Captures, Regex};

use crate::{config::ReleaseId, release::DeclaredBy};

/// A NAME that ends in a digest, with its repository if it has one.
#[expect(clippy::unwrap_used, reason = "the tests compile it")]
static NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:[a-z0-9-]+/)?[a-z0-9-]+-[0-9a-f]{8}\b").unwrap());

/// By full and by bare NAME. Empty for a repository of Releases.
pub struct ShownNames(HashMap<String, String>);

impl ShownNames {
    /// A name has its repository only if the releases are of several.
    pub fn new<'a>(releases: impl Iterator<Item = (&'a ReleaseId, Option<&'a DeclaredBy>)> + Clone) -> Self {
        let repositories: BTreeSet<_> = releases.clone().map(|(id, _)| &id.repository).collect();
        let mut shown = HashMap::new();
        for (id, declared_by) in releases {
            let Some(declared_by) = declared_by.filter(|it| it.release_name() == id.name.release()) else {
                continue;
            };
            let in_full = match repositories.len() {
                1 => declared_by.to_string(),
                _ => format!("{}/{declared_by}", id.repository),
            };
            shown.insert(id.to_string(), in_full);
            shown.insert(id.name.to_string(), declared_by.to_string());
        }
        Self(shown)
    }

    pub fn of(&self, release: &ReleaseId) -> String {
        self.in_text(&release.to_string()).into_owned()
    }

    /// Commands take either form, so one that the text suggests still works.
    pub fn in_text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.0.is_empty() {
            return text.into();
        }
        NAME.replace_all(text, |found: &Captures| self.0.get(&found[0]).map_or(&found[0], |it| it).to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_of_declared_releases_are_replaced() {
        let shop = DeclaredBy::new("Kustomization", "apps", "shop");
        let name = shop.release_name();
        let [own, native, foreign] = [&format!("prod/{name}"), "prod/web-0a1b2c3d", "other/web"]
            .map(|id| id.parse::<ReleaseId>().unwrap());

        let alone = ShownNames::new([(&own, Some(&shop)), (&native, None)].into_iter());
        assert_eq!(
            alone.in_text(&format!("{native} waits for {name}; see `moorline approve {own}`")),
            format!("{native} waits for {shop}; see `moorline approve {shop}`")
        );
        let among_others = ShownNames::new([(&own, Some(&shop)), (&foreign, None)].into_iter());
        assert_eq!(among_others.of(&own), "prod/Kustomization/apps/shop");
    }
}
