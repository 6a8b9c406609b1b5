//! Functions on lists and maps, and those that choose between values.

use std::{collections::BTreeSet, sync::Arc};

use gotmpl::Value;

use super::{Arguments, Function, Map, Outcome, list_of};

pub fn named(name: &str) -> Option<Function> {
    choices(name).or_else(|| lists(name)).or_else(|| maps(name))
}

fn choices(name: &str) -> Option<Function> {
    Some(match name {
        "default" => |a| Ok(a.0.get(1).filter(|given| given.is_truthy()).unwrap_or(a.any(0)?).clone()),
        "empty" => |a| Ok(Value::Bool(!a.any(0)?.is_truthy())),
        "coalesce" => |a| Ok(or_nil(a.0.iter().find(|value| value.is_truthy()))),
        "all" => |a| Ok(Value::Bool(a.0.iter().all(Value::is_truthy))),
        "any" => |a| Ok(Value::Bool(a.0.iter().any(Value::is_truthy))),
        "ternary" => |a| a.any(if a.flag(2)? { 0 } else { 1 }).cloned(),
        "deepCopy" => |a| a.any(0).cloned(),
        "deepEqual" => |a| Ok(Value::Bool(a.any(0)? == a.any(1)?)),
        "kindOf" => |a| Ok(go_type(a.any(0)?).0.into()),
        "kindIs" => |a| Ok(Value::Bool(go_type(a.any(1)?).0 == a.text(0)?)),
        "typeOf" => |a| Ok(go_type(a.any(0)?).1.into()),
        "typeIs" | "typeIsLike" => |a| Ok(Value::Bool(go_type(a.any(1)?).1 == a.text(0)?)),
        _ => return None,
    })
}

fn lists(name: &str) -> Option<Function> {
    Some(match name {
        "list" | "tuple" => |a| Ok(a.0.to_vec().into()),
        "first" => |a| Ok(or_nil(a.list(0)?.first())),
        "last" => |a| Ok(or_nil(a.list(0)?.last())),
        "rest" => |a| Ok(list_of(a.list(0)?.iter().skip(1).cloned())),
        "initial" => |a| Ok(a.list(0)?.split_last().map_or(Vec::new(), |(_, rest)| rest.to_vec()).into()),
        "append" | "push" => |a| Ok(list_of(a.list(0)?.iter().chain([a.any(1)?]).cloned())),
        "prepend" => |a| Ok(list_of([a.any(1)?].into_iter().chain(a.list(0)?).cloned())),
        "concat" => |a| Ok((0..a.0.len()).map(|i| a.list(i)).collect::<Outcome<Vec<_>>>()?.concat().into()),
        "reverse" => |a| Ok(list_of(a.list(0)?.iter().rev().cloned())),
        "uniq" => |a| {
            let mut seen = BTreeSet::new();
            Ok(list_of(a.list(0)?.iter().filter(|item| seen.insert(format!("{item:?}"))).cloned()))
        },
        "without" => |a| Ok(list_of(a.list(0)?.iter().filter(|item| !a.from(1).contains(item)).cloned())),
        "has" => |a| Ok(Value::Bool(*a.any(1)? != Value::Nil && a.list(1)?.contains(a.any(0)?))),
        "compact" => |a| Ok(list_of(a.list(0)?.iter().filter(|item| item.is_truthy()).cloned())),
        "chunk" => |a| Ok(list_of(a.list(1)?.chunks(a.count(0)?.max(1)).map(<[Value]>::to_vec))),
        _ => return None,
    })
}

