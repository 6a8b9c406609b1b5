//! Charts, OCI artifacts and archives: downloaded, verified, unpacked and cached by their digest.

mod bundle;
mod cache;
mod cosign;
mod download;
mod index;
mod pull;
mod registry;
mod registry_session;
mod unpack;

use std::{sync::Arc, time::Duration};

pub use index::Index;

use self::{cache::AssetCache, download::Sha256, index::Location, pull::Pull, unpack::Layout};
use super::{
    Asset, Context, Error, Resolved, Sources, address::Address, choose_version, memory_cache::Reuse,
    policy::Policy, trust::Trust,
};
use crate::{
    config::{Reference, VersionRange},
    release,
};

/// Long enough for the charts of one sync to share an index.
const INDEX_LIFETIME: Duration = Duration::from_secs(10);

pub async fn archive(
    context: &Arc<Context>,
    archive: &release::Archive,
    policy: &Policy,
    trust: &Trust,
) -> Result<Asset, Error> {
    let address = policy.parse_and_check(&archive.url)?;
    trust.refuse_if_covered(&address)?;
    let expected = archive.sha256.as_deref().map(Sha256::parse).transpose()?;
    let cache = AssetCache { context, address: &address, layout: Layout::AsIs };
    let (tree, digest) = cache.find_or_download(&address, expected).await?;
    Ok(Asset { tree, resolved: Resolved { version: address.file_name(), digest: digest.to_string() } })
}

pub async fn artifact(
    context: &Arc<Context>,
    remote: &release::Remote,
    policy: &Policy,
    trust: &Trust,
    kept: Option<Resolved>,
) -> Result<Asset, Error> {
    let address = policy.parse_and_check(&remote.url)?;
    let reference = remote.reference.clone().unwrap_or_else(|| Reference::Name("latest".to_owned()));
    let cache = AssetCache { context, address: &address, layout: Layout::AsIs };
    Pull::new(cache, trust.keys(&address)?)?.run(&reference, kept).await
}

pub async fn chart(
    sources: &Sources,
    chart: &release::Chart,
    policy: &Policy,
    trust: &Trust,
    kept: Option<Resolved>,
    max_age: Duration,
) -> Result<Asset, Error> {
    let context = &sources.context;
    let range = chart.version.clone().unwrap_or_else(VersionRange::any);
    if chart.repo.starts_with("oci://") {
        let address = policy.check(Address::parse(&chart.repo)?.join(&chart.name)?)?;
        let cache = AssetCache { context, address: &address, layout: Layout::Chart };
        return Pull::new(cache, trust.keys(&address)?)?.run(&Reference::Range(range), kept).await;
    }
    let repo = policy.parse_and_check(&chart.repo)?;
    // The name keeps the charts of one repository apart in the cache.
    let address = repo.join(&chart.name)?;
    let cache = AssetCache { context, address: &address, layout: Layout::Chart };
    // Only the index says where a cached package came from, and so whether a rule covers it.
    if let Some(asset) = cache.find_kept(kept.as_ref().filter(|_| !trust.covers_http())).await {
        return Ok(asset);
    }
    let reuse = Reuse::Within(max_age.min(INDEX_LIFETIME));
    let index = sources.indexes.get(repo.key(), reuse, |_| Index::download(context, &repo)).await?;
    let missing = || Error::MissingChart { url: repo.to_string(), name: chart.name.clone() };
    let offered = index.versions(&chart.name).ok_or_else(missing)?;
    let what = format!("the chart {} in {repo}", chart.name);
    let version = choose_version(&what, &range, kept.as_ref(), offered.iter().map(|it| &*it.version))?;
    let package = offered.iter().find(|package| package.version == version).ok_or_else(missing)?;
    let (tree, digest) = match package.location(&repo)? {
        Location::File(url) => {
            let url = policy.within(&repo).check(url)?;
            trust.refuse_if_covered(&address).and(trust.refuse_if_covered(&url))?;
            let (tree, digest) = cache.find_or_download(&url, package.digest()?).await?;
            (tree, digest.to_string())
        }
        Location::Registry { repository, reference } => {
            let repository = policy.within(&repo).check(repository)?;
            // The index chooses the registry, so it must not be able to choose which keys count.
            let required = [trust.keys(&address)?, trust.keys(&repository)?].into_iter().flatten();
            let pull = Pull::new(AssetCache { address: &repository, ..cache }, required)?;
            let kept = kept.filter(|kept| kept.version == version);
            let asset = pull.expecting(package.digest()?).run(&Reference::Name(reference), kept).await?;
            (asset.tree, asset.resolved.digest)
        }
    };
    Ok(Asset { tree, resolved: Resolved { version: version.to_owned(), digest } })
}
