//! Finding and checking cosign's signatures of a manifest.
//!
//! Only the key is trusted, so no transparency log is asked, and no certificate is read.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{
    download::Sha256,
    registry::{Descriptor, Registry},
};
use crate::source::{Error, trust::Keys};

const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const SIMPLE_SIGNING_TYPE: &str = "cosign container image signature";
/// Its version follows.
const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle";
/// In the fallback tag's index, cosign gives a bundle the type of its empty config.
const EMPTY_TYPE: &str = "application/vnd.oci.empty.v1+json";
const PREDICATE_ANNOTATION: &str = "dev.sigstore.bundle.predicateType";
const STATEMENT_TYPE: &str = "application/vnd.in-toto+json";
/// Other predicates are attestations, such as a scan's result, which do not say that the artifact is approved.
const SIGNATURE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const MAX_BUNDLES: usize = 100;
/// Each may be a timeout, so the search ends after this many.
const MAX_TRANSIENT_FAILURES: usize = 2;

/// Succeeds if one of `keys` has signed `digest`.
pub async fn verify(registry: &Registry<'_>, digest: Sha256, keys: &Keys) -> Result<(), Error> {
    let mut search = Search { registry, digest, keys, has_seen_signature: false, failures: Vec::new() };
    if search.in_signature_tag().await || search.in_referrers().await || search.in_fallback_tag().await {
        return Ok(());
    }
    let (url, digest) = (registry.address().to_string(), digest.to_string());
    Err(match search.failures.into_iter().max_by_key(Error::is_transient) {
        Some(failure) if failure.is_transient() || !search.has_seen_signature => failure,
        _ if search.has_seen_signature => Error::UntrustedArtifact { url, digest },
        _ => Error::UnsignedArtifact { url, digest },
    })
}

/// A signature that cannot be read does not end the search, since another may be valid.
struct Search<'a> {
    registry: &'a Registry<'a>,
    digest: Sha256,
    keys: &'a Keys,
    has_seen_signature: bool,
    failures: Vec<Error>,
}

impl Search<'_> {
    /// Where cosign 2 puts signatures, and cosign 3 with `--new-bundle-format=false`.
    async fn in_signature_tag(&mut self) -> bool {
        self.in_manifest(&format!("{}.sig", self.digest.as_tag())).await
    }

    async fn in_referrers(&mut self) -> bool {
        let referrers = self.registry.referrers(self.digest).await;
        self.in_any(referrers).await
    }

    /// Where bundles go on a registry with no referrers API. They stay there when it gets one.
    async fn in_fallback_tag(&mut self) -> bool {
        let referrers = self.registry.index(&self.digest.as_tag()).await;
        self.in_any(referrers).await
    }

    async fn in_any(&mut self, referrers: Result<Vec<Descriptor>, Error>) -> bool {
        let referrers = self.found(referrers).unwrap_or_default();
        for referrer in referrers.iter().filter(|it| may_be_signature(it)).take(MAX_BUNDLES) {
            if self.in_manifest(&referrer.digest).await {
                return true;
            }
        }
        false
    }

    async fn in_manifest(&mut self, reference: &str) -> bool {
        if self.failures.iter().filter(|it| it.is_transient()).count() >= MAX_TRANSIENT_FAILURES {
            return false;
        }
        let manifest = self.registry.manifest(reference).await;
        let Some(manifest) = self.found(manifest) else { return false };
        for layer in &manifest.layers {
            let signature = layer.annotations.get(SIGNATURE_ANNOTATION);
            if signature.is_none() && !layer.media_type.starts_with(BUNDLE_TYPE) {
                continue;
            }
            let blob = self.registry.small_blob(layer).await;
            let Some(blob) = self.found(blob) else { return false };
            let signed = match signature {
                Some(signature) => Signed::from_simple_signing(blob, signature),
                None => Signed::from_bundle(&blob),
            };
            self.has_seen_signature |= signed.is_some();
            if signed.is_some_and(|signed| signed.approves(self.digest, self.keys)) {
                return true;
            }
        }
        false
    }

    fn found<T>(&mut self, outcome: Result<T, Error>) -> Option<T> {
        match outcome {
            Ok(value) => return Some(value),
            Err(Error::MissingTag { .. }) => {}
            Err(error) => self.failures.push(error),
        }
        None
    }
}

fn may_be_signature(referrer: &Descriptor) -> bool {
    let has_type =
        |kind: &str| kind.starts_with(BUNDLE_TYPE) || kind == EMPTY_TYPE || kind.contains("cosign");
    referrer.artifact_type.as_deref().is_none_or(has_type)
        && referrer.annotations.get(PREDICATE_ANNOTATION).is_none_or(|it| it == SIGNATURE_PREDICATE)
}

/// A claim about digests, which is not yet checked.
struct Signed {
    message: Vec<u8>,
    signatures: Vec<Vec<u8>>,
    /// As `message` names them.
    subjects: Vec<Sha256>,
}

impl Signed {
    fn from_simple_signing(payload: Vec<u8>, signature: &str) -> Option<Self> {
        let claim: Value = serde_json::from_slice(&payload).ok()?;
        let subject = Sha256::parse(claim["critical"]["image"]["docker-manifest-digest"].as_str()?).ok()?;
        let signature = BASE64_STANDARD.decode(signature).ok()?;
        (claim["critical"]["type"] == SIMPLE_SIGNING_TYPE).then(|| Self {
            message: payload,
            signatures: vec![signature],
            subjects: vec![subject],
        })
    }

    /// A Sigstore bundle holds a DSSE envelope, which holds an in-toto statement.
    fn from_bundle(bundle: &[u8]) -> Option<Self> {
        let decode = |text: &Value| BASE64_STANDARD.decode(text.as_str()?).ok();
        let bundle: Value = serde_json::from_slice(bundle).ok()?;
        let envelope = &bundle["dsseEnvelope"];
        let payload = decode(&envelope["payload"])?;
        let statement: Value = serde_json::from_slice(&payload).ok()?;
        if envelope["payloadType"] != STATEMENT_TYPE || statement["predicateType"] != SIGNATURE_PREDICATE {
            return None;
        }
        // DSSE signs the type and both lengths along with the payload.
        let header = format!("DSSEv1 {} {STATEMENT_TYPE} {} ", STATEMENT_TYPE.len(), payload.len());
        let digest_of = |subject: &Value| Sha256::parse(subject["digest"]["sha256"].as_str()?).ok();
        Some(Self {
            message: [header.as_bytes(), &payload].concat(),
            signatures: envelope["signatures"]
                .as_array()?
                .iter()
                .filter_map(|it| decode(&it["sig"]))
                .collect(),
            subjects: statement["subject"].as_array()?.iter().filter_map(digest_of).collect(),
        })
    }

    fn approves(&self, digest: Sha256, keys: &Keys) -> bool {
        // cosign writes one signature to an envelope. The limit bounds the work that a registry can cause.
        let mut signatures = self.signatures.iter().take(8);
        self.subjects.contains(&digest) && signatures.any(|it| keys.have_signed(&self.message, it))
    }
}
