//! A web server for chart repositories, archives and notifications, which can misbehave on demand.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use parking_lot::Mutex;

use super::stall::Stall;
use super::visits::{Visit, Visits};
use crate::rig::http::{Response, Scheme, Server, response};

#[derive(Clone)]
enum Route {
    File(Bytes),
    Torn(Bytes),
    Redirect(String),
    Status(u16),
}

#[derive(Default)]
struct Site {
    routes: HashMap<String, Route>,
    login: Option<(String, String)>,
}

/// Paths start with a slash. An unknown one is a 404, whatever the method.
pub struct FileServer {
    /// Has `stop` and `resume`.
    pub server: Server,
    pub stall: Stall,
    pub visits: Visits,
    site: Arc<Mutex<Site>>,
}

impl FileServer {
    pub fn start(scheme: Scheme) -> FileServer {
        let (stall, visits, site) = (Stall::default(), Visits::default(), Arc::<Mutex<Site>>::default());
        let shared = (stall.clone(), visits.clone(), site.clone());
        let server = Server::start(scheme, move |request| {
            let (stall, visits, site) = shared.clone();
            async move {
                let visit = visits.record(request).await?;
                stall.passed().await;
                Ok(site.lock().answer(&visit))
            }
        });
        FileServer { server, stall, visits, site }
    }

    pub fn url(&self, path: &str) -> String {
        self.server.url() + path
    }

    /// Returns the file's URL, as do the three below.
    pub fn put(&self, path: &str, content: impl Into<Vec<u8>>) -> String {
        self.route(path, Route::File(content.into().into()))
    }

    /// Announces the whole file, sends half, and hangs up.
    pub fn put_torn(&self, path: &str, content: impl Into<Vec<u8>>) -> String {
        self.route(path, Route::Torn(content.into().into()))
    }

    pub fn redirect(&self, path: &str, location: &str) -> String {
        self.route(path, Route::Redirect(location.to_owned()))
    }

    pub fn answer_with(&self, path: &str, status: u16) -> String {
        self.route(path, Route::Status(status))
    }

    pub fn require_password(&self, username: &str, password: &str) {
        self.site.lock().login = Some((username.to_owned(), password.to_owned()));
    }

    fn route(&self, path: &str, route: Route) -> String {
        self.site.lock().routes.insert(path.to_owned(), route);
        self.url(path)
    }
}

impl Site {
    fn answer(&self, visit: &Visit) -> Response {
        if let Some(refusal) = self.login.as_ref().and_then(|(name, password)| visit.refusal(name, password))
        {
            return refusal;
        }
        match self.routes.get(&visit.path).cloned().unwrap_or(Route::Status(404)) {
            Route::File(content) => response(200, content),
            Route::Status(status) => response(status, ""),
            Route::Redirect(location) => {
                let mut answer = response(302, "");
                answer.headers_mut().insert("location", location.parse().unwrap());
                answer
            }
            Route::Torn(content) => {
                let half = stream::iter([Ok(Frame::data(content.slice(..content.len() / 2)))]);
                let hang_up = stream::once(async {
                    // Lets the server flush the first half.
                    tokio::task::yield_now().await;
                    Err(io::ErrorKind::ConnectionAborted.into())
                });
                let body = StreamBody::new(half.chain(hang_up)).boxed_unsync();
                http::Response::builder().header("content-length", content.len()).body(body).unwrap()
            }
        }
    }
}

/// A `.tar.gz` of paths and their contents.
pub fn tar_gz(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, path, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

/// In hexadecimal.
pub fn sha256(content: impl AsRef<[u8]>) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(content))
}
