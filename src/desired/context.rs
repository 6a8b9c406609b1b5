//! The answers that a renderer gets to what it asks of the cluster and of sources.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::future::BoxFuture;

use parking_lot::Mutex;

use super::values_watch::ValuesKey;
use crate::{
    cluster::{self, Access, Query, kinds},
    config::{self, Namespace},
    manifest::Tree,
    release::Source,
    render::{Capabilities, Context},
    source::Sources,
};

pub(super) struct RenderContext<'a> {
    sources: &'a Sources,
    policy: &'a config::Repository,
    namespace: &'a Namespace,
    /// `None` renders with no cluster and no keys.
    access: Option<Access>,
    pub upgrades: AtomicBool,
    kubeconfig: OnceLock<String>,
    pub looks_up: AtomicBool,
    pub has_chart: AtomicBool,
    /// How old an answer about a chart's dependency or a remote base may be.
    pub max_age: Duration,
    pub values_keys: Mutex<Vec<ValuesKey>>,
    /// Set if the cluster, and not the release, is what failed.
    pub unreachable: OnceLock<cluster::Error>,
}

impl<'a> RenderContext<'a> {
    pub fn new(
        sources: &'a Sources,
        policy: &'a config::Repository,
        namespace: &'a Namespace,
        access: Option<Access>,
    ) -> Self {
        Self {
            sources,
            policy,
            namespace,
            access,
            upgrades: false.into(),
            kubeconfig: OnceLock::new(),
            looks_up: false.into(),
            has_chart: false.into(),
            max_age: Duration::from_secs(3600),
            values_keys: Mutex::default(),
            unreachable: OnceLock::new(),
        }
    }

    fn explain(&self, error: cluster::Error) -> String {
        if error.is_transient() {
            self.unreachable.get_or_init(|| error.clone());
        }
        error.to_string()
    }
}

impl Context for RenderContext<'_> {
    fn capabilities(&self) -> BoxFuture<'_, Result<Option<Capabilities>, String>> {
        Box::pin(async {
            self.has_chart.store(true, Ordering::Relaxed);
            let Some(Access { client, .. }) = &self.access else { return Ok(None) };
            let discovery = client.discovery().await.map_err(|error| self.explain(error))?;
            let kubeconfig = client.kubeconfig().await.map_err(|error| self.explain(error))?;
            self.kubeconfig.get_or_init(|| kubeconfig);
            Ok(Some(Capabilities {
                kube_version: discovery.version.clone(),
                api_versions: discovery.apis().into_iter().collect(),
            }))
        })
    }

    fn secret_value<'b>(
        &'b self,
        name: &'b str,
        key: &'b str,
    ) -> BoxFuture<'b, Result<Option<Vec<u8>>, String>> {
        Box::pin(async move {
            let Some(Access { client, .. }) = &self.access else { return Ok(None) };
            let secrets = kinds::secrets();
            let id = secrets.id(self.namespace, name);
            let secret = client.get(&secrets, &id).await.map_err(|error| self.explain(error))?;
            self.values_keys.lock().push(ValuesKey::new(&id, key, secret.as_ref()));
            let secret = secret.ok_or_else(|| format!("{id} does not exist"))?;
            let value = secret.0["data"][key].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
            value.map(Some).ok_or_else(|| format!("{id} has no key {key}"))
        })
    }

    /// It is also an upgrade if Helm itself installed it.
    fn is_upgrade<'b>(&'b self, helm_release: &'b str) -> BoxFuture<'b, Result<bool, String>> {
        Box::pin(async move {
            if let Some(Access { client, .. }) =
                self.access.as_ref().filter(|_| !self.upgrades.load(Ordering::Relaxed))
            {
                let query = Query::new(&kinds::secrets(), Some(self.namespace));
                let query =
                    query.labelled(format!("owner=helm,name={helm_release},status=deployed")).metadata_only();
                match client.list(&query).await {
                    Err(error) if error.has_code(403) => {}
                    listed => self
                        .upgrades
                        .store(!listed.map_err(|error| self.explain(error))?.is_empty(), Ordering::Relaxed),
                }
            }
            Ok(self.upgrades.load(Ordering::Relaxed))
        })
    }

    fn kubeconfig(&self) -> Option<String> {
        self.looks_up.store(true, Ordering::Relaxed);
        self.kubeconfig.get().cloned()
    }

    fn fetch<'b>(&'b self, source: &'b Source) -> BoxFuture<'b, Result<Tree, String>> {
        Box::pin(async move {
            let asset = self.sources.asset(source, self.policy, None, self.max_age).await;
            asset.map(|asset| asset.tree).map_err(|error| error.to_string())
        })
    }

    fn decrypts(&self) -> bool {
        self.access.is_some()
    }
}
