//! The limit on a template's time and memory. It counts work, not seconds, so a slow machine gives the same
//! answer as a fast one.

use std::{
    fmt,
    sync::atomic::{AtomicUsize, Ordering},
};

use gotmpl::{TemplateError, Value};

use crate::manifest::limits;

/// In bytes that are printed, passed to a function or returned by one.
pub const LIMIT: usize = limits::OUTPUT.bytes();
/// What any step or value costs besides its text.
pub const STEP: usize = 64;

#[derive(Default)]
pub struct Budget {
    used: AtomicUsize,
}

impl Budget {
    pub fn is_spent(&self) -> bool {
        self.used.load(Ordering::Relaxed) > LIMIT
    }

    fn charge(&self, bytes: usize) -> Result<(), TemplateError> {
        self.used.fetch_add(bytes + STEP, Ordering::Relaxed);
        if self.is_spent() { Err(TemplateError::Write) } else { Ok(()) }
    }

    pub fn charge_value(&self, value: &Value, depth: usize) -> Result<(), TemplateError> {
        if depth > limits::NESTING {
            let message = format!("a value is nested deeper than the limit of {} levels", limits::NESTING);
            return Err(TemplateError::Exec(message));
        }
        self.charge(value.as_str().map_or(0, str::len))?;
        match value {
            Value::List(items) => items.iter().try_for_each(|item| self.charge_value(item, depth + 1)),
            Value::Map(fields) => fields.iter().try_for_each(|(key, field)| {
                self.charge(key.len())?;
                self.charge_value(field, depth + 1)
            }),
            _ => Ok(()),
        }
    }
}

pub struct Output<'a> {
    pub text: String,
    budget: &'a Budget,
}

impl<'a> Output<'a> {
    pub fn new(budget: &'a Budget) -> Self {
        Self { text: String::new(), budget }
    }
}

impl fmt::Write for Output<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.budget.charge(text.len()).map_err(|_| fmt::Error)?;
        self.text.push_str(text);
        Ok(())
    }
}
