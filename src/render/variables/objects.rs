//! Fills the variables of rendered objects. Every call here blocks.

use std::{collections::HashSet, sync::Arc};

use serde_json::Value;

use super::{SourceFiles, locate::describe};
use crate::{
    manifest::{GroupKind, Object},
    release::variables::{FieldFailure, Filling, OPENING, OPT_OUT, VariableError, Variables, any_text},
    render::{
        Error,
        objects::{Batch, Encryption, Unfilled},
        sops::Secrets,
    },
};

#[derive(Clone)]
pub struct Filler {
    pub variables: Arc<Variables>,
    pub files: Arc<SourceFiles>,
}

/// The texts with `${` that are final before a release's patches: a chart's output, and what is filled already.
#[derive(Default)]
pub struct Literal {
    texts: HashSet<String>,
    /// The objects that are not final, and may happen to have the same texts.
    exempt: HashSet<(GroupKind, Arc<str>)>,
}

impl Literal {
    pub fn new(finished: &Batch, unfinished: &Batch) -> Self {
        let mut texts = HashSet::new();
        for object in finished
            .objects
            .iter()
            .chain(&unfinished.from_charts)
            .filter(|object| object.json().contains(OPENING))
        {
            any_text(&object.to_value(), &mut |text| {
                texts.extend(text.contains(OPENING).then(|| text.to_owned()));
                false
            });
        }
        let templates: HashSet<_> = unfinished.from_charts.iter().map(|object| &object.origin.file).collect();
        let exempt = unfinished.objects.iter().filter(|object| !templates.contains(&object.origin.file));
        let exempt = exempt.map(|object| (object.kind.clone(), object.name.clone()));
        Self { texts, exempt: exempt.collect() }
    }
}

impl Filler {
    pub fn fill(&self, mut batch: Batch, literal: &Literal) -> Batch {
        let (objects, unfilled) = batch.take_content();
        let (mut filling, nothing) = (Filling::new(&self.variables), HashSet::new());
        for object in objects {
            if !object.json().contains(OPENING) {
                batch.push(object);
                continue;
            }
            let is_exempt = literal.exempt.contains(&(object.kind.clone(), object.name.clone()));
            let texts = if is_exempt { &nothing } else { &literal.texts };
            self.add(&mut batch, &mut filling, &document_of(&object), texts);
        }
        unfilled.iter().for_each(|document| self.add(&mut batch, &mut filling, document, &literal.texts));
        batch
    }

    fn add(&self, batch: &mut Batch, filling: &mut Filling, document: &Unfilled, literal: &HashSet<String>) {
        let mut value = document.value.clone();
        let result = filling.object(&mut value, literal);
        let has_secrets = !std::mem::take(&mut filling.secrets).is_empty();
        match result {
            Ok(()) if has_secrets => batch.add_as_written(value, &document.origin, Encryption::Decrypted),
            Ok(()) => batch.add_as_written(value, &document.origin, document.encryption),
            Err(failure) => batch.problems.add(self.explain(&failure, document)),
        }
    }

    fn explain(&self, failure: &FieldFailure, Unfilled { value, origin, encryption }: &Unfilled) -> String {
        let written_at = self.files.in_object(&failure.cause, origin, value);
        let cause = describe(failure, *encryption == Encryption::Decrypted && written_at.is_none());
        let [kind, name] =
            [&value["kind"], &value["metadata"]["name"]].map(|it| it.as_str().unwrap_or_default());
        let advice = match failure.cause {
            VariableError::Undefined(_) => {
                format!(" (the annotation `{OPT_OUT}: disabled` keeps a whole object)")
            }
            _ => String::new(),
        };
        let place = written_at.as_ref().unwrap_or(origin);
        format!("{place}: {}/{}: {cause}{advice}", kind.escape_debug(), name.escape_debug())
    }

    /// Fills a chart's values, and adds what is secret in them to `secrets`.
    pub fn fill_values(&self, values: &mut Value, chart: &str, secrets: &mut Secrets) -> Result<(), Error> {
        let mut filling = Filling::new(&self.variables);
        filling.values(values).map_err(|failure| {
            let written_at = self.files.anywhere(&failure.cause);
            let cause = describe(&failure, !secrets.is_empty() && written_at.is_none());
            let place = written_at.map_or_else(String::new, |origin| format!("{origin}: "));
            Error::invalid(format!("{place}the values of the chart {chart}: {cause}"))
        })?;
        filling.secrets.into_iter().for_each(|secret| secrets.add(&secret.into()));
        Ok(())
    }
}

fn document_of(object: &Object) -> Unfilled {
    // The object has passed the check for ciphertext already, which `Masked` leaves out.
    let encryption = if object.decrypted { Encryption::Decrypted } else { Encryption::Masked };
    Unfilled { value: object.to_value(), origin: object.origin.clone(), encryption }
}
