//! Notifiers against a scripted receiver on loopback.

mod delivery;
mod formats;

use axum::{Router, extract::State, response::IntoResponse};
use http::{HeaderMap, Method, StatusCode, Uri};
use serde_json::Value;
use tokio::net::TcpListener;

use super::*;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const PATIENCE: Duration = Duration::from_secs(30);
const QUICK: Timing = Timing {
    call: PATIENCE,
    first_wait: Duration::from_millis(2),
    longest_wait: Duration::from_millis(20),
    rate_limit_wait: Duration::from_millis(200),
    retry_for: PATIENCE,
};

#[derive(Clone)]
struct Call {
    path: String,
    headers: HeaderMap,
    body: String,
    at: Instant,
}

impl Call {
    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

#[derive(Clone, Copy)]
enum Answer {
    Status(u16),
    Header(u16, &'static str, &'static str),
    Body(u16, &'static str),
    Never,
}

#[derive(Clone)]
struct Script {
    answers: Arc<Mutex<VecDeque<Answer>>>,
    calls: watch::Sender<Vec<Call>>,
}

struct Receiver {
    address: std::net::SocketAddr,
    script: Script,
    secrets: tempfile::TempDir,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Receiver {
    /// Gives these answers in turn, and 200 from then on.
    async fn start(answers: &[Answer]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let answers = Arc::new(Mutex::new(answers.iter().copied().collect()));
        let script = Script { answers, calls: watch::Sender::default() };
        let server = axum::serve(listener, Router::new().fallback(answer).with_state(script.clone()));
        let secrets = tempfile::tempdir().unwrap();
        std::fs::write(secrets.path().join("url"), format!("http://{address}/hook/s3cr3t\n")).unwrap();
        std::fs::write(secrets.path().join("key"), "s3cr3t\n").unwrap();
        Self { address, script, secrets, _server: AbortOnDropHandle::new(tokio::spawn(server.into_future())) }
    }

    /// A config entry, in which URL, KEY and ADDRESS stand for this receiver's.
    fn target(&self, fields: &str) -> Notification {
        let file = |name| format!("{{file: '{}'}}", self.secrets.path().join(name).display());
        let fields = fields.replace("ADDRESS", &self.address.to_string());
        let fields = fields.replace(": URL", &format!(": {}", file("url")));
        serde_yaml::from_str(&format!("{{{}}}", fields.replace(": KEY", &format!(": {}", file("key")))))
            .unwrap()
    }

    async fn deliver(&self, fields: &str, notices: impl IntoIterator<Item = Notice>) -> Vec<Call> {
        let notifier = Notifier::with_timing(vec![self.target(fields)], QUICK);
        for notice in notices {
            [Audience::People, Audience::Forges]
                .into_iter()
                .for_each(|audience| notifier.send(Notice { audience, ..notice.clone() }));
        }
        notifier.flush(PATIENCE).await;
        self.calls()
    }

    fn calls(&self) -> Vec<Call> {
        self.script.calls.borrow().clone()
    }

    fn messages(&self) -> Vec<String> {
        self.calls().iter().map(|call| call.json()["message"].as_str().unwrap().to_owned()).collect()
    }

    async fn has_been_called(&self) {
        let mut calls = self.script.calls.subscribe();
        tokio::time::timeout(PATIENCE, calls.wait_for(|calls| !calls.is_empty())).await.unwrap().unwrap();
    }
}

async fn answer(
    State(script): State<Script>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> axum::response::Response {
    let call = Call { path: format!("{method} {uri}"), headers, body, at: Instant::now() };
    script.calls.send_modify(|calls| calls.push(call));
    let status = |code| StatusCode::from_u16(code).unwrap();
    let answer = script.answers.lock().pop_front();
    match answer.unwrap_or(Answer::Status(200)) {
        Answer::Status(code) => status(code).into_response(),
        Answer::Header(code, name, value) => (status(code), [(name, value)]).into_response(),
        Answer::Body(code, body) => (status(code), body).into_response(),
        Answer::Never => std::future::pending().await,
    }
}

fn notice(event: NotificationEvent, message: &str) -> Notice {
    Notice {
        event,
        repository: "deploy".parse().unwrap(),
        release: "shop".parse().ok(),
        audience: Audience::People,
        awaits_stage: false,
        origin: "127.0.0.1/platform/deploy".into(),
        commit: Some(COMMIT.into()),
        revision: Some(7),
        message: message.into(),
        by: None,
        time: "2026-01-09T10:00:00Z".parse().unwrap(),
    }
}

fn failed(message: &str) -> Notice {
    notice(NotificationEvent::Failed, message)
}
