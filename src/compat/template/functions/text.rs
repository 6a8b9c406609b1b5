//! Functions on strings and paths.

use gotmpl::{Template, Value};

use super::{Arguments, Function, Map, Outcome, check_size, list_of, parts};

pub fn named(name: &str) -> Option<Function> {
    Some(match name {
        "upper" => |a| Ok(a.text(0)?.to_uppercase().into()),
        "lower" => |a| Ok(a.text(0)?.to_lowercase().into()),
        "title" => |a| Ok(title(a.text(0)?).into()),
        "trim" => |a| Ok(a.text(0)?.trim().into()),
        "trimAll" | "trimall" => |a| {
            let cut = a.text(0)?;
            Ok(a.text(1)?.trim_matches(|c| cut.contains(c)).into())
        },
        "trimPrefix" => |a| Ok(a.text(1)?.strip_prefix(a.text(0)?).unwrap_or(a.text(1)?).into()),
        "trimSuffix" => |a| Ok(a.text(1)?.strip_suffix(a.text(0)?).unwrap_or(a.text(1)?).into()),
        "nospace" => |a| Ok(a.text(0)?.replace(char::is_whitespace, "").into()),
        "contains" => |a| Ok(Value::Bool(a.text(1)?.contains(a.text(0)?))),
        "hasPrefix" => |a| Ok(Value::Bool(a.text(1)?.starts_with(a.text(0)?))),
        "hasSuffix" => |a| Ok(Value::Bool(a.text(1)?.ends_with(a.text(0)?))),
        "repeat" => |a| {
            check_size(a.count(0)?, a.text(1)?.len())?;
            Ok(a.text(1)?.repeat(a.count(0)?).into())
        },
        "replace" => |a| {
            let (old, new, text) = (a.text(0)?, a.text(1)?, a.text(2)?);
            check_size(text.matches(old).count(), new.len())?;
            Ok(text.replace(old, new).into())
        },
        "trunc" => |a| {
            let (length, text) = (a.int(0)?, a.text(1)?);
            let (start, end) = if length < 0 { (text.len() as i64 + length, -1) } else { (0, length) };
            substring(start, end, text)
        },
        "substr" => |a| substring(a.int(0)?, a.int(1)?, a.text(2)?),
        "indent" => |a| Ok(indent(a)?.into()),
        "nindent" => |a| Ok(format!("\n{}", indent(a)?).into()),
        "quote" => |a| {
            let quoted = present(a.0).map(|text| printf(&["%q".into(), text.into()]));
            Ok(quoted.collect::<Outcome<Vec<_>>>()?.join(" ").into())
        },
        "squote" => |a| Ok(present(a.0).map(|text| format!("'{text}'")).collect::<Vec<_>>().join(" ").into()),
        "cat" => |a| Ok(present(a.0).collect::<Vec<_>>().join(" ").into()),
        "printf" => |a| Ok(printf(a.0)?.into()),
        "plural" => |a| Ok(a.text(if a.int(2)? == 1 { 0 } else { 1 })?.into()),
        "toString" => |a| Ok(a.any(0)?.to_string().into()),
        "toStrings" => |a| Ok(list_of(strings(a.any(0)?))),
        "sortAlpha" => |a| {
            let mut sorted = strings(a.any(0)?);
            sorted.sort();
            Ok(list_of(sorted))
        },
        "join" => |a| {
            let items = strings(a.any(1)?);
            check_size(items.len(), a.text(0)?.len())?;
            Ok(items.join(a.text(0)?).into())
        },
        "splitList" => |a| Ok(split(a.text(1)?, a.text(0)?, -1)?.into()),
        "split" => |a| Ok(numbered(split(a.text(1)?, a.text(0)?, -1)?)),
        "splitn" => |a| Ok(numbered(split(a.text(2)?, a.text(0)?, a.int(1)?)?)),
        "base" | "osBase" => |a| {
            let path = a.text(0)?;
            let last = path.rsplit('/').find(|part| !part.is_empty());
            Ok(last.unwrap_or(if path.is_empty() { "." } else { "/" }).into())
        },
        "dir" | "osDir" => |a| Ok(clean(a.text(0)?.trim_end_matches(|c| c != '/')).into()),
        "clean" | "osClean" => |a| Ok(clean(a.text(0)?).into()),
        "ext" | "osExt" => |a| {
            let name = a.text(0)?.rsplit('/').next().unwrap_or_default();
            Ok(name.rfind('.').map_or("", |dot| &name[dot..]).into())
        },
        "isAbs" | "osIsAbs" => |a| Ok(Value::Bool(a.text(0)?.starts_with('/'))),
        "fail" => |a| Err(a.text(0)?.to_owned()),
        _ => return None,
    })
}

