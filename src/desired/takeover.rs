//! Rendering a chart so that it carries on from Helm's record.

use std::sync::Arc;

use serde_json::Value;

use super::work::{Output, Work};
use crate::{
    cluster::HelmRecord,
    manifest::{Object, Objects},
    release::Resolved,
    render,
};

/// The version for a range to keep. What Flux has added after the `+` is no part of it.
pub(super) fn recorded_version(record: &HelmRecord) -> Resolved {
    let version = record.chart_version().split('+').next().unwrap_or_default();
    Resolved { version: version.to_owned(), digest: String::new() }
}

/// For a chart whose version and values are those of the record. Its random values are the record's too, or the
/// takeover would change passwords and restart Pods. A second render shows which values are random.
pub(super) async fn render_as_recorded(
    work: &Work<'_>,
    again: &Work<'_>,
    record: &HelmRecord,
) -> Result<Output, render::Error> {
    let mut output = work.render().await?;
    if !work.may_be_random() {
        return Ok(output);
    }
    let (second, recorded) = (again.render().await?.rendered.objects, record.objects());
    let settled = |object: &Arc<Object>| {
        let is_same =
            |other: &&Arc<Object>| (&other.kind, &other.namespace) == (&object.kind, &object.namespace);
        let other =
            second.named(&object.name).iter().find(is_same).filter(|other| other.digest != object.digest)?;
        let named = recorded.iter().filter(|it| it["metadata"]["name"] == *object.name);
        let candidates =
            named.filter_map(|value| Some(Arc::new(Object::new(value.clone(), object.origin.clone()).ok()?)));
        let (deployed, mut value) = (candidates.into_iter().find(|it| is_same(&it))?, object.to_value());
        take_random_values(&mut value, &other.to_value(), &deployed.to_value());
        object.with_value(value).ok().map(Arc::new)
    };
    let objects =
        output.rendered.objects.iter().map(|object| settled(object).unwrap_or_else(|| object.clone()));
    output.rendered.objects = Objects::new(objects.collect());
    Ok(output)
}

fn take_random_values(first: &mut Value, second: &Value, recorded: &Value) {
    match first {
        _ if first == second || recorded.is_null() => {}
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(key, field)| take_random_values(field, &second[key], &recorded[key]))
        }
        Value::Array(items) if recorded.as_array().map(Vec::len) == Some(items.len()) => items
            .iter_mut()
            .enumerate()
            .for_each(|(at, item)| take_random_values(item, &second[at], &recorded[at])),
        Value::Array(_) => {}
        scalar => scalar.clone_from(recorded),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_differs_between_two_renders_comes_from_the_record() {
        let render = |random: &str| json!({"image": "new", "env": [{"value": random}], "added": random});
        let mut first = render("a");
        take_random_values(&mut first, &render("b"), &json!({"image": "old", "env": [{"value": "kept"}]}));
        assert_eq!(first, json!({"image": "new", "env": [{"value": "kept"}], "added": "a"}));
    }
}
