//! Searching for a text that may have been base64-encoded.

use base64::{Engine, prelude::BASE64_STANDARD};

/// A text, and its base64 at each of the three offsets that it can have in a longer text.
pub struct Base64Search(Vec<String>);

impl Base64Search {
    pub fn new(text: &str) -> Self {
        // Only whole groups of three bytes have the same encoding regardless of what surrounds them.
        let encoded = (0..3).filter_map(|skipped| text.as_bytes().get(skipped..));
        let encoded = encoded.map(|rest| BASE64_STANDARD.encode(&rest[..rest.len() / 3 * 3]));
        Self(encoded.chain([text.to_owned()]).filter(|form| !form.is_empty()).collect())
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.0.iter().any(|form| text.contains(form))
    }
}
