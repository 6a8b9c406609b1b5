//! A proxy in front of the API server that numbers requests, from 1, and spoils chosen ones.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use futures::StreamExt;
use http_body_util::{BodyExt, BodyStream, StreamBody};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;

use super::relay::relay;
use super::visits::Visit;
use super::{Invocation, Output, Signal, World, eventually, write_kubeconfig};
use crate::rig::http::{Request, Response, Scheme, Server, response};
use crate::rig::process::Pid;

type Callback = Arc<dyn Fn() + Send + Sync>;

#[derive(Clone)]
pub enum Fault {
    /// SIGKILL for the process of [`FaultProxy::run`]. The API server never sees the request.
    KillBefore,
    /// The API server handles the request, and the process is killed before it hears the answer.
    KillAfter,
    /// Calls back, then forwards.
    Before(Callback),
    /// Answers with a `Status` of this code, and does not forward. A 429 says `Retry-After: 1`.
    Status(u16),
    /// Drops the connection, and does not forward.
    Reset,
    /// Forwards, then drops the connection: the write happens, and the client cannot know.
    ResetAfter,
    /// Never answers, and does not forward.
    Hang,
}

impl Fault {
    /// The callback may block, and may use the rest of the harness.
    pub fn before(callback: impl Fn() + Send + Sync + 'static) -> Fault {
        Fault::Before(Arc::new(callback))
    }
}

#[derive(Clone, Debug)]
pub struct Passing {
    pub number: usize,
    pub method: String,
    pub path: String,
    pub query: String,
}

impl Passing {
    pub fn is_watch(&self) -> bool {
        self.query.split('&').any(|pair| pair == "watch=true" || pair == "watch=1")
    }

    pub fn is_dry_run(&self) -> bool {
        self.query.contains("dryRun=All")
    }

    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.is_dry_run()
    }
}

struct Rule {
    matches: Box<dyn Fn(&Passing) -> bool + Send>,
    fault: Fault,
    once: bool,
}

#[derive(Default)]
struct Script {
    seen: Vec<Passing>,
    rules: Vec<Rule>,
    faults: usize,
    victim: Option<Pid>,
}

struct Shared {
    origin: String,
    script: Mutex<Script>,
    forwarding: TaskTracker,
    cut: Arc<Notify>,
}

pub struct FaultProxy {
    /// For the world's user, so the audit log still counts what is let through.
    pub kubeconfig: PathBuf,
    /// Has `stop` and `resume`.
    pub server: Server,
    shared: Arc<Shared>,
}

impl FaultProxy {
    pub fn start(world: &World) -> FaultProxy {
        let shared = Arc::new(Shared {
            origin: world.plane.url.clone(),
            script: Mutex::default(),
            forwarding: TaskTracker::new(),
            cut: Arc::default(),
        });
        let handler = shared.clone();
        let server = Server::start(Scheme::Https, move |request| handler.clone().handle(request));
        let kubeconfig = write_kubeconfig(&world.path(""), &server.url(), &world.user);
        FaultProxy { kubeconfig, server, shared }
    }

    pub fn at(&self, number: usize, fault: Fault) {
        self.once(move |request| request.number == number, fault);
    }

    /// Spoils the next request that matches.
    pub fn once(&self, matches: impl Fn(&Passing) -> bool + Send + 'static, fault: Fault) {
        self.shared.script.lock().rules.push(Rule { matches: Box::new(matches), fault, once: true });
    }

    /// Spoils every request that matches, until [`FaultProxy::clear`].
    pub fn always(&self, matches: impl Fn(&Passing) -> bool + Send + 'static, fault: Fault) {
        self.shared.script.lock().rules.push(Rule { matches: Box::new(matches), fault, once: false });
    }

    /// Forgets the rules and the requests, so numbering starts again.
    pub fn clear(&self) {
        *self.shared.script.lock() = Script::default();
    }

    /// Ends every open watch.
    pub fn cut_watches(&self) {
        self.shared.cut.notify_waiters();
    }

    pub fn requests(&self) -> Vec<Passing> {
        self.shared.script.lock().seen.clone()
    }

    /// How many requests a rule has met.
    pub fn faults(&self) -> usize {
        self.shared.script.lock().faults
    }

    /// Runs moorline through the proxy. On return, the API server has finished all that was forwarded.
    #[track_caller]
    pub fn run(&self, invocation: Invocation) -> Output {
        let mut running = {
            let mut script = self.shared.script.lock();
            let running = invocation.kubeconfig(&self.kubeconfig).spawn();
            script.victim = Some(running.process.pid());
            running
        };
        let output = running.finish();
        self.shared.script.lock().victim = None;
        eventually("forwarded requests to finish", || self.shared.forwarding.is_empty());
        output
    }
}

impl Shared {
    async fn handle(self: Arc<Self>, request: Request) -> io::Result<Response> {
        let visit = Visit::read(request).await?;
        let (passing, fault) = self.script.lock().admit(&visit);
        let reset = Err(io::ErrorKind::ConnectionReset.into());
        match &fault {
            Some(Fault::KillBefore) => return self.kill().and(reset),
            Some(Fault::Status(code)) => return Ok(status(*code)),
            Some(Fault::Reset) => return reset,
            Some(Fault::Hang) => return std::future::pending().await,
            Some(Fault::Before(callback)) => call(callback).await?,
            _ => {}
        }
        let cut = self.cut.clone().notified_owned();
        // A task of its own, so that a request once forwarded is finished even if its client dies.
        let origin = self.origin.clone();
        let answer = self.forwarding.spawn(async move { relay(&origin, visit).await }).await??;
        match &fault {
            Some(Fault::KillAfter) => return self.kill().and(reset),
            Some(Fault::ResetAfter) => return reset,
            _ => {}
        }
        if passing.is_watch() {
            return Ok(
                answer.map(|body| StreamBody::new(BodyStream::new(body).take_until(cut)).boxed_unsync())
            );
        }
        Ok(answer)
    }

    fn kill(&self) -> io::Result<()> {
        let victim = self.script.lock().victim.take().ok_or(io::ErrorKind::NotFound)?;
        Ok(rustix::process::kill_process(victim, Signal::KILL)?)
    }
}

impl Script {
    fn admit(&mut self, visit: &Visit) -> (Passing, Option<Fault>) {
        let Visit { method, path, query, .. } = visit.clone();
        let passing = Passing { number: self.seen.len() + 1, method, path, query };
        self.seen.push(passing.clone());
        let fault = self.rules.iter().position(|rule| (rule.matches)(&passing)).map(|at| {
            self.faults += 1;
            if self.rules[at].once { self.rules.remove(at).fault } else { self.rules[at].fault.clone() }
        });
        (passing, fault)
    }
}

async fn call(callback: &Callback) -> io::Result<()> {
    let callback = callback.clone();
    Ok(tokio::task::spawn_blocking(move || callback()).await?)
}

fn status(code: u16) -> Response {
    let reason = match code {
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "InternalError",
    };
    let body = json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": "injected fault",
    });
    let mut answer = response(code, body.to_string());
    answer.headers_mut().insert("content-type", "application/json".parse().unwrap());
    if code == 429 {
        answer.headers_mut().insert("retry-after", 1.into());
    }
    answer
}
