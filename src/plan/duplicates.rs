//! Lists that have one key twice. The server creates such an object, but cannot merge it in an apply.
//! It also fails to match a blank key with the default that it has stored, and would add that item again each time.

use serde_json::Value;

use super::additions::is_blank;
use crate::manifest::GroupKind;

/// Items are compared in pairs, so a longer list is left for the server to judge.
const LONGEST_LIST: usize = 2000;
/// Variables that each repeat the one before would otherwise grow without bound.
const LONGEST_FILLED_VALUE: usize = 32 * 1024;

/// Gives every item a key of its own, and keeps what the object does. Returns a warning for each loss.
pub(super) fn resolve(kind: &GroupKind, object: &mut Value) -> Vec<String> {
    let mut warnings = Vec::new();
    keep_first(list(object, "/metadata/finalizers"), |finalizer| finalizer.clone(), |_, _| {});
    if kind.pair() == ("", "ServiceAccount") {
        list(object, "/secrets").into_iter().for_each(|secrets| secrets.retain(|it| name(it) != ""));
        keep_first(list(object, "/secrets"), name, |_, _| {});
    } else if kind.pair() == ("", "Service") {
        remove_blank(list(object, "/spec/ports"), "protocol");
    }
    let Some(pod) = pod_spec(kind).and_then(|pointer| object.pointer_mut(pointer)) else { return warnings };
    remove_blank(list(pod, "/imagePullSecrets"), "name");
    keep_first(list(pod, "/imagePullSecrets"), name, |_, _| {});
    keep_first(list(pod, "/hostAliases"), |alias| alias["ip"].clone(), join_hostnames);
    for containers in ["/initContainers", "/containers"] {
        for container in list(pod, containers).into_iter().flatten() {
            remove_blank(list(container, "/ports"), "protocol");
            let mut found = list(container, "/env").map(last_variable_wins).unwrap_or_default();
            found.extend(list(container, "/ports").map(separate_ports).unwrap_or_default());
            let container = container["name"].as_str().unwrap_or_default();
            warnings.extend(found.into_iter().map(|warning| format!("container {container} {warning}")));
        }
    }
    warnings
}

/// Where an object of a built-in kind has the spec of its Pods.
pub(super) fn pod_spec(kind: &GroupKind) -> Option<&'static str> {
    match kind.pair() {
        ("", "Pod") => Some("/spec"),
        ("", "PodTemplate") => Some("/template/spec"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template/spec"),
        ("apps", _) | ("batch", "Job") | ("", "ReplicationController") => Some("/spec/template/spec"),
        _ => None,
    }
}

fn list<'a>(parent: &'a mut Value, pointer: &str) -> Option<&'a mut Vec<Value>> {
    parent.pointer_mut(pointer)?.as_array_mut().filter(|items| items.len() <= LONGEST_LIST)
}

fn name(item: &Value) -> Value {
    item["name"].as_str().unwrap_or_default().into()
}

fn remove_blank(items: Option<&mut Vec<Value>>, key: &str) {
    for item in items.into_iter().flatten().filter_map(Value::as_object_mut) {
        item.retain(|field, value| field != key || !is_blank(value));
    }
}

fn keep_first(items: Option<&mut Vec<Value>>, key: impl Fn(&Value) -> Value, merge: fn(&mut Value, &Value)) {
    let Some(items) = items else { return };
    for item in std::mem::take(items) {
        match items.iter_mut().find(|first| key(first) == key(&item)) {
            Some(first) => merge(first, &item),
            None => items.push(item),
        }
    }
}

fn join_hostnames(first: &mut Value, later: &Value) {
    let names = [&*first, later].into_iter().filter_map(|alias| alias["hostnames"].as_array()).flatten();
    let names: Value = names.cloned().collect();
    if let Some(first) = first.as_object_mut() {
        first.insert("hostnames".to_owned(), names);
    }
}

/// As in a container, where a `$(NAME)` between the two gets the earlier value.
fn last_variable_wins(env: &mut Vec<Value>) -> Vec<String> {
    let (mut warnings, mut index) = (Vec::new(), 0);
    while let Some(earlier) = env.get(index).cloned() {
        let later = (index + 1..env.len()).find(|at| env[*at]["name"] == earlier["name"]);
        let Some((name, later)) = earlier["name"].as_str().zip(later) else {
            index += 1;
            continue;
        };
        warnings.push(format!("has the variable {name} more than once; the last value wins"));
        let reference = format!("$({name})");
        if earlier["valueFrom"].is_null() {
            let value = earlier["value"].as_str().unwrap_or_default();
            env[index + 1..=later].iter_mut().for_each(|variable| fill_in(variable, &reference, value));
            env.remove(index);
        } else if env[index + 1..later].iter().any(|variable| refers_to(variable, &reference)) {
            // Its value is not known here, and a reference only finds what comes before it.
            env[index] = env.remove(later);
        } else {
            env.remove(index);
        }
    }
    warnings.dedup();
    warnings
}

fn refers_to(variable: &Value, reference: &str) -> bool {
    variable["value"].as_str().is_some_and(|text| text.contains(reference))
}

/// `$$` is an escaped `$`, and starts no reference.
fn fill_in(variable: &mut Value, reference: &str, value: &str) {
    if let Some(Value::String(text)) = variable.get_mut("value")
        && text.len() + text.matches(reference).count() * value.len() <= LONGEST_FILLED_VALUE
    {
        *text = text.split("$$").map(|part| part.replace(reference, value)).collect::<Vec<_>>().join("$$");
    }
}

/// A port may be listed under two names, and Services and probes use either. The key of a port is its number
/// and protocol, and the server turns an empty protocol into TCP only after the merge. So one TCP port can be
/// applied twice.
fn separate_ports(ports: &mut Vec<Value>) -> Vec<String> {
    let key = |port: &Value| {
        (port["containerPort"].as_i64(), port["protocol"].as_str().unwrap_or("TCP").to_owned())
    };
    let mut warnings = Vec::new();
    for mut port in std::mem::take(ports) {
        let first = ports.iter().find(|first| key(first) == key(&port));
        let (Some(first), (Some(number), protocol)) = (first, key(&port)) else {
            ports.push(port);
            continue;
        };
        let mut fields = port.as_object().into_iter().flatten();
        let adds_nothing = fields.all(|(field, value)| field == "protocol" || first[field] == *value);
        let has_second = ports.iter().any(|other| key(other) == (Some(number), String::new()));
        if protocol == "TCP" && !adds_nothing && !has_second {
            port["protocol"] = "".into();
            ports.push(port);
        } else {
            let name = port["name"].as_str().map(|name| format!(", named {name},")).unwrap_or_default();
            warnings
                .push(format!("has port {number}/{protocol} more than once; a later one{name} is left out"));
        }
    }
    warnings
}