fn maps(name: &str) -> Option<Function> {
    Some(match name {
        "dict" => |a| {
            let entry =
                |pair: &[Value]| (pair[0].to_string().into(), pair.get(1).cloned().unwrap_or("".into()));
            Ok(a.0.chunks(2).map(entry).collect::<Map>().into())
        },
        "get" => |a| Ok(a.map(0)?.get(a.text(1)?).cloned().unwrap_or("".into())),
        "hasKey" => |a| Ok(Value::Bool(a.map(0)?.contains_key(a.text(1)?))),
        "set" => |a| {
            let mut fields = a.map(0)?.clone();
            fields.insert(a.text(1)?.into(), a.any(2)?.clone());
            Ok(fields.into())
        },
        "unset" | "omit" => |a| filter_keys(a, false),
        "pick" => |a| filter_keys(a, true),
        "keys" => |a| Ok(list_of(maps_from(a, 0)?.into_iter().flat_map(Map::keys).cloned())),
        "values" => |a| Ok(list_of(a.map(0)?.values().cloned())),
        "pluck" => |a| {
            let key = a.text(0)?;
            Ok(list_of(maps_from(a, 1)?.into_iter().filter_map(|fields| fields.get(key)).cloned()))
        },
        "dig" => dig,
        "index" => index,
        "merge" => |a| merge_all(a, false),
        "mergeOverwrite" => |a| merge_all(a, true),
        _ => return None,
    })
}

fn or_nil(value: Option<&Value>) -> Value {
    value.cloned().unwrap_or(Value::Nil)
}

/// Its kind and its type, as Go's reflection names them.
fn go_type(value: &Value) -> (&'static str, &'static str) {
    match value {
        Value::Nil => ("invalid", "<nil>"),
        Value::Bool(_) => ("bool", "bool"),
        Value::Int(_) | Value::Uint(_) => ("int", "int"),
        Value::Float(_) => ("float64", "float64"),
        Value::String(_) => ("string", "string"),
        Value::List(_) => ("slice", "[]interface {}"),
        Value::Map(_) => ("map", "map[string]interface {}"),
        Value::Function(_) => ("func", "func"),
    }
}

fn maps_from(arguments: Arguments<'_>, first: usize) -> Outcome<Vec<&Map>> {
    (first..arguments.0.len()).map(|index| arguments.map(index)).collect()
}

fn filter_keys(arguments: Arguments, keep_named: bool) -> Outcome {
    let named: BTreeSet<&str> = arguments.from(1).iter().filter_map(Value::as_str).collect();
    let mut fields = arguments.map(0)?.clone();
    fields.retain(|key, _| named.contains(&**key) == keep_named);
    Ok(fields.into())
}

/// Go's own, except for a map of texts. Such a map, as of a cluster's labels, gives the empty text for a missing key.
fn index(arguments: Arguments) -> Outcome {
    arguments.from(1).iter().try_fold(arguments.any(0)?.clone(), |current, key| {
        let found = current.index(key).map_err(|error| error.to_string())?;
        let has_texts = |fields: &Map| fields.values().all(|field| field.as_str().is_some());
        let is_text = found == Value::Nil && matches!(&current, Value::Map(fields) if has_texts(fields));
        Ok(if is_text { "".into() } else { found })
    })
}

/// `dig KEY... DEFAULT MAP`
fn dig(arguments: Arguments) -> Outcome {
    let [keys @ .., default, root] = arguments.0 else {
        return Err("it needs keys, a default and a map".to_owned());
    };
    let mut current = root;
    for index in 0..keys.len() {
        match current.field(arguments.text(index)?) {
            Some(next) => current = next,
            None => return Ok(default.clone()),
        }
    }
    Ok(current.clone())
}

fn merge_all(arguments: Arguments, overwrite: bool) -> Outcome {
    let mut merged = arguments.map(0)?.clone();
    for other in maps_from(arguments, 1)? {
        merge(&mut merged, other, overwrite);
    }
    Ok(merged.into())
}

/// Even without `overwrite`, an empty value gives way.
fn merge(into: &mut Map, other: &Map, overwrite: bool) {
    for (key, value) in other {
        match (into.get_mut(key), value) {
            (Some(Value::Map(inner)), Value::Map(other)) => merge(Arc::make_mut(inner), other, overwrite),
            (Some(kept), _) if kept.is_truthy() && !overwrite => {}
            _ => drop(into.insert(key.clone(), value.clone())),
        }
    }
}
