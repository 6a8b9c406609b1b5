//! Finds a text that a template or an author may have put in base64.

use base64::{Engine, prelude::BASE64_STANDARD};

/// A text, and its base64 at each of the three offsets that it can have in a longer text.
pub struct Needle(Vec<String>);

impl Needle {
    pub fn new(text: &str) -> Self {
        // Only whole groups of three bytes encode the same whatever stands around them.
        let encoded = (0..3).filter_map(|skipped| text.as_bytes().get(skipped..));
        let encoded = encoded.map(|rest| BASE64_STANDARD.encode(&rest[..rest.len() / 3 * 3]));
        Self(encoded.chain([text.to_owned()]).filter(|form| !form.is_empty()).collect())
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.0.iter().any(|form| text.contains(form))
    }
}
