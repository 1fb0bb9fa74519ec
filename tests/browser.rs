//! Headless Chromium, driven through its DevTools protocol, so that input is the browser's own.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Value,
    /// Messages that answer no call.
    events: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    /// Starts the `chromium` on PATH.
    pub fn new() -> Self {
        let profile = TempDir::new().unwrap();
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        // The protocol reads from descriptor 3 and writes to descriptor 4.
        let mut process = Command::new("sh")
            .args(["-c", r#"exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1"#, "sh"])
            .args(["--headless", "--disable-gpu", "--remote-debugging-pipe", "--no-first-run"])
            .args(["--disable-background-networking", "--disable-component-update"])
            .args(["--disable-back-forward-cache", "--disable-sync", "--disable-quic"])
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser =
            Self { process, replies, session: Value::Null, events: Vec::new(), _profile: profile };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let tab = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = browser.call("Target.attachToTarget", tab)["sessionId"].take();
        for domain in ["Page", "Runtime", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    /// Loads a page, and checks that it throws nothing and asks for no other file.
    pub fn open(&mut self, page: &Path) {
        let url = format!("file://{}", page.display());
        self.events.clear();
        self.call("Page.navigate", json!({ "url": url }));
        self.wait_for("Page.loadEventFired");
        for event in &self.events {
            assert_ne!(event["method"], "Runtime.exceptionThrown", "{event}");
            let asked = event["params"]["request"]["url"].as_str();
            assert!(
                asked.is_none_or(|asked| asked == url || asked.starts_with("data:")),
                "{event}"
            );
        }
    }

    /// Returns to the page before, as the Back button does.
    pub fn back(&mut self) {
        let history = self.call("Page.getNavigationHistory", json!({}));
        let earlier = &history["entries"][history["currentIndex"].as_u64().unwrap() as usize - 1];
        self.events.clear();
        self.call("Page.navigateToHistoryEntry", json!({ "entryId": earlier["id"] }));
        self.wait_for("Page.frameStoppedLoading");
    }

    fn wait_for(&mut self, method: &str) {
        while !self.events.iter().any(|event| event["method"] == method) {
            let event = self.receive();
            self.events.push(event);
        }
    }

    pub fn emulate(&mut self, width: u32, scheme: &str) {
        let screen =
            json!({ "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", screen);
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.call("Emulation.setEmulatedMedia", features);
    }

    /// The value of a script, in which `all(selector)` lists elements.
    pub fn value(&mut self, script: &str) -> Value {
        let script = format!("{{ const all = s => [...document.querySelectorAll(s)]; {script} }}");
        let mut reply =
            self.call("Runtime.evaluate", json!({ "expression": script, "returnByValue": true }));
        assert!(reply["exceptionDetails"].is_null(), "{reply}");
        reply["result"]["value"].take()
    }

    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        serde_json::from_value(self.value(&format!("all('{selector}').map(e => e.textContent)")))
            .unwrap()
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        let mut message = json!({ "id": 1, "method": method, "params": parameters });
        if !self.session.is_null() {
            message["sessionId"] = self.session.clone();
        }
        write!(self.process.stdin.as_ref().unwrap(), "{message}\0").expect(MISSING);
        loop {
            let mut reply = self.receive();
            if reply["id"] == 1 {
                assert!(reply["error"].is_null(), "{message}\n{reply}");
                return reply["result"].take();
            }
            self.events.push(reply);
        }
    }

    fn receive(&mut self) -> Value {
        let mut message = Vec::new();
        self.replies.read_until(0, &mut message).unwrap();
        message.pop().expect(MISSING);
        serde_json::from_slice(&message).unwrap()
    }
}

const MISSING: &str = "chromium is not on PATH, or has stopped";

impl Drop for Browser {
    /// Waiting closes the pipe, on which the browser ends.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}
