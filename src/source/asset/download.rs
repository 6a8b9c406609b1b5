//! A downloaded file and its checksum.

use std::{
    fmt,
    fs::File,
    io::{self, Read, Seek, Write},
};

use sha2::Digest as _;

use crate::source::{
    Context, Error,
    address::Address,
    http::{Request, Response},
    job::TOTAL_TIMEOUT,
};

pub const DOWNLOAD_LIMIT: u64 = 128 << 20;

#[derive(Clone, Copy, PartialEq)]
pub struct Sha256([u8; 32]);

impl Sha256 {
    pub fn of(content: &[u8]) -> Self {
        Self(sha2::Sha256::digest(content).into())
    }

    /// With or without `sha256:`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text.strip_prefix("sha256:").unwrap_or(text), &mut bytes)
            .map_err(|_| Error::InvalidChecksum(text.to_owned()))?;
        Ok(Self(bytes))
    }

    /// `sha256-HEX`, since a tag cannot contain a colon.
    pub fn as_tag(self) -> String {
        format!("sha256-{}", hex::encode(self.0))
    }

    pub fn verify(self, expected: Self, url: &dyn fmt::Display) -> Result<(), Error> {
        if self == expected {
            return Ok(());
        }
        Err(Error::Checksum {
            url: url.to_string(),
            expected: expected.to_string(),
            actual: self.to_string(),
        })
    }
}

impl fmt::Display for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "sha256:{}", hex::encode(self.0))
    }
}

pub struct Download {
    /// Has no name on disk, so it leaves nothing behind, even after a crash.
    pub file: File,
    /// The file name to use if it is not an archive.
    pub name: String,
    pub digest: Sha256,
}

impl Download {
    pub async fn from_address(context: &Context, address: &Address) -> Result<Self, Error> {
        let remote = match address {
            Address::Remote(remote) if remote.is_http() => remote,
            Address::Remote(_) => {
                return Err(Error::Scheme { url: address.to_string(), expected: "an https:// URL" });
            }
            Address::Local(path) => {
                let unreadable =
                    |error: io::Error| Error::Unreadable { path: path.clone(), cause: error.to_string() };
                let metadata = path.metadata().map_err(unreadable)?;
                if !metadata.is_file() {
                    return Err(unreadable(io::Error::other("it is not a file")));
                }
                if metadata.len() > DOWNLOAD_LIMIT {
                    return Err(Error::TooLarge { url: address.to_string(), limit: DOWNLOAD_LIMIT });
                }
                let mut writer = DownloadWriter::new(context)?;
                writer.add(&tokio::fs::read(path).await.map_err(unreadable)?)?;
                return writer.finish(address.file_name());
            }
        };
        let request = Request::get(remote.url.clone(), TOTAL_TIMEOUT);
        Self::from_response(context, context.http.send(&request).await?.success()?, address.file_name()).await
    }

    pub async fn from_response(
        context: &Context,
        mut response: Response,
        name: String,
    ) -> Result<Self, Error> {
        let mut writer = DownloadWriter::new(context)?;
        response.stream(DOWNLOAD_LIMIT, |chunk| writer.add(chunk)).await?;
        writer.finish(name)
    }

    pub fn verified(self, url: &dyn fmt::Display, expected: Sha256) -> Result<Self, Error> {
        self.digest.verify(expected, url).map(|()| self)
    }

    /// The first 512 bytes, which are enough to detect the format.
    pub fn first_bytes(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        Read::by_ref(&mut self.file).take(512).read_to_end(&mut bytes)?;
        self.file.rewind()?;
        Ok(bytes)
    }
}

struct DownloadWriter<'a> {
    context: &'a Context,
    file: File,
    hasher: sha2::Sha256,
}

impl<'a> DownloadWriter<'a> {
    fn new(context: &'a Context) -> Result<Self, Error> {
        let file =
            tempfile::tempfile_in(context.cache.draft()?).map_err(|error| context.cache.error(&error))?;
        Ok(Self { context, file, hasher: sha2::Sha256::new() })
    }

    fn add(&mut self, chunk: &[u8]) -> Result<(), Error> {
        self.hasher.update(chunk);
        self.file.write_all(chunk).map_err(|error| self.context.cache.error(&error))
    }

    fn finish(mut self, name: String) -> Result<Download, Error> {
        self.file.rewind().map_err(|error| self.context.cache.error(&error))?;
        Ok(Download { file: self.file, name, digest: Sha256(self.hasher.finalize().into()) })
    }
}
