//! The checks that users write, in a Release or in the config.

use serde_json::Value;

use super::{Resume, Verdict, conditions::unobserved, one_line, terminating};
use crate::{
    config::{Expression, HealthCheck},
    manifest::{GroupKind, Live},
};

/// The checks that apply to one release.
#[derive(Clone, Copy, Default)]
pub struct Checks<'a> {
    pub release: &'a [HealthCheck],
    pub config: &'a [HealthCheck],
}

impl<'a> Checks<'a> {
    /// The first that applies, with the Release's own before the config's.
    pub fn find(self, kind: &GroupKind) -> Option<&'a HealthCheck> {
        self.release.iter().chain(self.config).find(|check| check.applies_to(&kind.group, &kind.kind))
    }
}

pub(super) fn judge(check: &HealthCheck, kind: &GroupKind, live: &Live) -> Verdict {
    if let Some(verdict) = terminating(live).or_else(|| unobserved(live)) {
        return verdict;
    }
    evaluate(check, kind, &live.0).unwrap_or_else(Verdict::failed)
}

/// The error says which expression is broken.
fn evaluate(check: &HealthCheck, kind: &GroupKind, object: &Value) -> Result<Verdict, String> {
    let explain = |otherwise: String| {
        // On a Secret, the expression could put its values into status and notifications.
        let expression = check.message.as_ref().filter(|_| !kind.is_secret());
        match expression.map(|expression| expression.text(object)) {
            Some(Ok(message)) if !message.trim().is_empty() => message,
            Some(Err(error)) if !error.is_absent_field() => {
                format!("{otherwise}; `message` is broken: {error}")
            }
            _ => otherwise,
        }
    };
    let broken = |field: &str, expression: &Expression, error| {
        format!("the health check's `{field}` is broken: {error}; correct `{expression}`")
    };
    let holds = |field: &str, expression: &Expression| match expression.test(object) {
        Err(error) if !error.is_absent_field() => Err(broken(field, expression, error)),
        result => Ok(result == Ok(true)),
    };
    if let Some(failed) = &check.failed
        && holds("failed", failed)?
    {
        return Ok(Verdict::failed(explain(format!("`{failed}` is true"))));
    }
    if let Some(paused) = &check.paused
        && holds("paused", paused)?
    {
        return Ok(pause(check, object, &explain(format!("`{paused}` is true"))));
    }
    let ready = &check.ready;
    match ready.test(object) {
        Ok(true) => Ok(Verdict::Ready),
        Ok(false) => Ok(Verdict::progressing(explain(format!("waiting for `{ready}`")))),
        Err(error) if error.is_absent_field() => {
            Ok(Verdict::progressing(explain(format!("waiting for `{ready}`: {error}"))))
        }
        Err(error) => Err(broken("ready", ready, error)),
    }
}

/// The verdict for an object whose check says that it is paused.
pub(super) fn pause(check: &HealthCheck, object: &Value, why: &str) -> Verdict {
    let is_timed = check.resumes.as_ref().is_some_and(|resumes| resumes.test(object) == Ok(true));
    Verdict::Paused(one_line(why), if is_timed { Resume::ByItself } else { Resume::ByHand })
}
