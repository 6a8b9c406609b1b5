//! What the server said about one wanted object, reduced to what the planner needs.

use serde_json::{Value, json};

use super::{
    FieldChange, Leftovers, PreviousRelease, Shown, Wanted, fields, overwrites, ownership, scrub,
    scrub_values, shown::content,
};
use crate::manifest::{Digest, Fingerprint, Live, Owner, Refusal};

/// The raw answers. They are large, so each is reduced as soon as it is complete.
pub struct Probe {
    pub live: Option<Live>,
    /// The object as it would be after the write.
    pub answer: Result<Live, Refusal>,
    /// The update is refused as immutable, and a new object of this form would be accepted.
    pub recreatable: bool,
    pub owns_claims: bool,
    pub preparation: Preparation,
    /// Those of the carried fields that a controller has added to.
    pub additions: Vec<String>,
    pub warnings: Vec<String>,
}

/// What must happen to the live object, or to the body, for the apply to have the previewed result.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preparation {
    /// JSON Pointers of fields that are sent at their live value.
    pub carried: Vec<String>,
    /// Take these fields over first, so that the apply removes them.
    pub fold: Option<Leftovers>,
    /// Rewrite managedFields that name a version which the CRD has dropped.
    pub migrate_versions: bool,
    /// Remove the `rollingUpdate` that the server filled in, which nobody owns and the new strategy forbids.
    pub strategy: Option<&'static str>,
}

impl Preparation {
    pub fn needs_live(&self) -> bool {
        *self != Self::default()
    }

    /// The merge patch that goes before the apply, if any does.
    pub fn patch(&self, live: &Live, body: &Value) -> Option<Value> {
        if self.fold.is_none() && !self.migrate_versions && self.strategy.is_none() {
            return None;
        }
        let api_version = body["apiVersion"].as_str().unwrap_or_default();
        let mut entries = match self.fold {
            Some(leftovers) => leftovers.fold(live, api_version),
            None => live.managed_fields().to_vec(),
        };
        if self.migrate_versions {
            entries.iter_mut().for_each(|entry| entry["apiVersion"] = api_version.into());
        }
        let mut patch =
            json!({"metadata": {"resourceVersion": live.resource_version(), "managedFields": entries}});
        if let Some(field) = self.strategy {
            patch["spec"][field] = json!({"type": body["spec"][field]["type"], "rollingUpdate": null});
        }
        Some(patch)
    }
}

/// The live object, where there is one.
#[derive(Clone, Debug)]
pub struct Existing {
    pub uid: Digest,
    pub owner: Option<Owner>,
    pub fingerprint: Fingerprint,
    pub terminating: bool,
    pub previous_tool: Option<&'static str>,
    pub previous_release: Option<PreviousRelease>,
    /// It says `moorline.dev/replace`.
    pub replaceable: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Finding {
    pub existing: Option<Existing>,
    pub refusal: Option<Refusal>,
    /// The cluster does not serve the kind in this version, so nothing could be asked.
    pub unserved: Option<String>,
    pub equal: bool,
    pub recreatable: bool,
    pub owns_claims: bool,
    pub before: Option<Shown>,
    pub after: Option<Shown>,
    pub restarts: bool,
    pub changes: Vec<FieldChange>,
    /// A Secret's keys whose present values would change or go.
    pub overwritten_keys: Vec<String>,
    /// Those of them whose new values are SOPS files.
    pub ciphertext_keys: Vec<String>,
    /// The variables that an adoption would write as text.
    pub variables: Vec<String>,
    pub additions: Vec<String>,
    pub preparation: Preparation,
    pub warnings: Vec<String>,
}

impl Finding {
    pub fn unserved(wanted: &Wanted, body: &Value, live: Option<Live>, why: String) -> Self {
        Self {
            unserved: Some(why),
            equal: false,
            ..Self::compare(wanted, live.as_ref(), &guess(live.as_ref(), body))
        }
    }