fn present(values: &[Value]) -> impl Iterator<Item = String> {
    values.iter().filter(|value| !matches!(value, Value::Nil)).map(Value::to_string)
}

fn strings(value: &Value) -> Vec<String> {
    match value {
        Value::List(items) => present(items).collect(),
        single => present(std::slice::from_ref(single)).collect(),
    }
}

fn title(text: &str) -> String {
    let mut titled = String::new();
    let mut in_word = false;
    for c in text.chars() {
        if in_word {
            titled.push(c);
        } else {
            titled.extend(c.to_uppercase());
        }
        in_word = c.is_alphanumeric() || c == '_';
    }
    titled
}

/// Counts bytes, as Go does. A negative end, or one past the text, is the end of the text.
fn substring(start: i64, end: i64, text: &str) -> Outcome {
    let end = usize::try_from(end).map_or(text.len(), |end| end.min(text.len()));
    let bytes = text.as_bytes().get(start.max(0) as usize..end).ok_or("the start is past the end")?;
    Ok(String::from_utf8_lossy(bytes).into_owned().into())
}

fn indent(arguments: Arguments) -> Outcome<String> {
    let (width, text) = (arguments.count(0)?, arguments.text(1)?);
    check_size(text.split('\n').count(), width)?;
    let padding = " ".repeat(width);
    Ok(format!("{padding}{}", text.replace('\n', &format!("\n{padding}"))))
}

/// Go's own `printf`, after a check: a format can repeat an argument, or pad it, any number of times.
fn printf(arguments: &[Value]) -> Outcome<String> {
    const WIDEST_PADDING: usize = 1 << 16;
    let format = Arguments(arguments).text(0)?;
    let longest = arguments[1..].iter().map(|argument| argument.to_string().len()).max().unwrap_or(0);
    check_size(format.matches('%').count(), longest.max(WIDEST_PADDING))?;
    let call: String = (0..arguments.len()).map(|index| format!(" (index . {index})")).collect();
    Template::new("")
        .parse(&format!("{{{{printf{call}}}}}"))
        .and_then(|template| template.execute_to_string(&arguments.to_vec().into()))
        .map_err(|error| error.to_string())
}

/// A negative `most` is no limit. An empty separator splits between characters.
fn split(text: &str, separator: &str, most: i64) -> Outcome<Vec<Value>> {
    if separator.is_empty() {
        return parts(text.split_inclusive(|_| true));
    }
    parts(text.splitn(usize::try_from(most).unwrap_or(usize::MAX), separator))
}

fn numbered(parts: Vec<Value>) -> Value {
    parts
        .into_iter()
        .enumerate()
        .map(|(index, part)| (format!("_{index}").into(), part))
        .collect::<Map>()
        .into()
}

/// Go's `path.Clean`.
fn clean(path: &str) -> String {
    let is_absolute = path.starts_with('/');
    let mut kept = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if kept.last().is_some_and(|last| *last != "..") => drop(kept.pop()),
            ".." if is_absolute => {}
            name => kept.push(name),
        }
    }
    match (is_absolute, kept.is_empty()) {
        (true, _) => format!("/{}", kept.join("/")),
        (false, true) => ".".to_owned(),
        (false, false) => kept.join("/"),
    }
}
