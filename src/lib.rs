//! moorline keeps Kubernetes clusters equal to what git says.

mod allocator;
#[cfg(test)]
mod architecture;
mod cli;
mod cluster;
mod compat;
mod config;
mod control;
mod daemon;
mod desired;
mod health;
mod manifest;
#[cfg(test)]
mod manual;
mod observe;
mod plan;
mod release;
mod render;
mod report;
mod source;
mod state;
mod status;
mod sync;
mod watchdog;
mod web;

pub use cli::main;
