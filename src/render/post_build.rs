//! What Flux does to each object once kustomize has built it: decrypting it, and then filling in variables.

use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::Value;

use super::{
    Error, Job, blocking,
    objects::{Batch, Encryption, Unfilled},
    sops,
};
use crate::release::{Added, PostBuild, Sops, variables::any_text};

/// Whether a built document must stay as it is until then. An object has `stringData` in base64.
pub fn must_wait(document: &Value) -> bool {
    document["sops"]["mac"].is_string() || any_text(&document["stringData"], &mut |text| text.contains('$'))
}

pub async fn run(job: Job<'_>, mut batch: Batch) -> Result<Batch, Error> {
    let (objects, waiting) = batch.take_content();
    let mut documents = try_join_all(waiting.iter().map(|document| decrypted(job, document))).await?;
    let post_build = job.dialect.post_build.clone();
    blocking(move || {
        for object in objects {
            if post_build.is_none() || !object.json().contains('$') {
                batch.push(object);
                continue;
            }
            let encryption = if object.decrypted { Encryption::Decrypted } else { Encryption::Masked };
            documents.push(Unfilled { value: object.to_value(), origin: object.origin.clone(), encryption });
        }
        documents.into_iter().for_each(|document| add(&mut batch, document, post_build.as_ref()));
        // To Flux, the annotations of other tools' hooks and waves are only text.
        batch.objects.iter_mut().for_each(|object| *object = object.as_ordinary());
        batch
    })
    .await
}

async fn decrypted(job: Job<'_>, document: &Unfilled) -> Result<Unfilled, Error> {
    let (mut value, origin, mut encryption) =
        (document.value.clone(), document.origin.clone(), document.encryption);
    let is_opted_out = value["metadata"]["annotations"][sops::DECRYPT_ANNOTATION] == "disabled";
    if value["sops"]["mac"].is_string() {
        encryption = Encryption::Masked;
        if job.dialect.sops == Sops::Off && value["kind"] == "Secret" && !is_opted_out {
            return Err(Error::invalid(format!(
                "{origin}: this Secret is encrypted, but there is no spec.decryption"
            )));
        } else if job.dialect.sops == Sops::Off || is_opted_out {
            // An operator in the cluster may be meant to decrypt it.
        } else if job.context.decrypts() {
            (value, encryption) =
                (sops::decrypt_object(job, &origin.file, &value).await?, Encryption::Decrypted);
        } else {
            value.as_object_mut().map(|fields| fields.remove("sops"));
        }
    }
    Ok(Unfilled { value, origin, encryption })
}

fn add(
    batch: &mut Batch,
    Unfilled { mut value, origin, encryption }: Unfilled,
    post_build: Option<&PostBuild>,
) {
    let name = format!(
        "{}/{}",
        value["kind"].as_str().unwrap_or("?"),
        value["metadata"]["name"].as_str().unwrap_or("?")
    );
    let Added { secret_texts, warning } =
        match post_build.map(|post_build| post_build(&mut value)).transpose() {
            Ok(added) => added.unwrap_or_default(),
            Err(cause) => return batch.problems.add(format!("{origin}: {name}: {cause}")),
        };
    batch.warnings.extend(warning.map(|warning| format!("{origin}: {name}: {warning}")));
    if secret_texts.is_empty() || encryption == Encryption::Decrypted {
        return batch.add_as_written(value, &origin, encryption);
    }
    let count = batch.objects.len();
    batch.add_as_written(value, &origin, Encryption::Decrypted);
    if let Some(object) = batch.objects.get_mut(count).and_then(Arc::get_mut) {
        object.secret_parts = Some(Arc::new(secret_texts));
    }
}
