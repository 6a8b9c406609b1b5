//! Which cosign keys must have signed what is at a URL.

use std::path::{Path, PathBuf};

use ed25519_dalek::VerifyingKey;
use percent_encoding::percent_decode_str;
use rustls::pki_types::{SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, pem::PemObject};
use sha2::{Digest as _, Sha512};
use url::Url;
use webpki::RawPublicKeyEntity;

use super::{Error, address::Address, prefix::Prefix};
use crate::{
    config::{SignatureRule, decode_text},
    manifest::{Digest, Hasher},
};

/// What cosign signs with. Its versions differ in the hash that they use with a P-384 key.
const ALGORITHMS: [&dyn SignatureVerificationAlgorithm; 5] = [
    webpki::ring::ECDSA_P256_SHA256,
    webpki::ring::ECDSA_P384_SHA256,
    webpki::ring::ECDSA_P384_SHA384,
    webpki::ring::RSA_PKCS1_2048_8192_SHA256,
    webpki::ring::ED25519,
];

/// What comes before the 32 bytes of an Ed25519 public key in DER (RFC 8410).
const ED25519_KEY_HEADER: [u8; 12] = [0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00];

/// The config's `signatures`, with the key files as they were at one moment.
pub struct Trust {
    rules: Vec<Rule>,
    /// Differs whenever a prefix or a key does, so a result that was checked under other rules is not reused.
    pub digest: Digest,
}

struct Rule {
    prefix: Prefix,
    file: PathBuf,
    /// A file that cannot be read fails only the sources under its prefix.
    content: Result<Vec<u8>, String>,
}

/// A signature by any one of them is enough.
pub struct Keys(Vec<SubjectPublicKeyInfoDer<'static>>);

impl Keys {
    /// `None` for no files.
    pub fn read(files: &[PathBuf]) -> Result<Option<Self>, Error> {
        let mut keys = Vec::new();
        for file in files {
            keys.extend(parse_keys(file, &std::fs::read(file).map_err(|error| error.to_string()))?);
        }
        Ok((!files.is_empty()).then_some(Self(keys)))
    }
}

impl Trust {
    pub fn read(configured: &[SignatureRule]) -> Result<Self, Error> {
        let (mut rules, mut hasher) = (Vec::new(), Hasher::default());
        for SignatureRule { prefix, cosign_key } in configured {
            let content = std::fs::read(cosign_key).map_err(|error| error.to_string());
            hasher.add(prefix).add(content.as_deref().unwrap_or_default());
            rules.push(Rule { prefix: parse_prefix(prefix)?, file: cosign_key.clone(), content });
        }
        Ok(Self { rules, digest: hasher.finish() })
    }

    /// The keys of the longest prefix that covers `address`, or `None` if it need not be signed.
    pub fn keys(&self, address: &Address) -> Result<Option<Keys>, Error> {
        let Address::Remote(remote) = address else { return Ok(None) };
        let url = normalized(&remote.url);
        let covering = || self.rules.iter().filter(|rule| rule.prefix.covers(&url));
        let Some(longest) = covering().map(|rule| rule.prefix.length()).max() else { return Ok(None) };
        let mut keys = Vec::new();
        for rule in covering().filter(|rule| rule.prefix.length() == longest) {
            keys.extend(parse_keys(&rule.file, &rule.content)?);
        }
        Ok(Some(Keys(keys)))
    }

    /// Refuses a source that must be signed, but is of a kind that has no cosign signature.
    pub fn refuse_if_covered(&self, address: &Address) -> Result<(), Error> {
        match address {
            // An oci:// URL in the wrong place fails for its scheme, which is the better advice.
            Address::Remote(remote) if remote.is_http() && self.keys(address)?.is_some() => {
                Err(Error::Unverifiable(address.to_string()))
            }
            _ => Ok(()),
        }
    }

    /// Whether a rule may concern a chart's package that is not in a registry.
    pub fn covers_http(&self) -> bool {
        self.rules.iter().any(|rule| matches!(&rule.prefix, Prefix::Under(url) if url.scheme() != "oci"))
    }
}

impl Keys {
    pub fn have_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        self.0.iter().any(|key| {
            verdicts(key, message, signature).any(|verdict| verdict.is_ok())
                || verify_ed25519ph(key, message, signature).is_some()
        })
    }
}

