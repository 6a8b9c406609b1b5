//! moorline keeps Kubernetes clusters equal to what git says.
#![allow(dead_code, unused_imports)]

mod cluster;
mod config;
mod daemon;
mod health;
mod manifest;
mod plan;
mod release;
mod render;
mod source;
mod state;
mod sync;
