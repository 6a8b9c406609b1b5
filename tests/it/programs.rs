//! The limits on helm, kustomize and sops.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::*;

const CHART: &str = "apiVersion: v2\nname: web\nversion: 1.0.0\n";

#[test]
fn a_template_that_prints_without_end_is_refused_at_the_memory_limit() {
    let folder = scratch("endless");
    write_file(folder.path().join("Chart.yaml"), CHART);
    let template = r#"{{ $text := repeat 1000000 "x" }}{{ range until 100000 }}{{ $text }}{{ end }}"#;
    write_file(folder.path().join("templates/a.yaml"), template);

    let output = offline(folder.path()).args(&["render", "."]).run();

    output.exits(2).mentions(&["helm took more than the limit of 1024 MiB of memory"]);
}

#[test]
fn a_program_and_its_children_end_when_moorline_is_killed() {
    let (chart, bin) = (scratch("chart"), scratch("bin"));
    write_file(chart.path().join("Chart.yaml"), CHART);
    let pids = bin.path().join("pids");
    let script = format!("#!/bin/sh\nsleep 100 &\necho $$ $! > {}\nwait\n", pids.display());
    fs::set_permissions(write_file(bin.path().join("helm"), script), PermissionsExt::from_mode(0o755))
        .unwrap();
    let path = format!("{}:/usr/bin:/bin", bin.path().display());
    let mut render = offline(chart.path()).args(&["render", "."]).env("PATH", path).spawn();
    let pids =
        eventually_some("helm to start", || fs::read_to_string(&pids).ok().filter(|it| it.ends_with('\n')));
    let runs = |pid: &str| fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty());
    eventually("both to run", || pids.split_whitespace().all(runs));

    render.process.signal(Signal::KILL);

    eventually("both to end", || !pids.split_whitespace().any(runs));
}
