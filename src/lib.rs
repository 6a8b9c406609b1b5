//! moorline keeps Kubernetes clusters equal to what git says.
#![allow(dead_code, unused_imports)]

mod config;
mod daemon;
mod health;
mod manifest;
mod release;
mod render;
mod source;
