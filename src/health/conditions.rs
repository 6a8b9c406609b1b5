//! Reading `status.conditions` and `observedGeneration`.

use serde_json::Value;

use super::Verdict;
use crate::manifest::Live;

pub const UNOBSERVED: &str = "waiting for its controller to see the latest change";

#[derive(Clone, Copy)]
pub struct Condition<'a>(&'a Value);

impl<'a> Condition<'a> {
    pub fn all(live: &'a Live) -> impl Iterator<Item = Self> {
        Self::within(&live.0["status"])
    }

    pub fn within(status: &'a Value) -> impl Iterator<Item = Self> {
        items(&status["conditions"]).iter().map(Self)
    }

    pub fn find(live: &'a Live, name: &str) -> Option<Self> {
        Self::all(live).find(|condition| condition.name() == name)
    }

    pub fn name(self) -> &'a str {
        text(&self.0["type"])
    }

    pub fn find_true(live: &'a Live, name: &str) -> Option<Self> {
        Self::find(live, name).filter(|condition| condition.is_true())
    }

    pub fn is_true(self) -> bool {
        text(&self.0["status"]).eq_ignore_ascii_case("true") || self.0["status"] == true
    }

    pub fn is_false(self) -> bool {
        text(&self.0["status"]).eq_ignore_ascii_case("false") || self.0["status"] == false
    }

    /// It speaks for the whole object, and is neither true nor false yet.
    pub fn is_unknown_summary(self) -> bool {
        matches!(self.name(), "Available" | "Healthy" | "Succeeded") && !self.is_true() && !self.is_false()
    }

    /// Knative's and Cluster API's way to say that a false condition is no fault.
    pub fn is_informational(self) -> bool {
        self.0["severity"] == "Info"
    }

    pub fn changed(self) -> &'a str {
        text(&self.0["lastTransitionTime"])
    }

    pub fn reason(self) -> &'a str {
        text(&self.0["reason"])
    }

    pub fn updated(self) -> &'a str {
        text(&self.0["lastUpdateTime"])
    }

    pub fn is_stale(self, live: &Live) -> bool {
        is_behind(&self.0["observedGeneration"], live)
    }

    /// The condition's message, or else its reason, or else its type and status.
    pub fn explain(self) -> String {
        match (text(&self.0["message"]), self.reason()) {
            ("", "") => {
                format!("{} is {}", text(&self.0["type"]), if self.is_true() { "true" } else { "not true" })
            }
            ("", message) | (message, _) => message.to_owned(),
        }
    }
}

/// A verdict if the status says that it describes an earlier spec.
pub fn unobserved(live: &Live) -> Option<Verdict> {
    is_behind(&live.0["status"]["observedGeneration"], live).then(|| Verdict::progressing(UNOBSERVED))
}

fn is_behind(observed: &Value, live: &Live) -> bool {
    // Argo Rollouts writes the number as a string.
    let observed = observed.as_i64().or_else(|| observed.as_str()?.parse().ok());
    observed.zip(live.metadata()["generation"].as_i64()).is_some_and(|(observed, current)| observed < current)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
