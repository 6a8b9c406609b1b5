//! Defaults that exclude what git now says, as a volume's `emptyDir` excludes a claim. Nobody owns a default,
//! so an apply leaves it in place and is refused.

use serde_json::{Map, Value};

use super::{
    Leftovers,
    field_set::{self, FieldPath},
    ownership::is_our_apply,
};
use crate::manifest::{Live, Refusal};

/// The maps of one object that may have such a default. Only the server can tell whether they do.
pub struct ObsoleteDefaults {
    /// An outer map comes before those within it.
    places: Vec<Place>,
}

struct Place {
    path: FieldPath,
    obsolete: Vec<String>,
    /// The map as git has it, with what controllers have added.
    wanted: Value,
}

struct Search<'a> {
    refusal: &'a Refusal,
    /// The field sets of all managers, of our applies, and of those whose fields stay, ours included.
    all: Value,
    ours: Value,
    staying: Value,
}

impl ObsoleteDefaults {
    /// Looks in the maps that git changes, and that the refusal is about.
    pub fn find(body: &Value, live: &Live, refusal: &Refusal, leftovers: &Leftovers) -> Option<Self> {
        if refusal.code != 422 || refusal.is_immutable() {
            return None;
        }
        let search = Search {
            refusal,
            all: field_set::union(live.managed_fields()),
            ours: field_set::union(live.managed_fields().iter().filter(|entry| is_our_apply(entry))),
            staying: leftovers.split(live).1,
        };
        let mut places = Vec::new();
        search.descend(body, &live.0, &[], &mut places);
        (!places.is_empty()).then_some(Self { places })
    }

    /// The body with those maps as they are live, so that a dry run shows the rest of the change.
    pub fn postpone(&self, body: &Value, live: &Live) -> Value {
        let mut body = body.clone();
        self.replace(&mut body, |place| field_set::value_in(&live.0, &place.path));
        body
    }

    /// Puts the postponed maps into the result of that dry run.
    pub fn complete(&self, mut applied: Live) -> Live {
        self.replace(&mut applied.0, |place| Some(&place.wanted));
        applied
    }

    pub fn fields(&self) -> Vec<FieldPath> {
        self.places
            .iter()
            .flat_map(|place| place.obsolete.iter().map(|key| child(&place.path, key)))
            .collect()
    }

    fn replace<'a>(&'a self, object: &mut Value, with: impl Fn(&'a Place) -> Option<&'a Value>) {
        for place in &self.places {
            let target = field_set::pointer_in(object, &place.path).and_then(|at| object.pointer_mut(&at));
            if let Some((target, value)) = target.zip(with(place)) {
                target.clone_from(value);
            }
        }
    }
}

impl Search<'_> {
    fn descend(&self, written: &Value, live: &Value, path: &[String], places: &mut Vec<Place>) {
        let members: Vec<_> = match (written, live) {
            (Value::Object(written), Value::Object(live)) => {
                places.extend(self.examine(written, live, path));
                written.keys().map(|key| format!("f:{key}")).collect()
            }
            (Value::Array(_), _) => {
                let items = field_set::get(&self.all, path).and_then(Value::as_object);
                items.into_iter().flat_map(Map::keys).cloned().collect()
            }
            _ => return,
        };
        for member in members.into_iter().filter(|member| member != "f:metadata") {
            if let Some(((_, written), (_, live))) =
                field_set::find(written, &member).zip(field_set::find(live, &member))
            {
                self.descend(written, live, &[path, &[member]].concat(), places);
            }
        }
    }

    fn examine(
        &self,
        written: &Map<String, Value>,
        live: &Map<String, Value>,
        path: &[String],
    ) -> Option<Place> {
        let name = path.iter().rev().find_map(|member| member.strip_prefix("f:"))?;
        let is_new = |(key, value): (&String, &Value)| match live.get(key) {
            Some(Value::Object(_) | Value::Array(_)) => false,
            old => !value.is_null() && old != Some(value),
        };
        if !written.iter().any(is_new) || !self.is_about(name) {
            return None;
        }
        let (mut obsolete, mut wanted) = (Vec::new(), written.clone());
        for (key, value) in live.iter().filter(|(key, _)| written.get(*key).is_none_or(Value::is_null)) {
            let is_in = |set| field_set::get(set, &child(path, key)).is_some();
            let is_forbidden = self.refusal.forbidden_fields().any(|it| it.ends_with(&format!(".{key}")));
            if is_forbidden || !is_in(&self.staying) {
                obsolete.push(key.clone());
            } else if !is_in(&self.ours) {
                wanted.insert(key.clone(), value.clone());
            }
        }
        (!obsolete.is_empty()).then(|| Place { path: path.to_vec(), obsolete, wanted: wanted.into() })
    }

    /// Whether the refusal names a map of this name, or a field of one. A `oneOf` is named only in quotes.
    fn is_about(&self, name: &str) -> bool {
        let quoted = self.refusal.message.split(['"', '\\']).filter(|text| text.starts_with("spec"));
        self.refusal
            .fields()
            .chain(quoted)
            .any(|field| field.rsplit('.').take(2).any(|segment| segment.split('[').next() == Some(name)))
    }
}

fn child(path: &[String], key: &str) -> FieldPath {
    [path, &[format!("f:{key}")]].concat()
}
