//! An HTTP client and a loopback server, on a runtime that callers never see.

use std::io;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::HeaderMap;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use super::pki::PKI;
use super::process::free_port;
use super::wait::PATIENCE;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Keeps connections, trusts only the run's authority, and follows neither proxies nor redirects.
pub static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
    reqwest::Client::builder()
        .tls_backend_preconfigured(PKI.client.clone())
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .user_agent("rig")
        .build()
        .unwrap()
});

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    #[track_caller]
    pub fn success(self) -> Reply {
        assert!(self.is_success(), "the server answered {}: {}", self.status, self.body);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("not JSON ({error}): {}", self.body),
        }
    }
}

pub fn send(request: reqwest::RequestBuilder) -> reqwest::Result<Reply> {
    RUNTIME.block_on(async {
        let response = request.timeout(PATIENCE).send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Reply { status, headers, body: response.text().await? })
    })
}

pub fn get(url: &str) -> reqwest::Result<Reply> {
    send(CLIENT.get(url))
}

pub type Request = http::Request<hyper::body::Incoming>;
pub type Response = http::Response<UnsyncBoxBody<Bytes, io::Error>>;
type Handler = Arc<dyn Fn(Request) -> BoxFuture<'static, io::Result<Response>> + Send + Sync>;

pub fn response(status: u16, body: impl Into<Bytes>) -> Response {
    let body = Full::new(body.into()).map_err(io::Error::other).boxed_unsync();
    http::Response::builder().status(status).body(body).unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scheme {
    Http,
    Https,
}

/// A server on loopback. A handler's error drops the connection with no answer.
pub struct Server {
    pub port: u16,
    scheme: Scheme,
    handler: Handler,
    accepting: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start<F>(scheme: Scheme, handler: impl Fn(Request) -> F + Send + Sync + 'static) -> Server
    where
        F: Future<Output = io::Result<Response>> + Send + 'static,
    {
        let handler: Handler = Arc::new(move |request| handler(request).boxed());
        let mut server = Server { port: free_port(), scheme, handler, accepting: None };
        server.resume();
        server
    }

    /// With no trailing slash.
    pub fn url(&self) -> String {
        let scheme = if self.scheme == Scheme::Https { "https" } else { "http" };
        format!("{scheme}://127.0.0.1:{}", self.port)
    }

    /// Closes the port and every connection.
    pub fn stop(&mut self) {
        if let Some(accepting) = self.accepting.take() {
            accepting.abort();
            let _ = RUNTIME.block_on(accepting);
        }
    }

    /// Listens again on the same port.
    pub fn resume(&mut self) {
        let listener = super::wait::eventually_some("the port to be free", || {
            RUNTIME.block_on(TcpListener::bind(("127.0.0.1", self.port))).ok()
        });
        let (scheme, handler) = (self.scheme, self.handler.clone());
        self.accepting = Some(RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                connections.spawn(accept(stream, scheme, handler.clone()));
            }
        }));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn accept(stream: TcpStream, scheme: Scheme, handler: Handler) -> io::Result<()> {
    stream.set_nodelay(true)?;
    match scheme {
        Scheme::Http => serve(stream, handler).await,
        Scheme::Https => serve(TlsAcceptor::from(PKI.server.clone()).accept(stream).await?, handler).await,
    }
}

async fn serve<S>(stream: S, handler: Handler) -> io::Result<()>
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let service = hyper::service::service_fn(move |request| handler(request));
    let connection =
        hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service);
    connection.with_upgrades().await.map_err(io::Error::other)
}
