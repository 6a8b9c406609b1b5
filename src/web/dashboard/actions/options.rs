//! The body of an action: its command's options, as JSON.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{manifest::Digest, plan::RequestKind, web::error::ApiError};

/// A reason is stored with each release, and stands in its status.
const LONGEST_REASON: usize = 1000;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    pub objects: Vec<String>,
    pub keep: bool,
    pub approve: bool,
    pub reason: Option<String>,
    pub revision: Option<u32>,
    dry_run: bool,
    /// To post is to agree, so only `false` changes anything.
    yes: Option<bool>,
    /// From a preview. The action is refused if it would now be another.
    pub seen: Option<Digest>,
}

fn names(action: RequestKind) -> &'static [&'static str] {
    match action {
        RequestKind::Approve => &["objects", "keep", "yes", "dryRun", "seen"],
        RequestKind::Suspend => &["reason"],
        RequestKind::Rollback => &["revision", "dryRun", "seen"],
        RequestKind::Uninstall => &["keep", "approve", "yes", "dryRun", "seen"],
        RequestKind::Resume | RequestKind::Refresh => &[],
    }
}

impl Options {
    /// An option that the action lacks is refused. Ignoring a misspelt `keep` would delete.
    pub fn parse(action: RequestKind, body: &[u8]) -> Result<Self, ApiError> {
        if body.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        let fields: Map<String, Value> = serde_json::from_slice(body)
            .map_err(|error| ApiError::bad_request(format!("the body must be a JSON object: {error}")))?;
        let known = names(action);
        if let Some(unknown) = fields.keys().find(|name| !known.contains(&name.as_str())) {
            let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
            return Err(ApiError::bad_request(format!(
                "{action} has no option {unknown:.50}; it takes {known}"
            )));
        }
        let options: Self =
            serde_path_to_error::deserialize(Value::Object(fields)).map_err(ApiError::bad_request)?;
        if options.keep && options.approve {
            return Err(ApiError::bad_request(
                "`keep` deletes nothing, and `approve` deletes more: give one",
            ));
        }
        if options.reason.as_ref().is_some_and(|reason| reason.len() > LONGEST_REASON) {
            return Err(ApiError::bad_request(format!("`reason` is longer than {LONGEST_REASON} bytes")));
        }
        Ok(options)
    }

    pub fn is_preview(&self) -> bool {
        self.dry_run || self.yes == Some(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_understood_in_full_is_refused() {
        let refusal = |action, body: &str| Options::parse(action, body.as_bytes()).unwrap_err().message;
        assert!(refusal(RequestKind::Uninstall, r#"{"kep": true}"#).contains("no option kep; it takes keep"));
        assert!(refusal(RequestKind::Suspend, r#"{"dryRun": true}"#).contains("no option dryRun"));
        assert!(refusal(RequestKind::Uninstall, r#"{"keep": "yes"}"#).starts_with("keep: "));
        assert!(refusal(RequestKind::Uninstall, r#"{"keep": true, "approve": true}"#).contains("give one"));
        assert!(refusal(RequestKind::Resume, "[]").contains("JSON object"));
        assert!(refusal(RequestKind::Suspend, &format!(r#"{{"reason": "{:1001}"}}"#, "")).contains("longer"));
        assert!(!Options::parse(RequestKind::Approve, b" \n").unwrap().is_preview());
        assert!(Options::parse(RequestKind::Approve, br#"{"yes": false}"#).unwrap().is_preview());
    }
}
