//! Turning downloads into a bundle, within limits.

use std::{
    fs::{self, File},
    io::{self, BufReader, BufWriter, Read, Write},
    path::Path,
};

use flate2::bufread::MultiGzDecoder;
use tar::EntryType;

use super::{
    bundle::{CONTENT, Item, TABLE, Table},
    download::Download,
};
use crate::manifest::RepoPath;

const SIZE_LIMIT: u64 = 256 << 20;
const MAX_ITEMS: usize = 100_000;
const MAX_PATH_LENGTH: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    AsIs,
    /// The folder that holds `Chart.yaml` becomes the root.
    Chart,
}

/// Writes a bundle into `folder`. Files of later downloads replace those of earlier ones.
pub fn unpack(downloads: Vec<Download>, layout: Layout, folder: &Path) -> io::Result<()> {
    let content = BufWriter::new(File::create(folder.join(CONTENT))?);
    let mut writer = Writer { content, written: 0, table: Table::new() };
    let is_only_download = downloads.len() == 1;
    for download in downloads {
        writer.add(download, is_only_download)?;
    }
    writer.content.flush()?;
    if writer.written == 0 {
        return Err(invalid_data("it is empty"));
    }
    let table = if layout == Layout::Chart { chart_at_root(writer.table)? } else { writer.table };
    fs::write(folder.join(TABLE), serde_json::to_vec(&table)?)
}

struct Writer {
    content: BufWriter<File>,
    written: u64,
    table: Table,
}

impl Writer {
    fn add(&mut self, mut download: Download, is_only_download: bool) -> io::Result<()> {
        let start = download.first_bytes()?;
        let (size, file) = (download.file.metadata()?.len(), BufReader::new(download.file));
        let has_ending =
            |endings: &[&str]| endings.iter().any(|it| download.name.to_lowercase().ends_with(it));
        if start.starts_with(&[0x1f, 0x8b]) {
            self.add_archive(MultiGzDecoder::new(file))
        } else if start.get(257..262) == Some(b"ustar") {
            self.add_archive(file)
        } else if is_only_download
            && (start.starts_with(b"PK\x03\x04") || has_ending(&[".gz", ".tgz", ".xz", ".bz2", ".zst"]))
        {
            Err(invalid_data(
                "it is neither a .tar.gz nor a manifest; check the URL, and whether it needs a login",
            ))
        } else if is_only_download && is_web_page(&start) {
            Err(invalid_data(
                "it is a web page and not a manifest; give the URL of the raw file, and check whether it needs \
                 a login",
            ))
        } else {
            let name = match download.name.rsplit('/').next().unwrap_or("") {
                _ if !is_only_download => &download.name,
                // A renderer would skip these.
                name if name.starts_with(['.']) || name.starts_with("moorline.y") => "manifest.yaml",
                name if has_ending(&[".yaml", ".json"]) => name,
                _ => "manifest.yaml",
            };
            let item = self.append(file, size)?;
            self.insert(checked_path(name.as_bytes())?, item)
        }
    }

    fn add_archive(&mut self, stream: impl Read) -> io::Result<()> {
        // Headers, long names and padding count too.
        let mut stream = stream.take(SIZE_LIMIT + 1);
        let added = self.add_entries(&mut stream);
        // Read to the end, because gzip verifies its checksum only there.
        let drained = added.and_then(|()| io::copy(&mut stream, &mut io::sink()).map(drop));
        if stream.limit() == 0 { Err(too_large()) } else { drained }
    }

    fn add_entries(&mut self, stream: impl Read) -> io::Result<()> {
        // The tar crate's messages quote the bytes that it did not understand.
        let damaged = |_| invalid_data("it is damaged, or no tar archive");
        for entry in tar::Archive::new(stream).entries().map_err(damaged)? {
            let entry = entry.map_err(damaged)?;
            if entry.header().entry_type() == EntryType::XGlobalHeader {
                continue;
            }
            let path = checked_path(&entry.path_bytes())?;
            let link = entry.link_name_bytes().unwrap_or_default().into_owned();
            let item = match entry.header().entry_type() {
                EntryType::Directory => Item::Folder,
                EntryType::Regular | EntryType::Continuous => {
                    let size = entry.size();
                    self.append(entry, size)?
                }
                EntryType::Symlink if link.len() <= MAX_PATH_LENGTH => {
                    Item::Symlink(String::from_utf8_lossy(&link).into_owned())
                }
                EntryType::Link => match self.table.get(checked_path(&link)?.as_str()) {
                    Some(file @ Item::File { .. }) => file.clone(),
                    _ => return Err(invalid_data(format!("{:?} links to no file in it", path.as_str()))),
                },
                _ => return Err(invalid_data(format!("{:?} is no file, folder or link", path.as_str()))),
            };
            self.insert(path, item)?;
        }
        Ok(())
    }

    fn append(&mut self, mut file: impl Read, size: u64) -> io::Result<Item> {
        let offset = self.written;
        self.written = offset.checked_add(size).filter(|total| *total <= SIZE_LIMIT).ok_or_else(too_large)?;
        if io::copy(&mut file, &mut self.content)? != size {
            return Err(invalid_data("it ends in the middle of a file"));
        }
        Ok(Item::File { offset, size })
    }

    fn insert(&mut self, path: RepoPath, item: Item) -> io::Result<()> {
        let path = path.as_str();
        let folders = path.match_indices('/').map(|(end, _)| (&path[..end], Item::Folder));
        for (path, item) in folders.chain([(path, item)]).filter(|(path, _)| !path.is_empty()) {
            let is_folder = item == Item::Folder;
            if self.table.insert(path.to_owned(), item).is_some_and(|old| (old == Item::Folder) != is_folder)
            {
                return Err(invalid_data(format!("{path:?} is both a folder and a file or link")));
            }
        }
        if self.table.len() > MAX_ITEMS {
            return Err(invalid_data(format!("it has more than the limit of {MAX_ITEMS} files and folders")));
        }
        Ok(())
    }
}

fn checked_path(path: &[u8]) -> io::Result<RepoPath> {
    if path.len() > MAX_PATH_LENGTH {
        return Err(invalid_data(format!(
            "a path in it is longer than the limit of {MAX_PATH_LENGTH} bytes"
        )));
    }
    let path = String::from_utf8_lossy(path);
    RepoPath::default()
        .join(&path)
        .ok_or_else(|| invalid_data(format!("the path {path:?} leaves the archive")))
}

fn chart_at_root(table: Table) -> io::Result<Table> {
    let roots = table.keys().filter_map(|path| path.strip_suffix("Chart.yaml"));
    let is_top_folder = |root: &str| root.ends_with('/') && root.matches('/').count() == 1;
    let root = roots.filter(|root| root.is_empty() || is_top_folder(root)).min_by_key(|it| it.len());
    let root = root.ok_or_else(|| invalid_data("it is no chart: it has no Chart.yaml"))?.to_owned();
    Ok(table
        .into_iter()
        .filter_map(|(path, item)| Some((path.strip_prefix(&root)?.to_owned(), item)))
        .collect())
}

fn too_large() -> io::Error {
    invalid_data(format!("it expands past the limit of {} MiB", SIZE_LIMIT >> 20))
}

/// A forge answers with one for a file's page, and after a redirect to its sign-in form.
fn is_web_page(start: &[u8]) -> bool {
    start.trim_ascii_start().to_ascii_lowercase().starts_with(b"<!doctype html")
}

fn invalid_data(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}
