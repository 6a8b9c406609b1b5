//! Fields that differ from git and cannot be put back, where that is no reason to replace the object.

use super::{Standing, Wanted};
use crate::manifest::{Live, Refusal};

const STORAGE: &str = "/spec/resources/requests/storage";

/// Fields to send at their live value.
#[derive(Debug, PartialEq)]
pub struct Unchangeable {
    pub pointers: Vec<String>,
    pub warning: Option<String>,
}

/// `applied` is how this very manifest stands in an inventory, if it has been applied before.
pub fn unchangeable(
    wanted: &Wanted,
    live: &Live,
    refusal: &Refusal,
    applied: Option<Standing>,
) -> Option<Unchangeable> {
    let object = &wanted.object;
    if !refusal.is_immutable() || object.markers.hook.is_some() {
        return None;
    }
    let pointers: Vec<_> = refusal.fields().map(pointer_to).collect();
    let asks_for_replacement = object.markers.replace && applied.is_none();
    if object.kind.pair() == ("", "PersistentVolumeClaim") && pointers == [STORAGE] && !asks_for_replacement {
        let size = live.0.pointer(STORAGE)?.as_str()?;
        let place = &wanted.place;
        let warning =
            format!("{place} stays at {size}, as a volume claim cannot shrink; write that size in git");
        return Some(Unchangeable { pointers, warning: Some(warning) });
    }
    // The manifest is as it was, so admission made the difference when the object was created.
    let is_as_written =
        matches!(applied?, Standing::Applied { fingerprint, .. } if fingerprint == live.fingerprint());
    (object.kind.runs_to_completion() || is_as_written).then_some(Unchangeable { pointers, warning: None })
}

/// From the server's `spec.ports[0].port`, the pointer as far as the first list.
fn pointer_to(field: &str) -> String {
    format!("/{}", field.split('[').next().unwrap_or_default().replace('.', "/"))
}
