//! A forward HTTP proxy that reaches only loopback.

use std::io;
use std::sync::Arc;

use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;

use super::relay::relay;
use super::visits::Visit;
use crate::rig::http::{Request, Response, Scheme, Server, response};

pub struct ForwardProxy {
    server: Server,
    ports: Arc<Mutex<Vec<u16>>>,
}

impl ForwardProxy {
    pub fn start() -> ForwardProxy {
        let ports = Arc::<Mutex<Vec<u16>>>::default();
        let asked = ports.clone();
        let server = Server::start(Scheme::Http, move |request| pass_on(request, asked.clone()));
        ForwardProxy { server, ports }
    }

    /// For `https_proxy` and `http_proxy`.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// The port that each tunnel or request went to.
    pub fn ports_reached(&self) -> Vec<u16> {
        self.ports.lock().clone()
    }
}

async fn pass_on(request: Request, ports: Arc<Mutex<Vec<u16>>>) -> io::Result<Response> {
    let (Some("127.0.0.1" | "localhost"), Some(port)) = (request.uri().host(), request.uri().port_u16())
    else {
        return Ok(response(403, "this proxy reaches only loopback"));
    };
    ports.lock().push(port);
    if request.method() != http::Method::CONNECT {
        return relay(&format!("http://127.0.0.1:{port}"), Visit::read(request).await?).await;
    }
    let mut target = TcpStream::connect(("127.0.0.1", port)).await?;
    tokio::spawn(async move {
        let client = hyper::upgrade::on(request).await.map_err(io::Error::other)?;
        tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut target).await
    });
    Ok(response(200, ""))
}
