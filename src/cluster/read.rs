//! Getting and listing.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;
use url::form_urlencoded::Serializer;

use super::{Client, Error, OrAbsent, Resource, client::Request};
use crate::manifest::{Live, ObjectId};

const PAGE: &str = "500";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone, Debug)]
pub struct Query {
    pub resource: Arc<Resource>,
    pub namespace: Option<Arc<str>>,
    labels: String,
    fields: String,
    pub(super) metadata_only: bool,
}

impl Query {
    pub fn new(resource: &Arc<Resource>, namespace: Option<&str>) -> Self {
        let (resource, namespace) = (resource.clone(), namespace.map(Into::into));
        Self { resource, namespace, labels: String::new(), fields: String::new(), metadata_only: false }
    }

    pub fn one(resource: &Arc<Resource>, id: &ObjectId) -> Self {
        let name = id.name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        Self { fields: format!("metadata.name={name}"), ..Self::new(resource, id.namespace.as_deref()) }
    }

    pub fn labelled(self, selector: impl Into<String>) -> Self {
        Self { labels: selector.into(), ..self }
    }

    pub fn with_fields(self, selector: impl Into<String>) -> Self {
        Self { fields: selector.into(), ..self }
    }

    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    pub(super) fn path(&self, options: &[(&str, &str)]) -> String {
        let selectors = [("labelSelector", self.labels.as_str()), ("fieldSelector", self.fields.as_str())];
        let pairs = selectors.iter().chain(options).filter(|(_, value)| !value.is_empty());
        let query = Serializer::new(String::new()).extend_pairs(pairs).finish();
        format!("{}?{query}", self.resource.collection_path(self.namespace.as_deref()))
    }
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

impl Client {
    pub async fn get(&self, resource: &Resource, id: &ObjectId) -> Result<Option<Live>, Error> {
        let response = self.send(&Request::get(resource.path(id))).await.or_absent()?;
        Ok(response.map(|response| serde_json::from_slice(&response.body)).transpose()?)
    }

    pub async fn list(&self, query: &Query) -> Result<Vec<Live>, Error> {
        Ok(self.list_reduced(query, |live| live).await?.0)
    }

    /// Applies `reduce` to each object as it is parsed, to save memory. Also returns the list's
    /// resourceVersion.
    pub async fn list_reduced<T>(
        &self,
        query: &Query,
        reduce: impl Fn(Live) -> T,
    ) -> Result<(Vec<T>, String), Error> {
        let (mut reduced, mut token) = (Vec::new(), String::new());
        loop {
            let mut request = Request::get(query.path(&[("limit", PAGE), ("continue", &token)]));
            if query.metadata_only {
                request.accept = METADATA_LIST;
            }
            let response = self.send(&request).await?;
            let page: Page = serde_json::from_slice(&response.body)?;
            for item in page.items.unwrap_or_default() {
                reduced.push(reduce(serde_json::from_str(item.get())?));
            }
            token = page.metadata.r#continue;
            if token.is_empty() {
                return Ok((reduced, page.metadata.resource_version));
            }
        }
    }
}
