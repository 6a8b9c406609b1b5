//! An error response from the API server (a `Status`), and how to classify it.

use std::fmt;

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Refusal {
    pub code: u16,
    pub reason: String,
    pub message: String,
    details: Details,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Details {
    kind: String,
    causes: Vec<Cause>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Cause {
    reason: String,
    field: String,
}

impl Refusal {
    pub fn parse(code: u16, body: &[u8]) -> Self {
        // An unserved path, or a proxy in between, answers in plain text.
        let mut refusal = serde_json::from_slice(body).unwrap_or_else(|_| Self {
            message: String::from_utf8_lossy(body).trim().chars().take(200).collect(),
            ..Self::default()
        });
        refusal.code = code;
        refusal
    }

    /// The server itself says that the object is not there. A bare 404 may come from a proxy.
    pub fn is_absent(&self) -> bool {
        self.code == 404 && self.reason == "NotFound" && !self.details.kind.is_empty()
    }

    pub fn is_unserved(&self) -> bool {
        self.code == 404 && !self.is_absent()
    }

    pub fn is_missing_namespace(&self) -> bool {
        self.is_absent() && self.details.kind == "namespaces"
    }

    pub fn is_terminating_namespace(&self) -> bool {
        self.details.causes.iter().any(|cause| cause.reason == "NamespaceTerminating")
    }

    pub fn is_unreachable_webhook(&self) -> bool {
        self.message.contains("failed calling webhook") || self.message.contains("conversion webhook for")
    }

    pub fn is_immutable(&self) -> bool {
        const PHRASES: [&str; 7] = [
            "immutable",
            "may not change once set",
            "cannot change roleRef",
            "are forbidden",
            "may not change fields other than",
            "may not be changed in an update",
            "can not be less than",
        ];
        self.code == 422 && PHRASES.iter().any(|phrase| self.message.contains(phrase))
    }

    /// The object's managedFields name a version that its CRD no longer has.
    pub fn is_dropped_version(&self) -> bool {
        self.message.contains("request to convert CR to an invalid group/version")
    }

    /// The fields that the server reports as invalid.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.details.causes.iter().map(|cause| cause.field.as_str())
    }

    pub fn forbidden_fields(&self) -> impl Iterator<Item = &str> {
        let causes = self.details.causes.iter();
        causes.filter(|cause| cause.reason == "FieldValueForbidden").map(|cause| cause.field.as_str())
    }

    /// The object does not fit its schema, or fails validation.
    pub fn is_invalid_object(&self) -> bool {
        self.code == 422 || (self.code == 500 && self.message.contains("failed to create typed"))
    }

    /// A webhook, a policy or a built-in admission plugin has said no, as opposed to RBAC.
    pub fn is_from_admission(&self) -> bool {
        let is_rbac = self.message.contains("is forbidden: User ");
        (self.code == 403 && !is_rbac) || self.message.contains(" denied ")
    }

    /// Whether the same request may succeed later. A malformed object comes back as 500, and never will.
    pub fn is_transient(&self) -> bool {
        const MALFORMED: [&str; 5] = [
            "failed to create typed",
            "failed to convert",
            "illegal base64",
            "unable to parse",
            "quantities must match",
        ];
        match self.code {
            500 => {
                !MALFORMED.iter().any(|phrase| self.message.contains(phrase)) && !self.is_dropped_version()
            }
            code => matches!(code, 401 | 408 | 409 | 410 | 429 | 501..),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.code, self.message.as_str()) {
            (401, _) => f.write_str("the API server does not accept these credentials"),
            (code, "") => write!(f, "the API server answered {code}"),
            (_, message) => f.write_str(message),
        }
    }
}
