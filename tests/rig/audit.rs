//! What each user asked of the API server, from its audit log.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde_json::Value;

use super::wait::eventually_some;

#[derive(Clone)]
pub struct Call {
    pub impersonated: Option<String>,
    /// As RBAC names it. A server-side apply is a `patch`, also when it creates.
    pub verb: String,
    /// The plural, such as `configmaps`. Empty for discovery.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub dry_run: bool,
    /// `None` until the server has answered.
    pub code: Option<u64>,
}

impl Call {
    /// A request to change something, whether or not it succeeded. Dry runs and access reviews are not.
    pub fn is_write(&self) -> bool {
        let changes = ["create", "update", "patch", "delete", "deletecollection"].contains(&&*self.verb);
        changes && !self.dry_run && !self.resource.ends_with("reviews")
    }

    fn from_event(event: &Value) -> Call {
        let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        Call {
            impersonated: Some(text("/impersonatedUser/username")).filter(|name| !name.is_empty()),
            verb: text("/verb"),
            resource: text("/objectRef/resource"),
            namespace: text("/objectRef/namespace"),
            name: text("/objectRef/name"),
            uri: text("/requestURI"),
            dry_run: text("/requestURI").contains("dryRun=All"),
            code: event["responseStatus"]["code"].as_u64(),
        }
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {} -> {:?}", self.verb, self.uri, self.code)
    }
}

/// Requests in the order they arrived, with filters that chain.
#[derive(Clone)]
pub struct Calls(pub Vec<Call>);

impl Calls {
    pub fn matching(&self, keep: impl Fn(&Call) -> bool) -> Calls {
        Calls(self.iter().filter(|call| keep(call)).cloned().collect())
    }

    pub fn writes(&self) -> Calls {
        self.matching(Call::is_write)
    }

    pub fn dry_runs(&self) -> Calls {
        self.matching(|call| call.dry_run)
    }

    pub fn verb(&self, verb: &str) -> Calls {
        self.matching(|call| call.verb == verb)
    }

    pub fn resource(&self, plural: &str) -> Calls {
        self.matching(|call| call.resource == plural)
    }

    pub fn named(&self, name: &str) -> Calls {
        self.matching(|call| call.name == name)
    }

    pub fn in_namespace(&self, namespace: &str) -> Calls {
        self.matching(|call| call.namespace == namespace)
    }

    pub fn impersonating(&self, user: &str) -> Calls {
        self.matching(|call| call.impersonated.as_deref() == Some(user))
    }

    /// Without Lease renewals and watches, which an idle daemon makes too.
    pub fn without_upkeep(&self) -> Calls {
        self.matching(|call| call.resource != "leases" && call.verb != "watch")
    }

    #[track_caller]
    pub fn assert_none(&self) {
        self.assert_at_most(0);
    }

    #[track_caller]
    pub fn assert_at_most(&self, limit: usize) {
        assert!(self.len() <= limit, "{} requests, where {limit} may be:\n{self:?}", self.len());
    }
}

impl std::ops::Deref for Calls {
    type Target = [Call];

    fn deref(&self) -> &[Call] {
        &self.0
    }
}

impl fmt::Debug for Calls {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.iter().take(100).try_for_each(|call| writeln!(f, "  {call:?}"))
    }
}

/// A place in the audit log.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark(u64);

pub struct Audit {
    file: PathBuf,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    bytes: u64,
    users: HashMap<String, UserLog>,
}

/// Most users' requests are never asked for, so their lines are parsed only on demand.
#[derive(Default)]
struct UserLog {
    /// The offset and length of each line.
    unparsed: Vec<(u64, usize)>,
    /// Each with the offset of its first line.
    calls: Vec<(u64, Call)>,
    /// By audit ID, the place in `calls` of each request whose end is not logged yet.
    open: HashMap<String, usize>,
}

impl Audit {
    pub(super) fn new(file: PathBuf) -> Audit {
        Audit { file, seen: Mutex::default() }
    }

    pub fn mark(&self) -> Mark {
        Mark(self.catch_up().bytes)
    }

    /// Every request that `user` began between `since` and now.
    ///
    /// A request is logged before it is handled, so none is missed. Its outcome is logged after the answer is
    /// sent, so that is waited for.
    pub fn calls(&self, user: &str, since: Mark) -> Calls {
        let span = since.0..self.mark().0;
        eventually_some("the audit log to have every outcome", || {
            let mut seen = self.catch_up();
            let log = seen.users.entry(user.to_owned()).or_default();
            log.parse(&self.file);
            let mut open = log.open.values().map(|at| &log.calls[*at]);
            let is_complete = !open.any(|(offset, call)| span.contains(offset) && call.verb != "watch");
            let calls = log.calls.iter().filter(|(offset, _)| span.contains(offset));
            is_complete.then(|| Calls(calls.map(|(_, call)| call.clone()).collect()))
        })
    }

    /// A killed server logs no outcomes.
    pub(super) fn abandon_open_requests(&self) {
        for log in self.catch_up().users.values_mut() {
            log.parse(&self.file);
            log.open.clear();
        }
    }

    fn catch_up(&self) -> parking_lot::MutexGuard<'_, Seen> {
        let mut seen = self.seen.lock();
        let mut reader = BufReader::with_capacity(1 << 16, File::open(&self.file).unwrap());
        reader.seek(SeekFrom::Start(seen.bytes)).unwrap();
        let mut line = Vec::new();
        while reader.read_until(b'\n', &mut line).unwrap() > 0 && line.ends_with(b"\n") {
            let (offset, user) = (seen.bytes, user_in(&line).to_owned());
            seen.users.entry(user).or_default().unparsed.push((offset, line.len()));
            seen.bytes += line.len() as u64;
            line.clear();
        }
        seen
    }
}

/// Empty for a request that was not authenticated.
fn user_in(line: &[u8]) -> &str {
    let (_, user) = str::from_utf8(line).unwrap().split_once(r#""user":{"#).expect("an audit event");
    user.strip_prefix(r#""username":""#).and_then(|name| name.split('"').next()).unwrap_or_default()
}

impl UserLog {
    fn parse(&mut self, file: &Path) {
        let file = File::open(file).unwrap();
        for (offset, length) in std::mem::take(&mut self.unparsed) {
            let mut line = vec![0; length];
            file.read_exact_at(&mut line, offset).unwrap();
            let event: Value = serde_json::from_slice(&line).unwrap();
            let id = event["auditID"].as_str().unwrap();
            if event["stage"] == "RequestReceived" {
                self.open.insert(id.to_owned(), self.calls.len());
                self.calls.push((offset, Call::from_event(&event)));
            } else if let Some(at) = self.open.remove(id) {
                self.calls[at].1 = Call::from_event(&event);
            }
        }
    }
}
