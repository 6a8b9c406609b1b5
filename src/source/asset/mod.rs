//! Charts, OCI artifacts and archives: downloaded, verified, unpacked and cached by their digest.

mod bundle;
mod download;
mod index;
mod registry;
mod unpack;

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
pub use index::Index;

use self::{
    download::{Download, Sha256},
    registry::Registry,
    unpack::Layout,
};
use super::{
    Asset, Context, Error, Resolved, Sources, address::Address, choose_version, job, memory_cache::Reuse,
    policy::Policy,
};
use crate::{
    config::{Reference, VersionRange},
    manifest::{Digest, Hasher, Tree},
    release,
};

/// Long enough for the charts of one sync to share an index.
const INDEX_LIFETIME: Duration = Duration::from_secs(10);

pub async fn archive(
    context: &Arc<Context>,
    archive: &release::Archive,
    policy: &Policy,
) -> Result<Asset, Error> {
    let address = policy.parse_and_check(&archive.url)?;
    let expected = archive.sha256.as_deref().map(Sha256::parse).transpose()?;
    let cache = AssetCache { context, address: &address, layout: Layout::AsIs };
    let (tree, digest) = cache.find_or_download(&address, expected).await?;
    Ok(Asset { tree, resolved: Resolved { version: address.file_name(), digest: digest.to_string() } })
}

pub async fn artifact(
    context: &Arc<Context>,
    remote: &release::Remote,
    policy: &Policy,
    kept: Option<Resolved>,
) -> Result<Asset, Error> {
    let address = policy.parse_and_check(&remote.url)?;
    let reference = remote.reference.clone().unwrap_or_else(|| Reference::Name("latest".to_owned()));
    AssetCache { context, address: &address, layout: Layout::AsIs }.pull(&reference, kept).await
}

pub async fn chart(
    sources: &Sources,
    chart: &release::Chart,
    policy: &Policy,
    kept: Option<Resolved>,
    max_age: Duration,
) -> Result<Asset, Error> {
    let context = &sources.context;
    let range = chart.version.clone().unwrap_or_else(VersionRange::any);
    if chart.repo.starts_with("oci://") {
        let address = policy.check(Address::parse(&chart.repo)?.join(&chart.name)?)?;
        let cache = AssetCache { context, address: &address, layout: Layout::Chart };
        return cache.pull(&Reference::Range(range), kept).await;
    }
    let repo = policy.parse_and_check(&chart.repo)?;
    // The name keeps the charts of one repository apart in the cache.
    let address = repo.join(&chart.name)?;
    let cache = AssetCache { context, address: &address, layout: Layout::Chart };
    if let Some(asset) = cache.find_kept(kept.as_ref()).await {
        return Ok(asset);
    }
    let reuse = Reuse::Within(max_age.min(INDEX_LIFETIME));
    let index = sources.indexes.get(repo.key(), reuse, |_| Index::download(context, &repo)).await?;
    let missing = || Error::MissingChart { url: repo.to_string(), name: chart.name.clone() };
    let offered = index.versions(&chart.name).ok_or_else(missing)?;
    let what = format!("the chart {} in {repo}", chart.name);
    let version = choose_version(&what, &range, kept.as_ref(), offered.iter().map(|it| &*it.version))?;
    let package = offered.iter().find(|package| package.version == version).ok_or_else(missing)?;
    let url = policy.within(&repo).check(package.address(&repo)?)?;
    let (tree, digest) = cache.find_or_download(&url, package.digest()?).await?;
    Ok(Asset { tree, resolved: Resolved { version: version.to_owned(), digest: digest.to_string() } })
}

/// The cached versions of one asset. The address is part of the key, so a digest alone gives no access.
struct AssetCache<'a> {
    context: &'a Arc<Context>,
    address: &'a Address,
    layout: Layout,
}

impl AssetCache<'_> {
    fn key(&self, digest: Sha256) -> Digest {
        let is_chart = u8::from(self.layout == Layout::Chart);
        Hasher::default()
            .add("bundle")
            .add(self.address.key())
            .add([is_chart])
            .add(digest.to_string())
            .finish()
    }

    async fn find(&self, digest: Sha256) -> Option<Tree> {
        let (context, key) = (self.context.clone(), self.key(digest));
        let open =
            move |_: &_| Ok(context.cache.find(key).and_then(|folder| bundle::open(&folder, key).ok()));
        job::run(self.address.to_string(), open).await.ok()?
    }

    async fn find_kept(&self, kept: Option<&Resolved>) -> Option<Asset> {
        let tree = self.find(Sha256::parse(&kept?.digest).ok()?).await?;
        Some(Asset { tree, resolved: kept?.clone() })
    }

    async fn store(&self, digest: Sha256, downloads: Vec<Download>, layout: Layout) -> Result<Tree, Error> {
        let (context, key, url) = (self.context.clone(), self.key(digest), self.address.to_string());
        job::run(url.clone(), move |_| {
            let draft = context.cache.draft()?;
            let tree = unpack::unpack(downloads, layout, draft.path())
                .and_then(|()| bundle::open(draft.path(), key))
                .map_err(|error| Error::Unpack { url, problem: error.to_string() })?;
            context.cache.publish(draft, key);
            Ok(tree)
        })
        .await
    }

    /// Loads a digest unless it is cached. Concurrent calls for one digest wait for the first.
    async fn load_once(
        &self,
        digest: Sha256,
        load: BoxFuture<'_, Result<Tree, Error>>,
    ) -> Result<Tree, Error> {
        let find_or_load = |_| async {
            match self.find(digest).await {
                Some(tree) => Ok(tree),
                None => load.await,
            }
        };
        self.context
            .bundles
            .get(self.key(digest), Reuse::Within(Duration::from_secs(3600)), find_or_load)
            .await
    }

    async fn find_or_download(
        &self,
        url: &Address,
        expected: Option<Sha256>,
    ) -> Result<(Tree, Sha256), Error> {
        let download = Box::pin(Download::from_address(self.context, url));
        if let Some(digest) = expected {
            let load =
                async { self.store(digest, vec![download.await?.verified(url, digest)?], self.layout).await };
            return Ok((self.load_once(digest, Box::pin(load)).await?, digest));
        }
        let download = download.await?;
        let digest = download.digest;
        Ok((self.load_once(digest, Box::pin(self.store(digest, vec![download], self.layout))).await?, digest))
    }

    async fn pull(&self, reference: &Reference, kept: Option<Resolved>) -> Result<Asset, Error> {
        let registry = Registry::new(self.context, self.address)?;
        let pinned = match reference {
            Reference::Name(name) if name.starts_with("sha256:") => {
                Some(Resolved { version: name.clone(), digest: Sha256::parse(name)?.to_string() })
            }
            _ => None,
        };
        if let Some(asset) = self.find_kept(pinned.as_ref().or(kept.as_ref())).await {
            return Ok(asset);
        }
        let version = match reference {
            Reference::Name(name) => name.clone(),
            Reference::Range(range) => {
                let offered = registry.versions().await?;
                choose_version(self.address, range, kept.as_ref(), offered.iter().map(String::as_str))?
                    .to_owned()
            }
        };
        let manifest = registry.manifest(&version).await?;
        let layout = if manifest.is_chart() { Layout::Chart } else { self.layout };
        let load = async { self.store(manifest.digest, registry.layers(&manifest).await?, layout).await };
        let tree = self.load_once(manifest.digest, Box::pin(load)).await?;
        Ok(Asset { tree, resolved: Resolved { version, digest: manifest.digest.to_string() } })
    }
}
