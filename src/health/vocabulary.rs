//! The words that controllers use in condition types, reasons and phases.

const BROKEN: &[&str] = &[
    "aborted",
    "broken",
    "corrupt",
    "corrupted",
    "crash",
    "crashed",
    "critical",
    "degraded",
    "denied",
    "disconnected",
    "down",
    "err",
    "error",
    "errored",
    "errors",
    "expired",
    "fail",
    "failed",
    "failing",
    "failure",
    "failures",
    "fatal",
    "faulted",
    "forbidden",
    "impaired",
    "incompatible",
    "insufficient",
    "invalid",
    "lost",
    "misconfigured",
    "missing",
    "offline",
    "red",
    "refused",
    "rejected",
    "stalled",
    "stuck",
    "timeout",
    "unable",
    "unauthorized",
    "unavailable",
    "unhealthy",
    "unreachable",
    "unready",
    "unschedulable",
    "unsuccessful",
];

const BROKEN_PAIRS: [[&str; 2]; 3] = [["back", "off"], ["not", "found"], ["timed", "out"]];

const UNDER_WAY: &[&str] = &[
    "applying",
    "bootstrapping",
    "building",
    "configuring",
    "creating",
    "deleting",
    "deploying",
    "initialising",
    "initializing",
    "installing",
    "migrating",
    "pending",
    "preparing",
    "processing",
    "progress",
    "progressing",
    "provisioning",
    "queued",
    "reconciling",
    "recovering",
    "restarting",
    "restoring",
    "scaling",
    "starting",
    "terminating",
    "updating",
    "upgrading",
    "waiting",
];

/// The last word of a condition that is true when all is well.
const GOOD: &[&str] = &[
    "accepted",
    "admitted",
    "applied",
    "available",
    "configured",
    "connected",
    "deployed",
    "established",
    "healthy",
    "initialized",
    "installed",
    "programmed",
    "provisioned",
    "ready",
    "reconciled",
    "resolved",
    "succeeded",
    "success",
    "successful",
    "synced",
    "synchronized",
    "valid",
    "validated",
];

/// Reasons for which a part is off by choice.
const DELIBERATE: &[&str] = &["disabled", "hibernated", "paused", "skipped", "suspended"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Broken,
    UnderWay,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Polarity {
    GoodIfTrue,
    BadIfTrue,
    Unknown,
}

/// Of a phase, a state or a reason.
pub fn meaning(name: &str) -> Meaning {
    let words = words(name);
    let follows = |index: usize, earlier: &[&str]| index > 0 && earlier.contains(&&*words[index - 1]);
    let has = |list: &[&str]| {
        let is_denied = |index| follows(index, &["no", "not", "without", "0"]);
        words.iter().enumerate().any(|(index, word)| list.contains(&&**word) && !is_denied(index))
    };
    let is_not_good =
        words.iter().enumerate().any(|(index, word)| follows(index, &["not"]) && GOOD.contains(&&**word));
    let has_pair = words.windows(2).any(|pair| BROKEN_PAIRS.iter().any(|broken| pair == broken));
    // As a whole state it says that not all was accepted. Within a name, it is only a remark.
    if has(BROKEN) || has_pair || is_not_good || words == ["warning"] {
        Meaning::Broken
    } else if has(UNDER_WAY) {
        Meaning::UnderWay
    } else {
        Meaning::Other
    }
}

/// Of a condition's type, which may have a domain before a slash.
pub fn polarity(condition: &str) -> Polarity {
    let name = condition.rsplit('/').next().unwrap_or_default();
    // A condition of this name stands beside the others, for such things as a deprecated field.
    if name == "Warning" {
        return Polarity::Unknown;
    }
    if meaning(name) == Meaning::Broken {
        return Polarity::BadIfTrue;
    }
    let words = words(name);
    // `UpgradeAvailable` is news, and no part of the object's health.
    let is_news = words.iter().any(|word| matches!(&**word, "update" | "updates" | "upgrade" | "new"));
    match words.last() {
        Some(last) if GOOD.contains(&&**last) && !is_news => Polarity::GoodIfTrue,
        _ => Polarity::Unknown,
    }
}

pub fn is_deliberate(reason: &str) -> bool {
    let words = words(reason);
    let is_unwanted = |pair: &[String]| {
        pair[0] == "not"
            && matches!(&*pair[1], "applicable" | "enabled" | "needed" | "requested" | "required")
    };
    words.iter().any(|word| DELIBERATE.contains(&&**word)) || words.windows(2).any(is_unwanted)
}

/// Whether a field, such as `lastRunStatus`, is about something that is over.
pub fn is_past(field: &str) -> bool {
    words(field).iter().any(|word| matches!(&**word, "history" | "last" | "latest" | "previous"))
}

/// Whether a field, such as `failureMessage`, holds the text of a present error.
pub fn names_error(field: &str) -> bool {
    let words = words(field);
    let Some((first, rest)) = words.split_first() else { return false };
    matches!(&**first, "err" | "error" | "errors" | "failure")
        && rest.iter().all(|word| matches!(&**word, "description" | "details" | "message" | "msg" | "reason"))
}

/// In lower case, from CamelCase, UPPER_CASE or a sentence.
fn words(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().take(200).collect();
    let mut spaced = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let follows_lower = index > 0 && letters[index - 1].is_lowercase();
        let precedes_lower = letters.get(index + 1).is_some_and(|next| next.is_lowercase());
        if letter.is_uppercase() && (follows_lower || precedes_lower) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphanumeric() { letter.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}
