//! A Helm repository's `index.yaml`.

use std::{collections::HashMap, io::Read, sync::Arc};

use granit_parser::{Event, Parser};
use url::Url;

use super::download::{Download, Sha256};
use crate::{
    config::decode_text,
    source::{Context, Error, address::Address, job},
};

pub struct Index {
    charts: HashMap<String, Vec<Package>>,
}

#[derive(Default)]
pub struct Package {
    pub version: String,
    url: Option<String>,
    digest: String,
}

/// Where an index says that a package is.
pub enum Location {
    File(Address),
    Registry {
        repository: Address,
        /// A tag or a digest.
        reference: String,
    },
}

/// Where the parser is within one collection.
enum Level {
    /// The key whose value comes next, once that has been read.
    Mapping(Option<String>),
    Sequence,
}

impl Index {
    pub async fn download(context: &Context, repo: &Address) -> Result<Arc<Self>, Error> {
        let address = repo.join("index.yaml")?;
        let (mut download, url) = (Download::from_address(context, &address).await?, address.to_string());
        job::run(url.clone(), move |_| {
            let unusable = |problem: String| Error::Answer { url: url.clone(), problem };
            let mut bytes = Vec::new();
            download.file.read_to_end(&mut bytes).map_err(|error| unusable(error.to_string()))?;
            let text = decode_text(&bytes).map_err(|error| unusable(error.to_string()))?;
            let index = Self::parse(&text).ok_or_else(|| {
                unusable("it is not the index of a Helm repository; check `repo`".to_owned())
            })?;
            Ok(Arc::new(index))
        })
        .await
    }

    pub fn versions(&self, chart: &str) -> Option<&[Package]> {
        self.charts.get(chart).map(Vec::as_slice)
    }

    /// Picks three fields from the stream of events. Public indexes run to tens of megabytes, and a
    /// parser that loads the document needs many times that.
    fn parse(text: &str) -> Option<Self> {
        use Level::{Mapping, Sequence};
        let (mut charts, mut package, mut levels) =
            (None::<HashMap<_, Vec<_>>>, Package::default(), Vec::new());
        let options = granit_parser::options! { emit_comments: false };
        for event in Parser::new_from_str_with_options(text, options) {
            let (event, _) = event.ok()?;
            let is_in_entries = matches!(levels.first(), Some(Mapping(Some(key))) if key == "entries");
            match (event, &mut levels[..]) {
                (Event::Scalar { value, .. }, [.., Mapping(key @ None)]) => {
                    *key = Some(value.into_owned());
                    continue;
                }
                (Event::MappingStart { .. }, _) => {
                    if is_in_entries {
                        charts.get_or_insert_default();
                    }
                    levels.push(Mapping(None));
                    continue;
                }
                (Event::SequenceStart { .. }, _) => {
                    levels.push(Sequence);
                    continue;
                }
                (Event::Scalar { value, .. }, [_, _, Sequence, Mapping(Some(field)), rest @ ..])
                    if is_in_entries =>
                {
                    match (field.as_str(), rest) {
                        ("version", []) => package.version = value.into_owned(),
                        ("digest", []) if value != "null" => package.digest = value.into_owned(),
                        ("urls", [Sequence]) if package.url.is_none() => {
                            package.url = Some(value.into_owned())
                        }
                        _ => {}
                    }
                }
                (Event::MappingEnd { .. }, [_, Mapping(Some(chart)), Sequence, _]) if is_in_entries => {
                    charts.as_mut()?.entry(chart.clone()).or_default().push(std::mem::take(&mut package));
                    levels.pop();
                }
                (Event::MappingEnd { .. } | Event::SequenceEnd { .. }, _) => drop(levels.pop()),
                (event, _) if event.is_node() => {}
                _ => continue,
            }
            // A value is complete.
            if let Some(Mapping(key)) = levels.last_mut() {
                *key = None;
            }
        }
        Some(Self { charts: charts? })
    }
}

impl Package {
    pub fn digest(&self) -> Result<Option<Sha256>, Error> {
        (!self.digest.is_empty()).then(|| Sha256::parse(&self.digest)).transpose()
    }

    pub fn location(&self, repo: &Address) -> Result<Location, Error> {
        let unusable = |problem: &str| Error::Answer {
            url: repo.to_string(),
            problem: format!("its index gives version {} {problem}", self.version.escape_debug()),
        };
        let link = self.url.as_ref().ok_or_else(|| unusable("no URL"))?;
        if let Some(place) = link.strip_prefix("oci://") {
            let (name, reference) = split_reference(place);
            let reference = reference.unwrap_or(&self.version).to_owned();
            return Ok(Location::Registry {
                repository: Address::parse(&format!("oci://{name}"))?,
                reference,
            });
        }
        let repo = match repo {
            Address::Local(folder) => return Address::parse_in(folder, link).map(Location::File),
            Address::Remote(repo) => repo,
        };
        let mut base = repo.url.clone();
        base.set_path(&format!("{}/", repo.url.path().trim_end_matches('/')));
        let mut url =
            base.join(link).ok().filter(Url::has_authority).ok_or_else(|| unusable("an invalid URL"))?;
        // As in Helm, a relative link gets the repository's query, which may be a signed token.
        if Url::parse(link).is_err() && url.origin() == base.origin() && base.query().is_some() {
            url.set_query(base.query());
        }
        Address::parse(url.as_str()).map(Location::File)
    }
}

/// Splits `HOST/NAME[:TAG][@DIGEST]`. A digest counts before a tag.
fn split_reference(place: &str) -> (&str, Option<&str>) {
    let digest = place.rsplit_once('@').filter(|(_, digest)| digest.starts_with("sha256:"));
    let tagged = digest.map_or(place, |(tagged, _)| tagged);
    let tag = tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    (tag.map_or(tagged, |(name, _)| name), digest.or(tag).map(|(_, reference)| reference))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_not_taken_for_a_tag() {
        assert_eq!(split_reference("a:5000/shop"), ("a:5000/shop", None));
        assert_eq!(split_reference("a:5000/shop:1.0.0"), ("a:5000/shop", Some("1.0.0")));
        assert_eq!(split_reference("a/shop:1.0.0@sha256:ab"), ("a/shop", Some("sha256:ab")));
        assert_eq!(split_reference("a:5000/shop@sha256:ab"), ("a:5000/shop", Some("sha256:ab")));
    }

    #[test]
    fn only_a_packages_own_fields_are_taken() {
        let index = Index::parse(
            "apiVersion: v1
entries:
  shop:
  - annotations: {version: 9.9.9}
    created: &now 2024-01-01
    dependencies: [{name: db, version: 8.x, urls: [db.tgz]}]
    urls: [first.tgz, mirror.tgz]
    version: 1.10
  - {created: *now, digest: abc, version: 1.9.0}
  retired: null
other: {shop: [{version: 7.0.0}]}",
        )
        .unwrap();
        let packages = index.versions("shop").unwrap().iter();
        let packages: Vec<_> = packages.map(|it| (&*it.version, it.url.as_deref(), &*it.digest)).collect();
        assert_eq!(packages, [("1.10", Some("first.tgz"), ""), ("1.9.0", None, "abc")]);
        assert!(index.versions("retired").is_none());
    }
}
