//! Headless Chromium, driven over the DevTools protocol through a pair of pipes.

use std::cell::{Cell, RefCell};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;

use super::*;
use crate::rig::wait::PATIENCE;

const FLAGS: [&str; 10] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/// One tab of a browser of its own.
pub struct Browser {
    commands: File,
    messages: Receiver<Value>,
    events: RefCell<Vec<Value>>,
    last_id: Cell<u64>,
    session: Option<Value>,
    process: Process,
    _folder: TempDir,
}

impl Browser {
    pub fn start() -> Browser {
        let folder = scratch("browser");
        let (input, output) = (folder.path().join("in"), folder.path().join("out"));
        run(Command::new("mkfifo").args([&input, &output]));
        let commands = File::options().read(true).write(true).open(&input).unwrap();
        let mut command = tools::isolated(Path::new("/bin/sh"));
        command.args(["-c", r#"exec "$@" 3<in 4>out"#, "sh"]).current_dir(&folder);
        command.env("HOME", folder.path()).env("TMPDIR", folder.path());
        add_chromium(&mut command);
        command.args(FLAGS).arg("--user-data-dir=profile");
        // Chromium will not start as root with its sandbox.
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let process = Process::spawn(&mut command);
        let (sender, messages) = channel();
        std::thread::spawn(move || {
            let mut texts = BufReader::new(File::open(output).unwrap()).split(0).map_while(Result::ok);
            texts.try_for_each(|text| sender.send(serde_json::from_slice(&text).ok()?).ok())
        });
        let (events, last_id) = Default::default();
        let mut browser =
            Browser { commands, messages, events, last_id, session: None, process, _folder: folder };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached =
            browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.session = Some(attached["sessionId"].take());
        for domain in ["Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.resize(1280, 800);
        browser
    }

    #[track_caller]
    pub fn call(&self, method: &str, params: Value) -> Value {
        let mut answer = self.send(method, params);
        assert!(answer["error"].is_null(), "{method}: {}", answer["error"]);
        answer["result"].take()
    }

    #[track_caller]
    fn send(&self, method: &str, params: Value) -> Value {
        self.last_id.set(self.last_id.get() + 1);
        let mut command = json!({"id": self.last_id.get(), "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        (&self.commands).write_all(format!("{command}\0").as_bytes()).unwrap();
        loop {
            let Ok(message) = self.messages.recv_timeout(PATIENCE) else {
                panic!("Chromium did not answer {method}:\n{}", self.process.stderr());
            };
            if message["id"] == self.last_id.get() {
                return message;
            }
            self.events.borrow_mut().push(message);
        }
    }

    pub fn open(&self, url: &str) {
        self.call("Page.navigate", json!({"url": url}));
    }

    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        // A page that is being left answers with an error, and the next page is asked.
        let has_navigated = |answer: &Value| {
            let message = answer["error"]["message"].as_str().unwrap_or_default();
            message.contains("navigated") || message.contains("context")
        };
        let ask = || Some(self.send("Runtime.evaluate", params.clone())).filter(|it| !has_navigated(it));
        let mut answer = crate::rig::wait::poll(PATIENCE, ask).expect("a page that stays");
        assert!(answer["error"].is_null(), "{expression}: {}", answer["error"]);
        let mut answer = answer["result"].take();
        assert!(answer["exceptionDetails"].is_null(), "{expression}: {}", answer["exceptionDetails"]);
        answer["result"]["value"].take()
    }

    /// The text of each visible element that a selector finds.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let found = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts =
            self.eval(&format!("{found}.filter(it => it.checkVisibility()).map(it => it.textContent)"));
        serde_json::from_value(texts).unwrap()
    }

    /// Waits until one such element holds all of `texts`.
    #[track_caller]
    pub fn sees(&self, selector: &str, texts: &[&str]) {
        let holds_all = |found: &String| texts.iter().all(|text| found.contains(text));
        let seen = crate::rig::wait::poll(PATIENCE, || self.texts(selector).into_iter().find(holds_all));
        assert!(
            seen.is_some(),
            "no {selector} with {texts:?} in {:?}\n{:?}",
            self.texts("main"),
            self.complaints()
        );
    }

    /// A named key, such as `Enter`, or one character.
    pub fn press(&self, key: &str) {
        let text = match key {
            "Enter" => "\r",
            character if character.len() == 1 => character,
            _ => "",
        };
        self.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": key, "text": text}));
        self.call("Input.dispatchKeyEvent", json!({"type": "keyUp", "key": key}));
    }

    /// Waits for an enabled button or link within `scope` whose text starts with `label`, and clicks it.
    #[track_caller]
    pub fn click(&self, scope: &str, label: &str) {
        let (selector, text) = (json!(format!("{scope} :is(button, a)")), json!(label));
        let fits =
            format!("it => it.checkVisibility() && !it.disabled && it.textContent.trim().startsWith({text})");
        let click = format!(
            "[...document.querySelectorAll({selector})].filter({fits}).slice(0, 1).map(it => it.click()).length"
        );
        let clicked = crate::rig::wait::poll(PATIENCE, || (self.eval(&click) == 1).then_some(()));
        assert!(clicked.is_some(), "no {label:?} in {scope} in {:?}", self.texts("body"));
    }

    /// Replaces what a field holds, as typing would.
    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        self.sees(selector, &[]);
        self.eval(&format!(
            "{{ const it = document.querySelector({}); it.focus(); it.select() }}",
            json!(selector)
        ));
        self.call("Input.insertText", json!({"text": text}));
    }

    pub fn resize(&self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    /// `light` or `dark`.
    pub fn prefer(&self, scheme: &str) {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.call("Emulation.setEmulatedMedia", json!({"features": features}));
    }

    /// Saves the whole page into the folder `MOORLINE_SCREENSHOTS`, if that is set.
    pub fn screenshot(&self, name: &str) {
        let Some(folder) = std::env::var_os("MOORLINE_SCREENSHOTS") else { return };
        let size = self.eval("({width: innerWidth, height: Math.min(2000, document.body.scrollHeight)})");
        let clip = json!({"x": 0, "y": 0, "width": size["width"], "height": size["height"], "scale": 1});
        let shot = self.call("Page.captureScreenshot", json!({"captureBeyondViewport": true, "clip": clip}));
        let png = BASE64_STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
        write_file(Path::new(&folder).join(format!("{name}.png")), png);
    }

    /// Exceptions, failed loads, and what the content security policy stopped.
    pub fn complaints(&self) -> Vec<Value> {
        let mut complaints = self.events("Runtime.exceptionThrown");
        complaints
            .extend(self.events("Log.entryAdded").into_iter().filter(|it| it["entry"]["level"] == "error"));
        complaints
    }

    pub fn requested_urls(&self) -> Vec<String> {
        let url = |event: Value| event["request"]["url"].as_str().unwrap().to_owned();
        self.events("Network.requestWillBeSent").into_iter().map(url).collect()
    }

    fn events(&self, method: &str) -> Vec<Value> {
        self.eval("0");
        let events = self.events.borrow();
        events.iter().filter(|event| event["method"] == method).map(|event| event["params"].clone()).collect()
    }
}

/// The browser on `PATH`, or else Debian's, unpacked into the tool cache since conda-forge has none.
fn add_chromium(command: &mut Command) {
    if let Some(path) = ["chromium", "chromium-browser", "google-chrome"].into_iter().find_map(tools::on_path)
    {
        command.arg(path);
        return;
    }
    let prefix = tools::install_once("chromium", unpack_chromium);
    let libraries = ["lib/ARCH", "usr/lib/ARCH", "usr/lib/ARCH/pulseaudio"]
        .map(|folder| prefix.join(folder.replace("ARCH", &format!("{}-linux-gnu", std::env::consts::ARCH))));
    command.arg(prefix.join("usr/lib/chromium/chromium"));
    command.env("LD_LIBRARY_PATH", std::env::join_paths(libraries).unwrap());
    command.env("FONTCONFIG_FILE", prefix.join("fonts.conf"));
}

/// With each library that an installation would add.
fn unpack_chromium(prefix: &Path) {
    let simulate = ["--simulate", "--no-install-recommends", "install", "chromium", "fonts-dejavu-core"];
    let plan = Command::new("apt-get").args(simulate).output().map(|it| it.stdout).unwrap_or_default();
    let plan = String::from_utf8_lossy(&plan);
    let packages: Vec<_> =
        plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next()).collect();
    assert!(
        packages.contains(&"chromium"),
        "the dashboard's tests need a browser. Put `chromium` or `google-chrome` on PATH; on Debian, \
         `apt-get update && apt-get install chromium`."
    );
    eprintln!("Unpacking Chromium into {}", prefix.display());
    let downloads = scratch("deb");
    run(Command::new("apt-get").arg("download").args(packages).current_dir(&downloads));
    for package in fs::read_dir(&downloads).unwrap() {
        run(Command::new("dpkg").arg("--extract").arg(package.unwrap().path()).arg(prefix));
    }
    let fonts =
        r#"<fontconfig><dir>/usr/share/fonts</dir><dir prefix="relative">usr/share/fonts</dir></fontconfig>"#;
    write_file(prefix.join("fonts.conf"), fonts);
}
