//! moorline's integration tests: the real binary against real servers. See docs/testing.md.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../rig/mod.rs"]
mod rig;
mod support;

mod harness;
