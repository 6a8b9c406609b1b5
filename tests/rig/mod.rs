//! A real control plane on loopback, git repositories, and a runner for the real binary.
//!
//! The tests, the demo and the benchmark each include this folder with `#[path]`. Everything is synchronous,
//! and a failure is a panic that says what was being done.
//!
//! The tests include it as a private module, so the compiler reports whatever they do not use. The demo and
//! the benchmark use only a part, and include it as a public module. What only they need belongs with them.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

pub mod api;
pub mod audit;
pub mod daemon;
pub mod http;
pub mod kubelet;
mod leases;
pub mod manifests;
pub mod output;
pub mod pki;
pub mod plane;
pub mod process;
pub mod repo;
pub mod runner;
pub mod tools;
pub mod wait;
