//! When a release is Ready: operators, workloads and hooks.
