//! The rule for custom kinds that have no check: what conditions, phases and states usually mean.
//!
//! A word that it does not know counts as well. Only `Stalled` fails at once, since other trouble often passes.

use serde_json::Value;

use super::{
    Verdict,
    conditions::{Condition, UNOBSERVED, items, text},
    vocabulary::{Meaning, Polarity, is_deliberate, is_past, meaning, names_error, polarity},
};
use crate::manifest::Live;

/// Fields of a status that sum it up in a word, directly or in a field of the same names.
const SUMMARY_FIELDS: [&str; 4] = ["phase", "state", "status", "health"];
/// Endings of fields that do so for a part, such as `syncStatus`.
const SUMMARY_ENDINGS: [&str; 4] = ["Phase", "State", "Status", "Health"];
/// How many objects deep a part's summary is looked for.
const PART_DEPTH: usize = 3;
const GOOD_FLAGS: [&str; 6] = ["ready", "healthy", "available", "valid", "success", "synced"];

pub fn judge(live: &Live) -> Verdict {
    if let Some(stalled) = Condition::find_true(live, "Stalled") {
        return Verdict::failed(stalled.explain());
    }
    trouble(live).map_or(Verdict::Ready, Verdict::progressing)
}

/// What a status says of an object that is known not to be ready.
pub fn describe(live: &Live) -> String {
    let status = &live.0["status"];
    let message = || Some(text(&status["message"]).to_owned()).filter(|message| !message.is_empty());
    let summary = || summaries(status).next().map(|(field, word)| format!("its {field} is {word}"));
    trouble(live).or_else(message).or_else(summary).unwrap_or_else(|| "waiting for its controller".to_owned())
}

fn trouble(live: &Live) -> Option<String> {
    let (spec, status) = (&live.0["spec"], &live.0["status"]);
    let ready = Condition::find(live, "Ready");
    if let Some(waiting) = ready.filter(|it| !it.is_true()).or(Condition::find_true(live, "Reconciling")) {
        return Some(waiting.explain());
    }
    // An object that is switched off on purpose is not expected to be available.
    if ["suspend", "suspended", "paused"].iter().any(|field| spec[field] == true) || spec["replicas"] == 0 {
        return None;
    }
    if ready.is_some() {
        // Ready sums up the other conditions, but may only mean that an earlier spec still serves.
        let contradicts = |it: &Condition| matches!(it.name(), "Degraded" | "Failed" | "Error" | "Synced");
        let contradiction = abnormal_conditions(live).find(contradicts).map(Condition::explain);
        return contradiction.or_else(|| summary_that_means(Meaning::Broken, status));
    }
    if has_only_stale_conditions(live) {
        return Some(UNOBSERVED.to_owned());
    }
    (abnormal_conditions(live).next().map(Condition::explain))
        .or_else(|| summary_that_means(Meaning::Broken, status))
        .or_else(|| broken_part(status))
        .or_else(|| refused_attachment(live))
        .or_else(|| error_field(status))
        .or_else(|| summary_that_means(Meaning::UnderWay, status))
        .or_else(|| false_flag(status))
        .or_else(|| missing_replicas(spec, status))
}

/// Many controllers name the generation only in their conditions. What says that a run has ended is written once,
/// so one of them must be about being in service.
fn has_only_stale_conditions(live: &Live) -> bool {
    let is_about_service =
        |it: Condition| matches!(it.name(), "Accepted" | "Available" | "Healthy" | "Reconciled" | "Synced");
    live.0["status"]["observedGeneration"].is_null()
        && Condition::all(live).all(|condition| condition.is_stale(live))
        && Condition::all(live).any(is_about_service)
}

fn abnormal_conditions(live: &Live) -> impl Iterator<Item = Condition<'_>> {
    Condition::all(live).filter(move |condition| {
        let is_abnormal = match polarity(condition.name()) {
            Polarity::GoodIfTrue => condition.is_false() || condition.is_unknown_summary(),
            Polarity::BadIfTrue => condition.is_true() && !is_superseded(*condition, live),
            Polarity::Unknown => condition.is_false() && meaning(condition.reason()) == Meaning::Broken,
        };
        is_abnormal && !condition.is_informational() && !is_deliberate(condition.reason())
    })
}

