//! Applying, creating, patching and deleting, and the dry runs of these.

mod nulls;

use std::borrow::Cow;

use http::Method;
use serde_json::{Value, json};

use super::{Client, Error, OrAbsent, Resource, client::Request};
use crate::manifest::{FIELD_MANAGER, Live, ObjectId};

const JSON: &str = "application/json";
const APPLY: &str = "application/apply-patch+yaml";

/// The server reports its objections to nulls in stages: the schema, then types, then values.
const MOST_CORRECTIONS: usize = 8;

pub struct Applied {
    pub live: Live,
    pub created: bool,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum WriteMode {
    Dry,
    Real,
}

impl Client {
    pub async fn apply(&self, resource: &Resource, id: &ObjectId, body: &Value) -> Result<Applied, Error> {
        self.apply_leniently(resource, id, body, WriteMode::Real).await
    }

    pub async fn dry_apply(
        &self,
        resource: &Resource,
        id: &ObjectId,
        body: &Value,
    ) -> Result<Applied, Error> {
        self.apply_leniently(resource, id, body, WriteMode::Dry).await
    }

    /// An apply that takes the nulls and the empty fields that a client-side apply takes.
    async fn apply_leniently(
        &self,
        resource: &Resource,
        id: &ObjectId,
        body: &Value,
        mode: WriteMode,
    ) -> Result<Applied, Error> {
        let (mut body, mut with_empty_fields) = (Cow::Borrowed(body), None);
        let mut answer = self.change(Method::PATCH, resource.path(id), APPLY, &body, mode).await;
        for _ in 0..MOST_CORRECTIONS {
            let Err(Error::Refused(refusal)) = &answer else { break };
            body = Cow::Owned(if let Some(rest) = nulls::without_refused_nulls(&id.kind, &body, refusal) {
                rest
            } else if let Some(rest) = nulls::without_emptied_fields(&body, refusal) {
                with_empty_fields.get_or_insert(body.into_owned());
                rest
            } else {
                break;
            });
            answer = self.change(Method::PATCH, resource.path(id), APPLY, &body, mode).await;
        }
        let Some(mut whole) = with_empty_fields else { return answer };
        // The emptied fields have gone with their members, and can now be written as empty.
        let mut applied = answer?;
        if mode == WriteMode::Dry {
            nulls::restore_empty_fields(&mut applied.live.0, &whole, &body);
            return Ok(applied);
        }
        whole["metadata"]["resourceVersion"] = applied.live.resource_version().into();
        self.change(Method::PATCH, resource.path(id), APPLY, &whole, mode).await
    }

    /// As `dry_update`, with only the right to patch.
    pub async fn dry_replace(&self, resource: &Resource, id: &ObjectId, body: &Value) -> Result<Live, Error> {
        let fields = body.as_object().into_iter().flatten();
        let patch =
            fields.map(|(key, value)| json!({"op": "add", "path": format!("/{key}"), "value": value}));
        let kind = "application/json-patch+json";
        Ok(self.change(Method::PATCH, resource.path(id), kind, &patch.collect(), WriteMode::Dry).await?.live)
    }

    pub async fn apply_status(
        &self,
        resource: &Resource,
        id: &ObjectId,
        body: &Value,
    ) -> Result<Live, Error> {
        let path = format!("{}/status", resource.path(id));
        Ok(self.change(Method::PATCH, path, APPLY, body, WriteMode::Real).await?.live)
    }

    pub async fn create(&self, resource: &Resource, id: &ObjectId, body: &Value) -> Result<Live, Error> {
        let path = resource.collection_path(id.namespace.as_deref());
        Ok(self.change(Method::POST, path, JSON, body, WriteMode::Real).await?.live)
    }

    pub async fn dry_create(&self, resource: &Resource, id: &ObjectId, body: &Value) -> Result<Live, Error> {
        let path = resource.collection_path(id.namespace.as_deref());
        Ok(self.change(Method::POST, path, JSON, body, WriteMode::Dry).await?.live)
    }

    /// A compare-and-swap, as the body carries a resourceVersion.
    pub async fn update(&self, resource: &Resource, id: &ObjectId, body: &Value) -> Result<Live, Error> {
        Ok(self.change(Method::PUT, resource.path(id), JSON, body, WriteMode::Real).await?.live)
    }

    pub async fn dry_update(&self, resource: &Resource, id: &ObjectId, body: &Value) -> Result<Live, Error> {
        Ok(self.change(Method::PUT, resource.path(id), JSON, body, WriteMode::Dry).await?.live)
    }

    /// A resourceVersion in the patch is a precondition.
    pub async fn merge_patch(
        &self,
        resource: &Resource,
        id: &ObjectId,
        patch: &Value,
    ) -> Result<Live, Error> {
        let kind = "application/merge-patch+json";
        Ok(self.change(Method::PATCH, resource.path(id), kind, patch, WriteMode::Real).await?.live)
    }

    /// Deletes exactly the object that was read, and nothing that has changed since.
    /// Returns whether it is already gone, as opposed to terminating.
    pub async fn delete(&self, resource: &Resource, read: &Live) -> Result<bool, Error> {
        let preconditions = json!({"uid": read.uid(), "resourceVersion": read.resource_version()});
        self.delete_if(resource, &read.id(&resource.kind), preconditions).await
    }

    /// Deletes without preconditions. Only for moorline's own state and status objects.
    pub async fn delete_unconditionally(&self, resource: &Resource, id: &ObjectId) -> Result<bool, Error> {
        self.delete_if(resource, id, Value::Null).await
    }

    async fn delete_if(
        &self,
        resource: &Resource,
        id: &ObjectId,
        preconditions: Value,
    ) -> Result<bool, Error> {
        // The default for a Job would leave its Pods behind.
        let options = json!({"propagationPolicy": "Background", "preconditions": preconditions});
        let body = Some((JSON, options.to_string().into()));
        let request =
            Request { method: Method::DELETE, body, writes: true, ..Request::get(resource.path(id)) };
        match self.send(&request).await.or_absent()? {
            Some(response) => Ok(!serde_json::from_slice::<Live>(&response.body)?.is_terminating()),
            None => Ok(true),
        }
    }

    async fn change(
        &self,
        method: Method,
        path: String,
        content_type: &'static str,
        body: &Value,
        mode: WriteMode,
    ) -> Result<Applied, Error> {
        let force = if content_type == APPLY { "&force=true" } else { "" };
        let dry = if mode == WriteMode::Dry { "&dryRun=All" } else { "" };
        let path = format!("{path}?fieldManager={FIELD_MANAGER}{force}{dry}");
        let body = Some((content_type, encode(body).into()));
        let response = self
            .send(&Request { method, body, writes: mode == WriteMode::Real, ..Request::get(path) })
            .await?;
        let live = serde_json::from_slice(&response.body)?;
        Ok(Applied { live, created: response.code == 201, warnings: response.warnings })
    }
}

/// The server parses an apply as YAML, which rejects or folds some characters that JSON leaves unescaped.
fn encode(body: &Value) -> String {
    let needs_escape = |c: char| {
        matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    let json = body.to_string();
    if !json.contains(needs_escape) {
        return json;
    }
    json.chars()
        .map(|c| if needs_escape(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() })
        .collect()
}
