//! The answers that a translation gets: from the renders, or else from `--assume`, or else from the cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Deserialize;

use super::{
    TreeRequest,
    catalog::{Catalog, known_object},
    outside::Outside,
};
use crate::{
    compat::{self, Artifact, Known, KnownObject, ListQuery, Listed, Lookup, Need, Provenance, Review, Stop},
    config::{self, Selector, ServiceAccount},
    manifest::{ObjectId, Tree},
};

pub struct View<'a> {
    pub request: &'a TreeRequest<'a>,
    pub outside: &'a Outside<'a>,
    /// What is rendered so far comes before what an earlier walk rendered.
    pub catalogs: &'a [&'a Catalog],
}

impl View<'_> {
    /// Whether a release with this account counts as having made the object.
    pub fn may_create(&self, account: Option<&ServiceAccount>, id: &ObjectId) -> Result<bool, Stop> {
        let Some(account) = account.cloned() else { return Ok(true) };
        let namespace = id.namespace.as_deref().unwrap_or_default().to_owned();
        self.may(&Review { account, verb: "create", kind: id.kind.clone(), namespace, name: None })
    }

    fn rendered(&self, id: &ObjectId) -> Result<Option<Arc<KnownObject>>, Stop> {
        for provided in self.catalogs.iter().flat_map(|catalog| catalog.get(id)) {
            let object = provided.object.known();
            let is_readable = self.request.surroundings.is_none() || !is_encrypted(&object);
            if is_readable && self.may_create(provided.account.as_ref(), id)? {
                return Ok(Some(object));
            }
        }
        Ok(None)
    }
}

/// In a render that decrypts nothing.
fn is_encrypted(object: &KnownObject) -> bool {
    object.texts().values().any(|text| text.contains("ENC[AES256_GCM,"))
}

impl Known for View<'_> {
    fn policy(&self) -> &config::Repository {
        self.request.policy
    }

    fn deploys(&self) -> bool {
        self.request.deploys
    }

    fn is_own(&self, url: &str, reference: Option<&str>) -> bool {
        self.outside.own_names.cover(url, reference)
    }

    fn object(&self, id: &ObjectId) -> Result<Lookup, Stop> {
        let assumed = || Some(known_object(id.clone(), self.outside.assumed.get(id)?, Provenance::Assumed));
        if let Some(object) = self.rendered(id)?.or_else(assumed) {
            return Ok(Lookup::Found(object));
        }
        match self.outside.objects.get(id).cloned().ok_or_else(|| Stop::from(Need::Object(id.clone())))?? {
            Lookup::Found(live) if compat::was_applied_by(self.request.tool, &live) => Ok(Lookup::Missing),
            lookup => Ok(lookup),
        }
    }

    fn list(&self, query: &ListQuery) -> Result<Listed, Stop> {
        let live =
            self.outside.lists.get(query).cloned().ok_or_else(|| Stop::from(Need::List(query.clone())))??;
        let is_there = |id: &ObjectId| {
            query.namespace.is_none() || id.namespace.as_deref() == query.namespace.as_deref()
        };
        let ids: BTreeSet<_> =
            self.catalogs.iter().flat_map(|it| it.ids(&query.kind)).filter(|id| is_there(id)).collect();
        let mut objects = Vec::new();
        for id in ids {
            objects.extend(self.rendered(id)?);
        }
        let default_namespace = Arc::from(query.namespace.as_deref().unwrap_or_default());
        let assumed = self.outside.assumed.objects().filter(|object| object.kind == query.kind);
        objects.extend(assumed.map(|it| known_object(it.id_in(&default_namespace), it, Provenance::Assumed)));
        objects
            .extend(live.objects.into_iter().filter(|live| !compat::was_applied_by(self.request.tool, live)));

        let selector =
            query.selector.parse::<Selector>().map_err(|error| Stop::Refused(error.to_string()))?;
        let labels =
            |it: &KnownObject| BTreeMap::deserialize(&it.value["metadata"]["labels"]).unwrap_or_default();
        let mut seen = BTreeSet::new();
        objects.retain(|it| is_there(&it.id) && selector.matches(&labels(it)) && seen.insert(it.id.clone()));
        Ok(Listed { objects, ..live })
    }

    fn files(&self, artifact: &Artifact) -> Result<Tree, Stop> {
        match self.outside.files.iter().find(|(known, _)| known == artifact) {
            Some((_, tree)) => tree.clone(),
            None => Err(Stop::from(Need::Files(Box::new(artifact.clone())))),
        }
    }

    fn clusters(&self) -> Vec<compat::ConfiguredCluster> {
        self.outside.configured_clusters().to_vec()
    }

    fn may(&self, review: &Review) -> Result<bool, Stop> {
        self.outside.reviews.get(review).cloned().ok_or_else(|| Stop::from(Need::Review(review.clone())))?
    }
}
