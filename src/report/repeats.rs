//! Merges warnings that differ only in what they are about.

use std::collections::HashMap;

/// How many of a repeated warning's other subjects are named.
const NAMED: usize = 3;

/// One warning in full, and the subjects of those like it.
struct Repeated<'a, R> {
    release: R,
    warning: &'a str,
    subjects: Vec<&'a str>,
    others: Vec<String>,
}

/// Each kind of warning once, with the first release that has it, in the order of first appearance.
pub fn merge_repeats<'a, R: PartialEq + ToString>(
    warnings: impl IntoIterator<Item = (R, &'a str)>,
) -> Vec<(R, String)> {
    let (mut merged, mut positions) = (Vec::<Repeated<R>>::new(), HashMap::new());
    for (release, warning) in warnings {
        let (subjects, wording) = split(warning);
        let position = *positions.entry(wording).or_insert(merged.len());
        match merged.get_mut(position) {
            None => merged.push(Repeated { release, warning, subjects, others: Vec::new() }),
            Some(first) => {
                let own_release = (release != first.release).then(|| release.to_string());
                let differing = subjects.iter().filter(|subject| !first.subjects.contains(subject));
                let words: Vec<_> =
                    own_release.into_iter().chain(differing.map(ToString::to_string)).collect();
                first.others.extend((!words.is_empty()).then(|| words.join(" ")));
            }
        }
    }
    let with_count = |Repeated { release, warning, others, .. }: Repeated<R>| {
        let (times, named) = (others.len() + 1, others[..others.len().min(NAMED)].join(", "));
        let text = match others.len() {
            0 => warning.to_owned(),
            1..=NAMED => format!("{warning} ({times} times; also {named})"),
            all => format!("{warning} ({times} times; also {named} and {} more)", all - NAMED),
        };
        (release, text)
    };
    merged.into_iter().map(with_count).collect()
}

/// A warning's subjects, and its other words. Subjects are the places that it starts with, as in
/// `web.yaml:3: `, and the objects that it names.
fn split(warning: &str) -> (Vec<&str>, Vec<&str>) {
    let (mut subjects, mut wording) = (Vec::new(), Vec::new());
    for word in warning.split(' ') {
        let bare = word.trim_end_matches([':', ';', ',']);
        // The API server's warnings start with a field, which is part of what they say.
        let is_place = wording.is_empty() && subjects.is_empty() && word.ends_with(':');
        if is_place || is_object(bare) { subjects.push(bare) } else { wording.push(word) }
    }
    (subjects, wording)
}

/// `Kind/name` or `Kind/namespace/name`.
fn is_object(word: &str) -> bool {
    word.split_once('/').is_some_and(|(kind, _)| {
        kind.starts_with(|c: char| c.is_ascii_uppercase()) && kind.chars().all(|c| c.is_ascii_alphanumeric())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(warnings: &[(&'static str, &str)]) -> Vec<String> {
        let all = merge_repeats(warnings.iter().copied());
        all.into_iter().map(|(release, warning)| format!("{release}: {warning}")).collect()
    }

    #[test]
    fn a_warning_about_many_objects_is_given_once_with_a_count() {
        let texts: Vec<_> =
            (1..=40).map(|line| format!("a.yaml:{line}: v1 Endpoints is deprecated")).collect();
        assert_eq!(
            merged(&texts.iter().map(|text| ("shop", text.as_str())).collect::<Vec<_>>()),
            [
                "shop: a.yaml:1: v1 Endpoints is deprecated (40 times; also a.yaml:2, a.yaml:3, a.yaml:4 and 36 more)"
            ]
        );
        assert_eq!(
            merged(&[
                ("shop", "Flux may manage Service/a/web; stop it"),
                ("blog", "Flux may manage Job/b/up; stop it")
            ]),
            ["shop: Flux may manage Service/a/web; stop it (2 times; also blog Job/b/up)"]
        );
    }

    #[test]
    fn warnings_that_say_different_things_stay_apart() {
        let warnings = [("shop", "a.yaml:1: spec.a: deprecated"), ("shop", "a.yaml:1: spec.b: deprecated")];
        assert_eq!(
            merged(&warnings),
            ["shop: a.yaml:1: spec.a: deprecated", "shop: a.yaml:1: spec.b: deprecated"]
        );
    }
}