/// Some controllers append conditions as a history, and never set an old failure to false.
fn is_superseded(failure: Condition, live: &Live) -> bool {
    let is_later_success = |other: Condition| {
        other.is_true()
            && matches!(other.name(), "Ready" | "Succeeded" | "Successful" | "Complete" | "Completed")
            && other.changed() > failure.changed()
    };
    failure.name() != "Degraded"
        && !failure.changed().is_empty()
        && Condition::all(live).any(is_later_success)
}

fn summaries(status: &Value) -> impl Iterator<Item = (&'static str, &str)> {
    let fields = SUMMARY_FIELDS.into_iter().filter_map(|field| {
        let nested = || SUMMARY_FIELDS.iter().find_map(|inner| status[field][inner].as_str());
        Some((field, status[field].as_str().or_else(nested)?))
    });
    // The whole status may be one word.
    fields.chain(status.as_str().map(|word| ("status", word)))
}

fn summary_that_means(wanted: Meaning, status: &Value) -> Option<String> {
    let (field, word) = summaries(status).find(|(_, word)| meaning(word) == wanted)?;
    let details = [&status[field]["message"], &status["message"], &status["reason"]];
    Some(match details.into_iter().map(text).find(|detail| !detail.is_empty()) {
        Some(detail) => format!("its {field} is {word}: {detail}"),
        None => format!("its {field} is {word}"),
    })
}

/// Parts may be idle or pending for good, so only a failure counts, and none while something is switched off.
fn broken_part(status: &Value) -> Option<String> {
    let parts = part_summaries(status, PART_DEPTH);
    let (path, word) = parts.iter().find(|(_, word)| meaning(word) == Meaning::Broken)?;
    (!parts.iter().any(|(_, word)| is_deliberate(word))).then(|| format!("`status.{path}` is {word}"))
}

/// Each with its path. Lists are left out, as they are often histories.
fn part_summaries(value: &Value, depth: usize) -> Vec<(String, &str)> {
    let mut found = Vec::new();
    for (field, inner) in value.as_object().into_iter().flatten().filter(|(field, _)| !is_past(field)) {
        let is_summary = SUMMARY_FIELDS.contains(&field.as_str())
            || SUMMARY_ENDINGS.iter().any(|ending| field.ends_with(ending));
        found.extend(inner.as_str().filter(|_| is_summary).map(|word| (field.clone(), word)));
        if depth > 0 {
            let nested = part_summaries(inner, depth - 1).into_iter();
            found.extend(nested.map(|(path, word)| (format!("{field}.{path}"), word)));
        }
    }
    found
}

/// Gateway API's convention for routes and policies: conditions for each object that they attach to.
fn refused_attachment(live: &Live) -> Option<String> {
    let attachments = ["parents", "ancestors"].into_iter().flat_map(|field| items(&live.0["status"][field]));
    let mut current = attachments.flat_map(Condition::within).filter(|condition| !condition.is_stale(live));
    current
        .find(|it| matches!(it.name(), "Accepted" | "ResolvedRefs") && it.is_false())
        .map(Condition::explain)
}

fn error_field(status: &Value) -> Option<String> {
    status.as_object()?.iter().filter(|(field, _)| names_error(field)).find_map(|(_, value)| {
        let error = items(value).first().unwrap_or(value);
        let message = error.as_str().or(error["message"].as_str())?;
        (!message.trim().is_empty()).then(|| message.to_owned())
    })
}

fn false_flag(status: &Value) -> Option<String> {
    GOOD_FLAGS.into_iter().find(|flag| status[flag] == false).map(|flag| format!("`status.{flag}` is false"))
}

fn missing_replicas(spec: &Value, status: &Value) -> Option<String> {
    let desired = spec["replicas"].as_i64().or(status["replicas"].as_i64())?;
    let ready = status["readyReplicas"].as_i64().or(status["availableReplicas"].as_i64())?;
    (ready < desired).then(|| format!("{ready} of {desired} replicas ready"))
}
