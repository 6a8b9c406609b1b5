//! Translates Flux's and Argo CD's objects to Release specs. No I/O.

#![allow(dead_code)]

pub mod template;
