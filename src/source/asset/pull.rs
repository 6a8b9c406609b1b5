//! A tag, digest or range in a registry to a tree of files, with its signature checked.

use super::{
    cache::AssetCache,
    cosign,
    download::Sha256,
    registry::{Manifest, Registry},
    unpack::Layout,
};
use crate::{
    config::{Reference, VersionRange},
    release::Resolved,
    source::{Asset, Error, choose_version, trust::Keys},
};

pub struct Pull<'a> {
    cache: AssetCache<'a>,
    registry: Registry<'a>,
    /// Each needs a signature by one of its keys.
    signers: Vec<Keys>,
    /// What a chart index gives as the digest. That may be the package's or the manifest's.
    expected: Option<Sha256>,
}

impl<'a> Pull<'a> {
    pub fn new(cache: AssetCache<'a>, signers: impl IntoIterator<Item = Keys>) -> Result<Self, Error> {
        let registry = Registry::new(cache.context, cache.address)?;
        // A source's own keys come on top of the config's, and never in their place.
        let own = Keys::read(&cache.context.extras.cosign_keys)?;
        Ok(Self { cache, registry, signers: signers.into_iter().chain(own).collect(), expected: None })
    }

    pub fn expecting(self, expected: Option<Sha256>) -> Self {
        Self { expected, ..self }
    }

    /// A tag is resolved once. The signature and the layers are then both those of that digest.
    pub async fn run(&self, reference: &Reference, kept: Option<Resolved>) -> Result<Asset, Error> {
        let pinned = match reference {
            Reference::Name(name) if name.starts_with("sha256:") => {
                Some(Resolved { version: name.clone(), digest: Sha256::parse(name)?.to_string() })
            }
            _ => None,
        };
        if let Some(asset) = self.cache.find_kept(pinned.as_ref().or(kept.as_ref())).await {
            self.check_signatures(Sha256::parse(&asset.resolved.digest)?).await?;
            return Ok(asset);
        }
        let (version, manifest) = match reference {
            Reference::Name(name) => (name.clone(), self.registry.manifest(name).await?),
            Reference::Range(range) => self.resolve(range, kept.as_ref()).await?,
        };
        if let Some(expected) = self.expected.filter(|expected| *expected != manifest.digest) {
            let package = manifest.package_digest().map(Sha256::parse).transpose()?;
            package.unwrap_or(manifest.digest).verify(expected, self.cache.address)?;
        }
        self.check_signatures(manifest.digest).await?;
        let layout = if manifest.is_chart() { Layout::Chart } else { self.cache.layout };
        let load =
            async { self.cache.store(manifest.digest, self.registry.layers(&manifest).await?, layout).await };
        let tree = self.cache.load_once(manifest.digest, Box::pin(load)).await?;
        Ok(Asset { tree, resolved: Resolved { version, digest: manifest.digest.to_string() } })
    }

    async fn check_signatures(&self, digest: Sha256) -> Result<(), Error> {
        for keys in &self.signers {
            Box::pin(cosign::verify(&self.registry, digest, keys)).await?;
        }
        Ok(())
    }

    /// An exact version is asked for by its tag, since a login may pull and yet not list tags.
    async fn resolve(
        &self,
        range: &VersionRange,
        kept: Option<&Resolved>,
    ) -> Result<(String, Manifest), Error> {
        let mut missing = None;
        if let Some(spellings) = range.exact_spellings() {
            for tag in kept.map(|kept| kept.version.clone()).into_iter().chain(spellings) {
                match self.registry.manifest(&tag).await {
                    Err(error @ Error::MissingTag { .. }) => missing = missing.or(Some(error)),
                    found => return Ok((tag, found?)),
                }
            }
        }
        // The version may still be there with build metadata, and otherwise the list says what the newest is.
        let offered = match (self.registry.versions().await, missing) {
            (Err(error), Some(missing)) if !error.is_transient() => return Err(missing),
            (offered, _) => offered?,
        };
        let filter =
            self.cache.context.extras.registry.tag_filter.as_deref().map(regex::Regex::new).transpose();
        let unusable = |_| Error::Answer {
            url: self.cache.address.to_string(),
            problem: "its semverFilter is no regular expression".to_owned(),
        };
        let filter = filter.map_err(unusable)?;
        let offered = offered.iter().filter(|tag| filter.as_ref().is_none_or(|filter| filter.is_match(tag)));
        let version = choose_version(self.cache.address, range, kept, offered.map(String::as_str))?;
        Ok((version.to_owned(), self.registry.manifest(version).await?))
    }
}
