//! Unpacked assets, kept by their digest.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;

use super::{
    bundle,
    download::{Download, Sha256},
    unpack::{self, Layout},
};
use crate::{
    manifest::{Digest, Hasher, Tree},
    release::Resolved,
    source::{Asset, Context, Error, address::Address, job, memory_cache::Reuse},
};

/// The cached versions of one asset. The address is part of the key, so a digest alone gives no access.
pub struct AssetCache<'a> {
    pub context: &'a Arc<Context>,
    pub address: &'a Address,
    pub layout: Layout,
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

    pub async fn find_kept(&self, kept: Option<&Resolved>) -> Option<Asset> {
        let tree = self.find(Sha256::parse(&kept?.digest).ok()?).await?;
        Some(Asset { tree, resolved: kept?.clone() })
    }

    pub async fn store(
        &self,
        digest: Sha256,
        downloads: Vec<Download>,
        layout: Layout,
    ) -> Result<Tree, Error> {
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
    pub async fn load_once(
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

    pub async fn find_or_download(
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
}
