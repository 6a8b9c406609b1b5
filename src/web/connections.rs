//! Accepting connections. axum's own loop would keep one that never sends a request for ever.

use std::time::Duration;

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    task::JoinSet,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;

use super::tls;

/// The time allowed for a request's headers, and between two requests.
const HEAD_DEADLINE: Duration = Duration::from_secs(75);

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);

/// Never returns. Dropping the future closes every connection. `tls` gives `None` for plain HTTP.
pub async fn serve(
    mut listener: TcpListener,
    routes: Router,
    tls: impl Fn() -> Option<Result<TlsAcceptor, tls::Error>>,
) {
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        while connections.try_join_next().is_some() {}
        let routes = routes.clone();
        match tls() {
            None => drop(connections.spawn(answer(stream, routes))),
            Some(Ok(acceptor)) => drop(connections.spawn(async move {
                if let Ok(Ok(stream)) = timeout(HANDSHAKE_DEADLINE, acceptor.accept(stream)).await {
                    answer(stream, routes).await;
                }
            })),
            Some(Err(error)) => tracing::error!("closed a connection: {error}"),
        }
    }
}

async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_DEADLINE);
    http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).await.ok();
}

#[cfg(test)]
mod tests {
    use tokio::{io::AsyncReadExt, net::TcpStream};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_says_nothing_is_closed() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut silent = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        tokio::spawn(serve(listener, Router::new(), || None));
        let mut answer = Vec::new();
        let closed = tokio::time::timeout(100 * HEAD_DEADLINE, silent.read_to_end(&mut answer)).await;
        assert!(closed.is_ok());
    }
}