/// With an Ed25519 key, cosign 3 signs the message's SHA-512. `ring` lacks that variant.
fn verify_ed25519ph(key: &[u8], message: &[u8], signature: &[u8]) -> Option<()> {
    let key = VerifyingKey::try_from(key.strip_prefix(&ED25519_KEY_HEADER)?).ok()?;
    key.verify_prehashed_strict(Sha512::new_with_prefix(message), None, &signature.try_into().ok()?).ok()
}

fn verdicts(
    key: &SubjectPublicKeyInfoDer,
    message: &[u8],
    signature: &[u8],
) -> impl Iterator<Item = Result<(), webpki::Error>> {
    let verify =
        |algorithm| RawPublicKeyEntity::try_from(key)?.verify_signature(algorithm, message, signature);
    ALGORITHMS.map(verify).into_iter()
}

fn parse_keys(
    file: &Path,
    content: &Result<Vec<u8>, String>,
) -> Result<Vec<SubjectPublicKeyInfoDer<'static>>, Error> {
    let unusable = |cause: &str| Error::CosignKey { path: file.to_owned(), cause: cause.to_owned() };
    let text = decode_text(content.as_ref().map_err(|cause| unusable(cause))?).unwrap_or_default();
    let keys: Result<Vec<_>, _> = SubjectPublicKeyInfoDer::pem_slice_iter(text.as_bytes()).collect();
    let keys = keys.ok().filter(|keys| !keys.is_empty()).ok_or_else(|| {
        unusable("it holds no PEM public key; give the cosign.pub that `cosign generate-key-pair` wrote")
    })?;
    // An algorithm that fits the key gets as far as finding the empty signature wrong.
    let is_supported = |key| {
        verdicts(key, b"", b"")
            .any(|verdict| matches!(verdict, Err(webpki::Error::InvalidSignatureForPublicKey)))
    };
    if !keys.iter().all(is_supported) {
        return Err(unusable("give an ECDSA P-256 or P-384, RSA or Ed25519 key"));
    }
    Ok(keys)
}

fn parse_prefix(text: &str) -> Result<Prefix, Error> {
    match Prefix::parse(text) {
        Some(Prefix::Under(url)) => Ok(Prefix::Under(normalized(&url))),
        Some(prefix) => Ok(prefix),
        None => Err(Error::InvalidUrl("it is a prefix under `signatures`".to_owned())),
    }
}

/// Servers take many spellings for one path or host. None of them may get around a rule.
fn normalized(url: &Url) -> Url {
    let path = percent_decode_str(url.path()).decode_utf8_lossy().to_lowercase();
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    let mut normalized = url.clone();
    normalized.set_path(&format!("/{}", segments.join("/")));
    // A registry is reached as an https:// URL, whose host is read more freely than that of an oci:// one.
    if let Some(Ok(host)) = url.host_str().map(url::Host::parse) {
        let _ = normalized.set_host(Some(host.to_string().trim_end_matches('.')));
    }
    normalized
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The name of the key file that counts, as the error about that missing file gives it.
    fn key_file(prefixes: &[&str], url: &str) -> Option<String> {
        let rule = |(at, prefix): (usize, &&str)| SignatureRule {
            prefix: prefix.to_string(),
            cosign_key: format!("/missing/{at}").into(),
        };
        let trust = Trust::read(&prefixes.iter().enumerate().map(rule).collect::<Vec<_>>()).unwrap();
        match trust.keys(&Address::parse(url).unwrap()) {
            Err(Error::CosignKey { path, .. }) => Some(path.file_name()?.to_str()?.to_owned()),
            _ => None,
        }
    }

    #[test]
    fn no_spelling_gets_around_a_prefix() {
        let prefixes = ["oci://example.com/team/", "oci://docker.io/acme"];
        for url in [
            "oci://example.com/team/app",
            "oci://EXAMPLE.com:443/Team/app",
            "oci://example.com.//team//app/",
            "oci://ex%61mple.com/other/../team/app",
            "oci://registry-1.docker.io/acme/app",
            "oci://index.docker.io/acme/app",
        ] {
            assert!(key_file(&prefixes, url).is_some(), "{url}");
        }
        assert_eq!(key_file(&prefixes, "oci://example.com/team-b/app"), None);
    }

    #[test]
    fn the_longest_prefix_counts() {
        let prefixes = ["oci://", "oci://example.com/team/", "oci://example.com"];
        let urls = ["oci://example.org/a", "oci://example.com/team/a", "oci://example.com/a"];
        assert_eq!(urls.map(|url| key_file(&prefixes, url).unwrap()), ["0", "1", "2"]);
    }
}
