//! Checking a server's key against `known_hosts`. libgit2 reads only the user's file, and cannot tell why it refuses.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use globset::Glob;
use ring::hmac;
use ssh_key::{
    HashAlg, PublicKey,
    known_hosts::{Entry, HostPatterns, Marker},
};

use crate::{
    config::{MalformedText, decode_text},
    source::Error,
};

/// Without a `configured` file, the user's and the system's are read.
pub fn check(configured: Option<PathBuf>, host: &str, port: u16, key: &[u8]) -> Result<(), Error> {
    let (text, file) = match configured {
        Some(file) => {
            let unreadable =
                |error| Error::Credential(format!("cannot read knownHosts {}: {error}", file.display()));
            (read(&file).map_err(unreadable)?, file)
        }
        None => {
            let file = dirs::home_dir().unwrap_or_default().join(".ssh/known_hosts");
            let texts = [&file, Path::new("/etc/ssh/ssh_known_hosts")].map(|it| read(it).unwrap_or_default());
            (texts.join("\n"), file)
        }
    };
    let offered = PublicKey::from_bytes(key)
        .map_err(|error| Error::Answer { url: host.to_owned(), problem: format!("its host key: {error}") })?;
    let name = if port == 22 { host.to_owned() } else { format!("[{host}]:{port}") };
    let (host, key) =
        (host.to_owned(), format!("{} {}", offered.algorithm(), offered.fingerprint(HashAlg::Sha256)));
    match look_up(&text, &name, &offered) {
        HostKeyStatus::Known => Ok(()),
        HostKeyStatus::Unknown => Err(Error::UnknownHost { host, port, key, file }),
        HostKeyStatus::Changed => Err(Error::ChangedHost { host, key, file }),
    }
}

/// ssh accepts comments in any encoding, and an entry with such a comment still counts.
fn read(file: &Path) -> io::Result<String> {
    Ok(decode_text(&fs::read(file)?).unwrap_or_else(MalformedText::into_lossy).into_owned())
}

#[derive(Debug, PartialEq)]
enum HostKeyStatus {
    Known,
    Unknown,
    Changed,
}

fn look_up(known_hosts: &str, name: &str, offered: &PublicKey) -> HostKeyStatus {
    let mut status = HostKeyStatus::Unknown;
    // Like ssh, skip lines that cannot be parsed.
    let lines = known_hosts.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    let entries = lines.filter(|line| !line.starts_with('#')).filter_map(|line| line.parse::<Entry>().ok());
    for entry in entries.filter(|entry| matches_host(entry.host_patterns(), name)) {
        let is_same = entry.public_key().key_data() == offered.key_data();
        match entry.marker() {
            Some(Marker::Revoked) if is_same => return HostKeyStatus::Changed,
            None if is_same => status = HostKeyStatus::Known,
            None if status == HostKeyStatus::Unknown
                && entry.public_key().algorithm() == offered.algorithm() =>
            {
                status = HostKeyStatus::Changed;
            }
            _ => {}
        }
    }
    status
}

fn matches_host(patterns: &HostPatterns, name: &str) -> bool {
    match patterns {
        HostPatterns::HashedName { salt, hash } => {
            hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes(), hash)
                .is_ok()
        }
        HostPatterns::Patterns(patterns) => {
            let matches = |pattern: &str| match pattern.contains(['*', '?']) {
                true => Glob::new(&pattern.to_lowercase().replace('[', "\\[").replace(']', "\\]"))
                    .is_ok_and(|glob| glob.compile_matcher().is_match(name)),
                false => pattern.eq_ignore_ascii_case(name),
            };
            patterns.iter().any(|pattern| matches(pattern))
                && !patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(matches)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILM+rvN+ot98qgEN796jTiQfZfG1KaT0PtFDJ/XFSqti";

    #[test]
    fn patterns_exceptions_and_revocations_count() {
        let status = |text: String, name| look_up(&text, name, &KEY.parse().unwrap());
        assert_eq!(
            status(format!("junk\nb,*.example.com\t{KEY} note\r\n"), "git.example.com"),
            HostKeyStatus::Known
        );
        assert_eq!(status(format!("[*.example.com]:23 {KEY}"), "[a.example.com]:23"), HostKeyStatus::Known);
        assert_eq!(status(format!("example.com {KEY}"), "[example.com]:23"), HostKeyStatus::Unknown);
        assert_eq!(status(format!("*,!example.com {KEY}"), "example.com"), HostKeyStatus::Unknown);
        assert_eq!(status(format!("@cert-authority * {KEY}"), "example.com"), HostKeyStatus::Unknown);
        assert_eq!(
            status(format!("example.com {KEY}\n@revoked * {KEY}"), "example.com"),
            HostKeyStatus::Changed
        );
    }

    #[test]
    fn entries_with_latin1_comments_are_trusted_and_revoked_like_any_other() {
        const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILM+rvN+ot98qgEN796jTiQfZfG1KaT0PtFDJ/XFSqti";
        let check_with = |marker: &[u8]| {
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(
                &file,
                [b"# J\xfcrgen\n", marker, b"git.example.com ", KEY.as_bytes(), b" f\xfcr CI\n"].concat(),
            )
            .unwrap();
            let key = PublicKey::from_openssh(KEY).unwrap().to_bytes().unwrap();
            check(Some(file.path().into()), "git.example.com", 22, &key)
        };
        assert!(check_with(b"").is_ok());
        assert!(matches!(check_with(b"@revoked "), Err(Error::ChangedHost { .. })));
    }
}
