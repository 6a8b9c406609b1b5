//! moorline keeps Kubernetes clusters equal to what git says.
#![allow(dead_code, unused_imports)]

mod cli;
mod cluster;
mod config;
mod daemon;
mod health;
mod manifest;
mod plan;
mod release;
mod render;
mod report;
mod source;
mod state;
mod sync;

pub use cli::main;
