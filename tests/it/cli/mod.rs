//! The command line: what it takes, and what it prints.

mod base;
mod base_parity;
mod base_unknown;
mod config;
mod flags;
mod mailbox;
mod markdown;
mod output;
mod pipelines;
mod requests;
mod status;
mod terminal;
mod tree;
mod waiting;
mod waiting_for_commits;

use tempfile::TempDir;

use crate::support::*;

/// A repository for commands that need no cluster.
fn checkout() -> (TempDir, Repo) {
    let folder = scratch("cli");
    let repo = Repo::create(folder.path(), "deploy");
    (folder, repo)
}

/// Compares the work tree with the last commit.
fn against_head(repo: &Repo, format: &str) -> Invocation {
    offline(&repo.work).args(&["diff", ".", "--base", "HEAD", "-o", format])
}

/// A deployed release `shop` whose ConfigMap `a` has had each of the values in turn.
fn world_with_revisions(values: &[&str]) -> World {
    let world = World::new();
    for value in values {
        world.repo.put_release("shop", &[config_map("a", value)]).push(&format!("Set it to {value}"));
        world.sync().exits(0);
    }
    world
}

/// Runs a shell script in the same environment, with the command line in `$LINE`.
fn in_shell(invocation: &Invocation, script: &str) -> Invocation {
    let command = invocation.command();
    let quoted = |word: &std::ffi::OsStr| format!("'{}'", word.to_str().unwrap().replace('\'', r"'\''"));
    let line: Vec<_> = [command.get_program()].into_iter().chain(command.get_args()).map(quoted).collect();
    let shell = Invocation::new("bash", command.get_current_dir().unwrap()).args(&["-c", script]);
    let shell = command
        .get_envs()
        .fold(shell, |shell, (name, value)| shell.env(name.to_str().unwrap(), value.unwrap()));
    shell.env("LINE", line.join(" "))
}
