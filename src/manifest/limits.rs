//! The limits on what a repository can make moorline read, each well above real use.

use std::{fmt, time::Duration};

#[derive(Clone, Copy)]
pub struct Mebibytes(usize);

impl Mebibytes {
    pub const fn bytes(self) -> usize {
        self.0 << 20
    }
}

impl fmt::Display for Mebibytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} MiB", self.0)
    }
}

pub const FILE: Mebibytes = Mebibytes(32);
/// The memory that one YAML document takes once it is read.
pub const DOCUMENT: Mebibytes = Mebibytes(256);
/// The memory that one file's anchors and aliases take once they are expanded.
pub const ALIASES: Mebibytes = Mebibytes(64);
/// Below serde_json's 128, so that whatever is accepted can be read back from JSON.
pub const NESTING: usize = 100;
/// Objects in one release.
pub const OBJECTS: usize = 50_000;
/// What one program prints, and all the objects of one release as JSON.
pub const OUTPUT: Mebibytes = Mebibytes(128);
/// The files that one release hands to programs, unpacked.
pub const INPUT: Mebibytes = Mebibytes(256);
/// Files and folders that one release visits. Symlinks can multiply them.
pub const ENTRIES: usize = 200_000;
/// Folders, bases or subcharts within one another.
pub const DEPTH: usize = 64;
/// Releases that one Release extends, through one another.
pub const BASES: usize = 16;
/// Levels of releases that declare releases. Real repositories have up to five.
pub const TREE_DEPTH: usize = 32;
/// Releases in one such tree.
pub const TREE_SIZE: usize = 10_000;
/// Symlinks in one path.
pub const SYMLINKS: usize = 40;
/// One run of helm, kustomize or sops.
pub const PROGRAM_TIME: Duration = Duration::from_secs(300);
/// The resident memory of one such run.
pub const PROGRAM_MEMORY: Mebibytes = Mebibytes(1024);
