//! Triggers, the queue, HTTP, metrics and notifications.

mod notify;
