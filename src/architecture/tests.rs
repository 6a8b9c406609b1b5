//! Shows on small sources that each check can fail, and what it lets pass.

use super::*;

fn parse(files: &[(&str, &str)]) -> Vec<SourceFile> {
    files.iter().map(|(name, text)| SourceFile::parse(name, text)).collect()
}

#[test]
fn a_forbidden_import_is_found_however_it_is_written() {
    for text in [
        "use crate::sync::Session;",
        "use crate::{config::Secret, {sync::{self as engine}}};",
        "pub use crate::sync::*;",
        "use super::super::sync::Session;",
        "mod inner { use super::super::super::sync; }",
        "fn f() { crate::sync::run(); }",
        "fn f(_: Vec<self::super::super::sync::Session>) {}",
        "impl crate::sync::Trait for X {}",
        "fn f() { assert!(matches!(x, Some(crate::sync::Kind::A))); }",
        "fn f() { vec![0..super::super::sync::limit()]; }",
        "macro_rules! m { () => { use $crate::{config, sync::Session}; } }",
        "#[derive(crate::sync::Trait)] struct X;",
        r#"struct X(#[serde(with = "crate::sync::format")] u8);"#,
    ] {
        let found = forbidden_imports(&parse(&[("plan/step.rs", text)]));
        assert_eq!(found, ["src/plan/step.rs:1: plan may not use sync"], "{text}");
    }
}

#[test]
fn the_table_decides_which_folder_may_use_which() {
    let is_allowed = |file, used| forbidden_imports(&parse(&[(file, &format!("use {used};"))])).is_empty();
    for (file, used) in [
        ("config/mod.rs", "crate::allocator"),
        ("cluster/mod.rs", "super::manifest"),
        ("plan/step.rs", "super::sync"),
        ("desired/mod.rs", "crate::source"),
        ("control/mod.rs", "crate::sync"),
        ("web/mod.rs", "crate::daemon"),
    ] {
        assert!(is_allowed(file, used), "{file} uses {used}");
    }
    for (file, used) in [
        ("allocator.rs", "crate::config"),
        ("config/mod.rs", "crate::manifest"),
        ("plan/mod.rs", "super::sync"),
        ("plan/mod.rs", "super::*"),
        ("plan/mod.rs", "crate as root"),
        ("state/mod.rs", "crate::source"),
        ("observe/mod.rs", "crate::desired"),
        ("report/mod.rs", "crate::sync"),
        ("daemon/mod.rs", "crate::web"),
        ("cli/mod.rs", "crate::utils"),
    ] {
        assert!(!is_allowed(file, used), "{file} uses {used}");
    }
}

#[test]
fn an_unknown_folder_fails() {
    let found = forbidden_imports(&parse(&[("utils/mod.rs", "")]));
    assert_eq!(found, ["src/utils/mod.rs: utils is not in the table of folders"]);
}

#[test]
fn a_cycle_is_reported_with_its_path() {
    let files = [
        ("plan/mod.rs", "use crate::{plan::step, state};"),
        ("state/mod.rs", "use crate::sync;"),
        ("cli/mod.rs", "use crate::{plan, sync};"),
        ("sync/mod.rs", "fn f() { crate::plan::plan() }"),
    ];
    assert!(cycles(&parse(&files[..3])).is_empty());
    assert_eq!(cycles(&parse(&files))[0], "plan -> state -> sync -> plan");
}

#[test]
fn each_impurity_is_found_in_the_pure_folders_only() {
    for (statement, impurity) in [
        ("async fn g() {}", "async"),
        ("let _ = async {};", "async"),
        ("let _ = async || 1;", "async"),
        ("x.await;", "async"),
        ("assert!(x.await);", "async"),
        ("use std::{fmt, fs::File};", "I/O"),
        ("use std as s; s::net::TcpStream::connect(x);", "I/O"),
        ("let _: std::io::Result<()>;", "I/O"),
        ("::std::env::var(x);", "I/O"),
        ("std::process::id();", "I/O"),
        ("std::thread::sleep(x);", "I/O"),
        ("#[tokio::test] fn g() {}", "I/O"),
        ("use futures::StreamExt;", "I/O"),
        ("use kube;", "I/O"),
        ("reqwest::get(x);", "I/O"),
        ("tracing::warn!(x);", "I/O"),
        ("println!();", "I/O"),
        ("vec![dbg!(x)];", "I/O"),
        ("Utc::now();", "clock"),
        ("x.unwrap_or_else(std::time::SystemTime::now);", "clock"),
        ("use std::time::Instant as Clock; Clock::now();", "clock"),
        ("json!({x: Instant::now()});", "clock"),
        ("x.elapsed();", "clock"),
        ("assert!(x.elapsed() > y);", "clock"),
        ("fastrand::u8(..);", "randomness"),
        ("fastrand::Rng::with_seed(1);", "randomness"),
        ("Backoff::new(x, y);", "randomness"),
        ("use crate::config::jittered;", "randomness"),
    ] {
        let text = format!("fn f() {{ {statement} }}");
        for file in ["plan/step.rs", "health/mod.rs"] {
            let found = impurities(&parse(&[(file, &text)]));
            assert!(
                found.iter().any(|it| it.contains(&format!(":1: {impurity}: "))),
                "{statement}: {found:?}"
            );
        }
        assert!(impurities(&parse(&[("sync/mod.rs", &text)])).is_empty());
    }
}

#[test]
fn comments_strings_and_values_are_not_violations() {
    let text = r#"
        /// Not crate::sync or Utc::now().
        pub(in crate::plan) fn f(now: Instant, futures: Facts) {
            assert!(futures.elapsed > now && print != x, "std::fs, async and crate::sync");
            Backoff::seeded(x, y, 1);
        }"#;
    let files = parse(&[("plan/step.rs", text)]);
    assert_none(&[impurities(&files), forbidden_imports(&files)].concat());
}

#[test]
fn test_modules_may_use_a_seeded_generator_and_no_other() {
    let count = |declaration, statement| {
        let text = format!("use fastrand::Rng; fn f() {{ {statement} }}");
        impurities(&parse(&[("plan/mod.rs", declaration), ("plan/simulation/model.rs", &text)])).len()
    };
    let for_tests = "#[cfg(test)] mod simulation;";
    assert_eq!(count(for_tests, "Rng::with_seed(1);"), 0);
    assert_eq!(count(for_tests, "Rng::new();"), 1);
    assert_eq!(count(for_tests, "fastrand::bool();"), 1);
    assert_eq!(count(for_tests, "Utc::now();"), 1);
    assert_eq!(count("mod simulation;", "Rng::with_seed(1);"), 2);
}
