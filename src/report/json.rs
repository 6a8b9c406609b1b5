//! A report for scripts. Fields may be added, but never renamed or removed.

use serde_json::{Value, json};

use super::{Kind, Report, Unknown, unified};
use crate::plan::{Action, Failure, ObjectRef, Outcome, Pin, Step};

impl Report<'_> {
    pub fn json(&self) -> Value {
        let releases: Vec<_> = self.outcomes.iter().map(|outcome| self.release(outcome)).collect();
        json!({"releases": releases, "errors": errors(self.errors)})
    }

    fn release(&self, outcome: &Outcome) -> Value {
        let mut release = json!({
            "name": outcome.release,
            "commit": outcome.commit,
            "revision": outcome.revision,
            "steps": outcome.steps.iter().map(|step| self.step(step)).collect::<Value>(),
            "unchanged": outcome.unchanged,
            "gate": outcome.gate.as_ref().map(ToString::to_string),
            "waits": outcome.waits.iter().map(ToString::to_string).collect::<Value>(),
            "drift": outcome.drift,
            "unhealthy": outcome.health.unhealthy(),
            "warnings": outcome.warnings,
            "errors": outcome.errors.iter().map(failure).collect::<Value>(),
        });
        if let Kind::Comparison { unknown: all, .. } = self.kind {
            release["unknown"] = all.iter().filter(|it| it.release == outcome.release).map(unknown).collect();
        }
        if !self.is_preview() {
            release["phase"] = json!(outcome.phase());
            release["message"] = outcome.message().into();
        }
        release
    }

    fn step(&self, step: &Step) -> Value {
        let mut json = object(&step.object_ref, &step.api_version);
        json["action"] = step.action.name().into();
        json["cause"] = json!(step.cause);
        json["restarts"] = step.restarts.into();
        match &step.action {
            Action::Move { from } => json["from"] = json!(from),
            Action::Hold(reason) => json["reason"] = reason.to_string().into(),
            Action::Hook(phase) => json["hook"] = json!(phase),
            _ => {}
        }
        if let Some(origin) = &step.origin {
            json["origin"] = json!(origin);
        }
        if let Some(why) = step.unverified.as_ref().filter(|_| self.is_preview()) {
            json["unverified"] = why.to_string().into();
        }
        if !step.drifted.is_empty() {
            json["drifted"] = json!(step.drifted);
        }
        if self.is_preview() {
            json["diff"] = unified(step).into();
        }
        json
    }
}

/// A pin that `resume` has lifted only records which revision is in force, so it is not shown.
pub(super) fn pin(pin: &Pin) -> Option<Value> {
    let mut json = json!({"revision": pin.revision, "afterFailure": pin.after_failure});
    if let Some(by) = &pin.by {
        json["by"] = json!(by);
    }
    (!pin.lifted).then_some(json)
}

pub(super) fn errors(messages: &[String]) -> Value {
    messages.iter().map(|message| json!({"message": message})).collect()
}

pub(super) fn object(object_ref: &ObjectRef, api_version: &str) -> Value {
    let ObjectRef { cluster, id } = object_ref;
    json!({"apiVersion": api_version, "kind": id.kind.kind, "namespace": id.namespace, "name": id.name, "cluster": cluster})
}

fn unknown(Unknown { why, .. }: &Unknown) -> Value {
    json!({"reason": why.name(), "file": why.file(), "message": why.to_string()})
}

fn failure(failure: &Failure) -> Value {
    let objects = failure.objects.iter().map(|(object_ref, origin)| {
        let mut object = json!(object_ref);
        object["origin"] = json!(origin);
        object
    });
    json!({"part": failure.part, "message": failure.to_string(), "objects": objects.collect::<Value>()})
}
