//! Functions on regular expressions and versions.

use std::cmp::Ordering;

use gotmpl::Value;
use regex::{NoExpand, Regex, RegexBuilder};
use semver::{Version, VersionReq};

use super::{Arguments, Function, Map, Outcome, check_size, parts};

pub fn named(name: &str) -> Option<Function> {
    Some(match name {
        "regexMatch" => |a| Ok(Value::Bool(regex(a)?.is_match(a.text(1)?))),
        "regexFind" => |a| Ok(regex(a)?.find(a.text(1)?).map_or("", |found| found.as_str()).into()),
        "regexFindAll" => |a| {
            let found: Vec<_> = regex(a)?.find_iter(a.text(1)?).take(most(a)?).map(|m| m.as_str()).collect();
            Ok(parts(found.into_iter())?.into())
        },
        "regexSplit" => |a| {
            let found: Vec<_> = regex(a)?.splitn(a.text(1)?, most(a)?).collect();
            Ok(parts(found.into_iter())?.into())
        },
        "regexReplaceAll" => |a| Ok(replacing(a)?.replace_all(a.text(1)?, a.text(2)?).into_owned().into()),
        "regexReplaceAllLiteral" => {
            |a| Ok(replacing(a)?.replace_all(a.text(1)?, NoExpand(a.text(2)?)).into_owned().into())
        }
        "regexQuoteMeta" => |a| {
            let escaped = |c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
            Ok(a.text(0)?.chars().flat_map(escaped).collect::<String>().into())
        },
        "semver" => |a| {
            let version = version(a.text(0)?)?;
            let fields = [
                ("Major", Value::Uint(version.major)),
                ("Minor", Value::Uint(version.minor)),
                ("Patch", Value::Uint(version.patch)),
                ("Prerelease", version.pre.as_str().into()),
                ("Metadata", version.build.as_str().into()),
                ("Original", a.text(0)?.into()),
            ];
            Ok(fields.into_iter().map(|(key, field)| (key.into(), field)).collect::<Map>().into())
        },
        "semverCompare" => |a| Ok(Value::Bool(satisfies(&version(a.text(1)?)?, a.text(0)?)?)),
        _ => return None,
    })
}

fn regex(arguments: Arguments) -> Outcome<Regex> {
    RegexBuilder::new(arguments.text(0)?).size_limit(4 << 20).build().map_err(|error| error.to_string())
}

fn most(arguments: Arguments) -> Outcome<usize> {
    Ok(usize::try_from(arguments.int(2)?).unwrap_or(usize::MAX))
}

fn replacing(arguments: Arguments) -> Outcome<Regex> {
    let (regex, text, replacement) = (regex(arguments)?, arguments.text(1)?, arguments.text(2)?);
    check_size(regex.find_iter(text).count(), replacement.len())?;
    check_size(replacement.matches('$').count(), text.len())?;
    Ok(regex)
}

/// Also takes a leading `v`, and a version with fewer than three numbers.
fn version(text: &str) -> Outcome<Version> {
    let text = text.trim_start_matches('v');
    let (numbers, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let padding = ".0".repeat(2_usize.saturating_sub(numbers.matches('.').count()));
    Version::parse(&format!("{numbers}{padding}{rest}")).map_err(|error| format!("invalid version: {error}"))
}

fn satisfies(version: &Version, constraint: &str) -> Outcome<bool> {
    for alternative in constraint.split("||") {
        let mut words = alternative.split([' ', ',']).filter(|word| !word.is_empty()).peekable();
        let mut holds = true;
        while let Some(word) = words.next() {
            let (operator, bound) = word.split_at(word.find(|c| !"<>=!~^".contains(c)).unwrap_or(word.len()));
            let bound = if bound.is_empty() { words.next().unwrap_or_default() } else { bound };
            holds &= if words.next_if_eq(&"-").is_some() {
                compare(version, ">=", bound)? && compare(version, "<=", words.next().unwrap_or_default())?
            } else {
                compare(version, operator, bound)?
            };
        }
        if holds {
            return Ok(true);
        }
    }
    Ok(false)
}

fn compare(given: &Version, operator: &str, bound: &str) -> Outcome<bool> {
    // A bound such as `>=1.30-0` lets in every prerelease, and not only those of 1.30.0 as Cargo's rules do.
    if bound.contains('-') && operator.starts_with(['<', '>']) {
        return Ok(match given.cmp_precedence(&version(bound)?) {
            Ordering::Less => operator.starts_with('<'),
            Ordering::Equal => operator.ends_with('='),
            Ordering::Greater => operator.starts_with('>'),
        });
    }
    let written = match (operator, bound.trim_start_matches('v')) {
        (_, "*" | "x" | "X") => "*".to_owned(),
        ("" | "!=", bound) => format!("={bound}"),
        (_, bound) => format!("{operator}{bound}"),
    };
    let required = VersionReq::parse(&written).map_err(|error| format!("invalid constraint: {error}"))?;
    Ok(required.matches(given) != (operator == "!="))
}
