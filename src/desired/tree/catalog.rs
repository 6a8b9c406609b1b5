//! The settings, sources and declarations that the releases have rendered.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use crate::{
    compat::{KnownObject, Provenance, Secrecy},
    config::ServiceAccount,
    manifest::{GroupKind, Object, ObjectId},
};

/// An object of a render. It is parsed when it is first asked for.
pub struct RenderedObject {
    pub id: ObjectId,
    pub object: Arc<Object>,
    parsed: OnceLock<Arc<KnownObject>>,
}

#[derive(Clone)]
pub struct Provided {
    pub object: Arc<RenderedObject>,
    /// It counts only if this account could create it.
    pub account: Option<ServiceAccount>,
}

/// Where several releases have an object, they are listed in the order in which they were rendered.
#[derive(Default)]
pub struct Catalog(BTreeMap<GroupKind, BTreeMap<ObjectId, Vec<Provided>>>);

impl RenderedObject {
    pub fn new(object: &Arc<Object>, default_namespace: &Arc<str>) -> Self {
        Self { id: object.id_in(default_namespace), object: object.clone(), parsed: OnceLock::new() }
    }

    pub fn known(&self) -> Arc<KnownObject> {
        let parse = || known_object(self.id.clone(), &self.object, Provenance::Rendered);
        self.parsed.get_or_init(parse).clone()
    }
}

pub fn known_object(id: ObjectId, object: &Object, provenance: Provenance) -> Arc<KnownObject> {
    let secrecy = match &object.secret_parts {
        _ if object.kind.is_secret() => Secrecy::Whole,
        Some(parts) => Secrecy::Parts(parts.clone()),
        None if object.decrypted => Secrecy::Whole,
        None => Secrecy::None,
    };
    Arc::new(KnownObject { id, value: object.to_value(), secrecy, provenance })
}

impl Catalog {
    pub fn add(&mut self, provided: Provided) {
        let id = provided.object.id.clone();
        self.0.entry(id.kind.clone()).or_default().entry(id).or_default().push(provided);
    }

    pub fn get(&self, id: &ObjectId) -> &[Provided] {
        self.0.get(&id.kind).and_then(|of_kind| of_kind.get(id)).map_or(&[], Vec::as_slice)
    }

    pub fn ids(&self, kind: &GroupKind) -> impl Iterator<Item = &ObjectId> {
        self.0.get(kind).into_iter().flat_map(BTreeMap::keys)
    }
}
