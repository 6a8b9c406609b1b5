//! Unpacks a `.tgz` from a chart's `charts/` folder, so that it is checked like any other subchart.

use std::io::{self, Read};

use crate::manifest::{MemoryFiles, RepoPath, Tree, limits};

/// The chart, and the number of bytes that it unpacked to.
pub fn unpack(package: &[u8]) -> io::Result<(Tree, usize)> {
    let limit = limits::INPUT.bytes() as u64;
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(package).take(limit));
    let (mut files, mut size) = (MemoryFiles::default(), 0);
    for (count, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        let too_large = entry.size() > limits::FILE.bytes() as u64 || size as u64 + entry.size() >= limit;
        if too_large || count > limits::ENTRIES {
            let (file, all) = (limits::FILE, limits::INPUT);
            return Err(io::Error::other(format!(
                "it unpacks past the limit of {file} for a file or {all} in all"
            )));
        } else if !entry.header().entry_type().is_file() {
            continue;
        }
        // Every path starts with the chart's name.
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let path = name.split_once('/').and_then(|(_, inner)| RepoPath::default().join(inner));
        let path = path.filter(|path| path.parts().count() <= limits::DEPTH);
        let path = path.ok_or_else(|| io::Error::other(format!("{name:?} is outside the chart")))?;
        let mut content = Vec::new();
        size += entry.read_to_end(&mut content)?;
        files.add(path, content);
    }
    Ok((Tree::new(files), size))
}