    pub fn new(wanted: &Wanted, body: &Value, probe: Probe) -> Self {
        let live = probe.live.as_ref();
        let starts_anew = probe.recreatable || live.is_some_and(Live::is_terminating);
        let (compared, refusal) = match probe.answer {
            Ok(after) if live.is_none() => {
                (Self::compare(wanted, None, &without_allocations(after, body)), None)
            }
            Ok(after) if !starts_anew => (Self::compare(wanted, live, &after), None),
            answer => {
                let base = live.filter(|_| !starts_anew);
                (Self { equal: false, ..Self::compare(wanted, live, &guess(base, body)) }, answer.err())
            }
        };
        let is_secret = wanted.object.kind.is_secret() || wanted.object.decrypted;
        let hide = |message: &str| {
            let message = scrub(message, &wanted.object);
            live.filter(|_| is_secret).map(|live| scrub_values(&message, &live.0)).unwrap_or(message)
        };
        let clean = |mut refusal: Refusal| {
            refusal.message = hide(&refusal.message);
            refusal
        };
        Self {
            refusal: refusal.map(clean),
            recreatable: probe.recreatable,
            owns_claims: probe.owns_claims,
            preparation: probe.preparation,
            additions: probe.additions,
            warnings: probe.warnings.iter().map(|warning| hide(warning)).collect(),
            ..compared
        }
    }

    fn compare(wanted: &Wanted, live: Option<&Live>, after: &Live) -> Self {
        let object = &wanted.object;
        let mut finding = Self::default();
        if let Some(live) = live {
            finding.existing = Some(Existing {
                uid: Digest::of(live.uid()),
                owner: live.owner(),
                fingerprint: live.fingerprint(),
                terminating: live.is_terminating(),
                previous_tool: ownership::previous_tool(live),
                previous_release: PreviousRelease::of(live),
                replaceable: live.is_replaceable(),
            });
            finding.equal = content(&live.0) == content(&after.0);
            if finding.equal {
                return finding;
            }
            finding.changes = fields::changes(live, after);
            finding.restarts = super::restarts(&object.kind, &live.0, &after.0);
            if object.kind.is_secret() {
                finding.overwritten_keys = overwrites::changed_keys(&live.0, &after.0);
                finding.ciphertext_keys = overwrites::ciphertext_keys(&live.0, &after.0);
            }
            if live.owner().is_none() {
                finding.variables = overwrites::unfilled_variables(&content(&live.0), &content(&after.0));
                // What looks like a variable in a decrypted value may be a piece of a password.
                if object.decrypted && !finding.variables.is_empty() {
                    finding.variables = vec!["a variable".to_owned()];
                }
            }
        }
        (finding.before, finding.after) =
            Shown::pair(&object.kind, object.decrypted, live.map(|live| &live.0), Some(&after.0));
        finding
    }
}

/// A dry run makes up a UID, addresses and ports for a new object. The real ones will differ.
fn without_allocations(Live(mut after): Live, body: &Value) -> Live {
    const ALLOCATED: [(&str, &str); 9] = [
        ("/spec", "clusterIP"),
        ("/spec", "clusterIPs"),
        ("/spec", "healthCheckNodePort"),
        ("/metadata/labels", "controller-uid"),
        ("/metadata/labels", "batch.kubernetes.io/controller-uid"),
        ("/spec/selector/matchLabels", "controller-uid"),
        ("/spec/selector/matchLabels", "batch.kubernetes.io/controller-uid"),
        ("/spec/template/metadata/labels", "controller-uid"),
        ("/spec/template/metadata/labels", "batch.kubernetes.io/controller-uid"),
    ];
    let ports = (0..after["spec"]["ports"].as_array().map_or(0, Vec::len))
        .map(|at| (format!("/spec/ports/{at}"), "nodePort"));
    for (parent, field) in
        ALLOCATED.into_iter().map(|(parent, field)| (parent.to_owned(), field)).chain(ports)
    {
        if let Some(Value::Object(fields)) = after.pointer_mut(&parent)
            && body.pointer(&parent).and_then(|written| written.get(field)).is_none()
        {
            fields.remove(field);
        }
    }
    Live(after)
}

/// The likely result where the server would not say: the body laid over the live object.
fn guess(live: Option<&Live>, body: &Value) -> Live {
    fn overlay(base: &mut Value, top: &Value) {
        match (base, top) {
            (Value::Object(base), Value::Object(top)) => {
                top.iter().for_each(|(key, value)| overlay(base.entry(key).or_insert(Value::Null), value));
            }
            (Value::Array(base), Value::Array(top)) if base.len() == top.len() => {
                base.iter_mut().zip(top).for_each(|(base, top)| overlay(base, top));
            }
            (base, top) => base.clone_from(top),
        }
    }
    let mut result = live.map_or(Value::Null, |live| live.0.clone());
    overlay(&mut result, body);
    Live(result)
}
