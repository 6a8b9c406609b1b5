//! What the server said about one wanted object, reduced to what the planner needs.

use serde_json::{Value, json};

use super::{
    DesiredObject, FieldChange, FieldPath, Leftovers, PreviousRelease, Shown, fields, overwrites, ownership,
    scrub, scrub_values, shown::content,
};
use crate::{
    config::UnitName,
    manifest::{Digest, Fingerprint, FluxMarkers, Live, Owner, Refusal},
    release::DeclaredBy,
};

/// The raw answers. They are large, so each is reduced as soon as it is complete.
pub struct DryRun {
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
    /// Take over these defaults too, which exclude what git now says.
    pub defaults: Vec<FieldPath>,
}

impl Preparation {
    pub fn needs_live(&self) -> bool {
        *self != Self::default()
    }

    /// The merge patch that goes before the apply, if any does.
    pub fn patch(&self, live: &Live, body: &Value) -> Option<Value> {
        if self.fold.is_none() && !self.migrate_versions && self.defaults.is_empty() {
            return None;
        }
        let api_version = body["apiVersion"].as_str().unwrap_or_default();
        let mut entries = match &self.fold {
            None if self.defaults.is_empty() => live.managed_fields().to_vec(),
            leftovers => leftovers.clone().unwrap_or_default().fold(live, &self.defaults, api_version),
        };
        if self.migrate_versions {
            entries.iter_mut().for_each(|entry| entry["apiVersion"] = api_version.into());
        }
        Some(json!({"metadata": {"resourceVersion": live.resource_version(), "managedFields": entries}}))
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
    pub flux: FluxMarkers,
    /// The release that Flux's labels on it stand for.
    pub tracked_by: Option<UnitName>,
    pub argo_cd_tracking: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Comparison {
    pub existing: Option<Existing>,
    pub refusal: Option<Refusal>,
    /// The cluster does not serve the kind in this version, so nothing could be asked.
    pub unserved: Option<String>,
    /// Its namespace does not exist, whatever else is wrong.
    pub lacks_namespace: bool,
    pub equal: bool,
    pub differs_at_most_in_metadata: bool,
    /// In the labels and annotations that say whose it is.
    pub differs_at_most_in_marks: bool,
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

impl Comparison {
    pub fn unserved(desired: &DesiredObject, body: &Value, live: Option<Live>, why: String) -> Self {
        Self {
            unserved: Some(why),
            equal: false,
            ..Self::compare(desired, live.as_ref(), &guess(live.as_ref(), body))
        }
    }

    pub fn new(desired: &DesiredObject, body: &Value, probe: DryRun) -> Self {
        let live = probe.live.as_ref();
        let starts_anew = probe.recreatable || live.is_some_and(Live::is_terminating);
        let (compared, refusal) = match probe.answer {
            Ok(after) if live.is_none() => {
                (Self::compare(desired, None, &without_allocations(after, body)), None)
            }
            Ok(after) if !starts_anew => (Self::compare(desired, live, &after), None),
            answer => {
                let base = live.filter(|_| !starts_anew);
                (Self { equal: false, ..Self::compare(desired, live, &guess(base, body)) }, answer.err())
            }
        };
        let is_secret = desired.object.kind.is_secret() || desired.object.decrypted;
        let hide = |message: &str| {
            let message = scrub(message, &desired.object);
            live.filter(|_| is_secret).map(|live| scrub_values(&message, &live.0)).unwrap_or(message)
        };
        let clean = |mut refusal: Refusal| {
            refusal.message = hide(&refusal.message);
            refusal
        };
        Self {
            lacks_namespace: refusal.as_ref().is_some_and(Refusal::is_missing_namespace),
            refusal: refusal.map(clean),
            recreatable: probe.recreatable,
            owns_claims: probe.owns_claims,
            preparation: probe.preparation,
            additions: probe.additions,
            warnings: probe.warnings.iter().map(|warning| hide(warning)).collect(),
            ..compared
        }
    }

    fn compare(desired: &DesiredObject, live: Option<&Live>, after: &Live) -> Self {
        let object = &desired.object;
        let mut comparison = Self::default();
        if let Some(live) = live {
            comparison.existing = Some(Existing {
                uid: Digest::of(live.uid()),
                owner: live.owner(),
                fingerprint: live.fingerprint(),
                terminating: live.is_terminating(),
                previous_tool: ownership::previous_tool(live),
                previous_release: PreviousRelease::of(live),
                replaceable: live.is_replaceable(),
                flux: FluxMarkers::read(live.metadata()),
                tracked_by: tracked_by(live),
                argo_cd_tracking: live.annotation(crate::manifest::ARGO_CD_TRACKING).map(str::to_owned),
            });
            let (mut before, mut now) = (content(&live.0), content(&after.0));
            comparison.equal = before == now;
            [&mut before, &mut now].into_iter().for_each(super::tool_rules::remove_marks);
            comparison.differs_at_most_in_marks = before == now;
            (before["metadata"], now["metadata"]) = (Value::Null, Value::Null);
            comparison.differs_at_most_in_metadata = before == now;
            if comparison.equal {
                return comparison;
            }
            comparison.changes = fields::changes(live, after);
            comparison.restarts = super::restarts(&object.kind, &live.0, &after.0);
            if object.kind.is_secret() {
                comparison.overwritten_keys = overwrites::changed_keys(&live.0, &after.0);
                comparison.ciphertext_keys = overwrites::ciphertext_keys(&live.0, &after.0);
            }
            if live.owner().is_none() {
                comparison.variables = overwrites::unfilled_variables(&content(&live.0), &content(&after.0));
                // What looks like a variable in a decrypted value may be a piece of a password.
                if object.decrypted && !comparison.variables.is_empty() {
                    comparison.variables = vec!["a variable".to_owned()];
                }
            }
        }
        (comparison.before, comparison.after) =
            Shown::pair(&object.kind, object.decrypted, live.map(|live| &live.0), Some(&after.0));
        comparison
    }
}

fn tracked_by(live: &Live) -> Option<UnitName> {
    let by = |(kind, group)| {
        let label = |key| live.label(&format!("{group}.toolkit.fluxcd.io/{key}"));
        Some(DeclaredBy::new(kind, label("namespace")?, label("name")?).release_name())
    };
    let kinds = [("Kustomization", "kustomize"), ("HelmRelease", "helm")];
    kinds.into_iter().find_map(by).map(|release| UnitName::new(&release, None))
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
