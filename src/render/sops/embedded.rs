//! Values of a Secret that are whole SOPS files, which are decrypted once all else is rendered.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::future::try_join_all;
use serde_json::Value;

use super::{Format, decrypt};
use crate::{
    manifest::{Object, Objects, is_sops_file, yaml},
    render::{Error, Job, Rendered},
};

/// With the value `disabled`, the Secret is meant to hold encrypted files.
pub const DECRYPT_ANNOTATION: &str = "kustomize.toolkit.fluxcd.io/decrypt";

/// A value that cannot be decrypted stays as it is, with a warning.
pub async fn decrypt_secrets(job: Job<'_>, mut rendered: Rendered) -> Result<Rendered, Error> {
    if !job.context.decrypts() || job.dialect.sops == crate::release::Sops::Off {
        return Ok(rendered);
    }
    let secrets = rendered.objects.iter().enumerate().filter(|(_, object)| object.kind.is_secret());
    let decrypting = secrets.filter_map(|(index, secret)| {
        let files = Some(sops_files(&secret.to_value())).filter(|files| !files.is_empty())?;
        Some(async move { decrypt_secret(job, secret, files).await.map(|result| (index, result)) })
    });
    let result = try_join_all(decrypting.collect::<Vec<_>>()).await?;
    if result.is_empty() {
        return Ok(rendered);
    }
    let mut objects = rendered.objects.to_vec();
    for (index, (secret, warnings)) in result {
        objects[index] = Arc::new(secret);
        rendered.warnings.extend(warnings);
    }
    Ok(Rendered { objects: Objects::new(objects), ..rendered })
}

struct SopsFile {
    key: String,
    text: String,
    format: Format,
}

fn sops_files(secret: &Value) -> Vec<SopsFile> {
    if secret["metadata"]["annotations"][DECRYPT_ANNOTATION] == "disabled" {
        return Vec::new();
    }
    let file = |(key, value): (&String, &Value)| {
        // The API server reads base64 that is spread over lines.
        let bytes = BASE64_STANDARD.decode(value.as_str()?.replace(['\r', '\n'], "")).ok();
        let text = yaml::decode(&bytes.filter(|bytes| is_sops_file(bytes))?).ok()?.into_owned();
        Some(SopsFile { key: key.clone(), format: Format::detect(key, &text)?, text })
    };
    secret["data"].as_object().into_iter().flatten().filter_map(file).collect()
}

async fn decrypt_secret(
    job: Job<'_>,
    secret: &Object,
    files: Vec<SopsFile>,
) -> Result<(Object, Vec<String>), Error> {
    let (mut value, mut warnings, mut decrypted) = (secret.to_value(), Vec::new(), secret.decrypted);
    for SopsFile { key, text, format } in files {
        let cause = match decrypt(job, &key, &text, format, Format::of_name(&key).unwrap_or(format)).await {
            Ok(bytes) => {
                value["data"][&key] = BASE64_STANDARD.encode(bytes).into();
                decrypted = true;
                continue;
            }
            Err(Error::Decrypt { cause, .. }) => cause,
            // A repository that means to deploy the file as it is has no need of sops.
            Err(missing @ Error::MissingProgram(_)) => missing.to_string(),
            Err(error) => return Err(error),
        };
        let Object { origin, name, .. } = secret;
        warnings
            .push(format!("{origin}: {key} in Secret/{name} is a SOPS file, and stays encrypted: {cause}"));
    }
    let mut result = Object::new(value, secret.origin.clone())
        .map_err(|error| Error::invalid(format!("{}: {error}", secret.origin)))?;
    result.decrypted = decrypted;
    Ok((result, warnings))
}
