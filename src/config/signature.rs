//! Which sources must be signed, and by whom.

use std::path::PathBuf;

use serde::Deserialize;
use url::Url;

use super::ANY_REGISTRY;

/// The longest prefix that covers a URL counts. Entries with the same prefix are alternatives.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SignatureRule {
    pub prefix: String,
    /// A file of PEM public keys.
    pub cosign_key: PathBuf,
}

impl SignatureRule {
    /// A prefix that can match nothing would let everything pass unchecked, so it is refused.
    pub(super) fn check(&self) -> Result<(), &'static str> {
        if self.prefix != ANY_REGISTRY {
            let url = Url::parse(&self.prefix).ok().filter(|url| {
                ["oci", "https", "http"].contains(&url.scheme())
                    && url.host_str().is_some_and(|host| !host.is_empty())
            });
            let Some(url) = url else {
                return Err("`prefix` must start with oci://, or with https:// for a chart index");
            };
            let has_tag = url.scheme() == "oci" && url.path().contains(':');
            if has_tag || self.prefix.contains(['@', '*', '?', '#', ' ']) {
                return Err("`prefix` is a host and a path, with no login, wildcard, query, tag or digest");
            }
        }
        if self.cosign_key.to_string_lossy().contains("-----BEGIN")
            || self.cosign_key.to_string_lossy().contains("://")
        {
            return Err(
                "`cosignKey` is a file's path: save the output of `cosign public-key`, and name that",
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_that_could_never_match_is_refused() {
        let is_valid = |prefix: &str| {
            SignatureRule { prefix: prefix.into(), cosign_key: "a.pub".into() }.check().is_ok()
        };
        for prefix in ["oci://", "oci://example.com:5000", "oci://example.com/a/", "https://example.com/"] {
            assert!(is_valid(prefix), "{prefix}");
        }
        for prefix in [
            "",
            "example.com/a",
            "example.com:5000/a",
            "https://",
            "ssh://example.com/",
            "oci:///a",
            "oci://*.example.com/",
            "oci://example.com/a/*",
            "oci://example.com/a:v1",
        ] {
            assert!(!is_valid(prefix), "{prefix}");
        }
    }
}
