//! Functions that turn text into a name.

use super::{Arguments, Flavor, Function, Outcome};

pub fn named(name: &str, flavor: Flavor) -> Option<Function> {
    Some(match (name, flavor) {
        ("normalize", _) => |a| Ok(normalize(a.text(0)?).into()),
        ("slugify", Flavor::ApplicationSet) => slugify,
        ("slugify", Flavor::ResourceSet) => |a| {
            let text = a.text(0)?.replace('&', "and").replace('@', "at").replace(['"', '\'', '’'], "");
            if text.contains(|c: char| !c.is_ascii() && c.is_alphanumeric()) {
                return Err("moorline does not transliterate letters outside ASCII".to_owned());
            }
            Ok(cut_at_word(&slug(&text), 63).into())
        },
        ("kebabcase", _) => |a| Ok(words(a.text(0)?).join("-").to_lowercase().into()),
        ("snakecase", _) => |a| Ok(words(a.text(0)?).join("_").to_lowercase().into()),
        ("camelcase", _) => {
            |a| Ok(words(a.text(0)?).iter().map(|word| capitalize(word)).collect::<String>().into())
        }
        _ => return None,
    })
}

/// Argo CD's way to make a DNS name of any text.
pub fn normalize(text: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' };
    let name: String = text.to_lowercase().chars().map(allowed).take(253).collect();
    name.trim_matches(['-', '.']).to_owned()
}

/// Argo CD's `slugify [LENGTH [AT_WORD]] TEXT`.
fn slugify(arguments: Arguments) -> Outcome {
    let count = arguments.0.len();
    let name = normalize(arguments.text(count.saturating_sub(1))?);
    let length = if count > 1 { arguments.count(0)? } else { 50 };
    if count > 2 && !arguments.flag(1)? {
        return Ok(slug(name.get(..length).unwrap_or(&name)).into());
    }
    Ok(cut_at_word(&slug(&name), length).into())
}

fn slug(text: &str) -> String {
    let parts = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join("-").trim_matches(['-', '_']).to_ascii_lowercase()
}

/// A length of zero is no limit.
fn cut_at_word(slug: &str, length: usize) -> &str {
    match slug.get(..=length) {
        Some(start) if length > 0 => &slug[..start.rfind('-').unwrap_or(length)],
        _ => slug,
    }
}

/// Splits at `-`, `_` and spaces, and before a capital that starts a word: `HTTPServer` has two words.
fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for part in text.split(|c: char| c == '-' || c == '_' || c.is_whitespace()) {
        let letters: Vec<char> = part.chars().collect();
        let mut word = String::new();
        for (index, letter) in letters.iter().enumerate() {
            let starts_word = index > 0
                && letter.is_uppercase()
                && (!letters[index - 1].is_uppercase()
                    || letters.get(index + 1).is_some_and(|c| c.is_lowercase()));
            if starts_word {
                words.push(std::mem::take(&mut word));
            }
            word.push(*letter);
        }
        words.push(word);
    }
    words
}

fn capitalize(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
