//! Headless Chromium, driven over WebDriver.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::process::cache_with;
use crate::{Process, free_ports, http, scratch, wait_for};

const FLAGS: [&str; 8] = [
    "--hide-scrollbars",
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];

pub struct Browser {
    session: String,
    _lifeline: Process,
    _driver: Process,
}

impl Browser {
    /// The name `elsewhere.test` leads to loopback in it, and no other name leads anywhere.
    pub fn start() -> Self {
        cache_with(Some("browser"));
        let (port, folder) = (free_ports(1), scratch("browser-"));
        let mut command = Command::new("chromedriver");
        let log = File::create(folder.join("log")).unwrap();
        let driver = Process::start(command.arg(format!("--port={port}")).stdout(log));
        let mut flags = FLAGS.map(String::from).to_vec();
        flags.push(format!("--user-data-dir={}", folder.join("data").display()));
        let names = "MAP elsewhere.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
        flags.push(format!("--host-resolver-rules={names}"));
        // Chromium has no sandbox for root, and will not start without being told so.
        let is_root = folder.metadata().unwrap().uid() == 0;
        flags.extend(is_root.then(|| "--no-sandbox".to_owned()));
        let wanted = json!({"goog:chromeOptions": {"args": flags},
            "goog:loggingPrefs": {"browser": "ALL"}});
        let url = format!("http://127.0.0.1:{port}/session");
        let request = json!({"capabilities": {"alwaysMatch": wanted}});
        let started = wait_for("chromedriver", || post(&url, &request));
        let browser = Self {
            session: format!("{url}/{}", started["sessionId"].as_str().unwrap()),
            _lifeline: driver.lifeline(),
            _driver: driver,
        };
        browser.resize(1_280, 800);
        browser
    }

    pub fn open(&self, url: &str) {
        self.send("url", &json!({"url": url}));
    }

    /// The value of a JavaScript expression, or of the promise that it gives.
    pub fn eval(&self, expression: &str) -> Value {
        let script = format!("return ({expression})");
        self.send("execute/sync", &json!({"script": script, "args": []}))
    }

    /// Waits until the page shows these words, and gives all that it shows.
    #[track_caller]
    pub fn await_text(&self, words: &str) -> String {
        self.await_in("body", words)
    }

    /// Waits until the element shows these words, and gives all that it shows.
    #[track_caller]
    pub fn await_in(&self, selector: &str, words: &str) -> String {
        wait_for(&format!("{selector} to show {words:?}"), || {
            Some(self.text_of(selector)).filter(|text| text.contains(words))
        })
    }

    pub fn text_of(&self, selector: &str) -> String {
        let text = self.eval(&format!("document.querySelector('{selector}')?.innerText"));
        text.as_str().unwrap_or_default().to_owned()
    }

    /// Presses the browser's own `back`, `forward` or `refresh`.
    pub fn press(&self, button: &str) {
        self.send(button, &json!({}));
    }

    /// Drags the mouse over an element's one line of text.
    pub fn drag_over(&self, selector: &str) {
        let element = format!("document.querySelector('{selector}')");
        let place = self.eval(&format!(
            "({element}.scrollIntoView(), {element}.getBoundingClientRect())"
        ));
        let at = |side: &str| place[side].as_f64().unwrap();
        let to =
            |x: f64| json!({"type": "pointerMove", "x": x as i64, "y": (at("top") + 5.0) as i64});
        let button = |kind: &str| json!({"type": kind, "button": 0});
        let steps = [
            to(at("left") + 1.0),
            button("pointerDown"),
            to(at("left") + 20.0),
            to(at("right") - 1.0),
            button("pointerUp"),
        ];
        self.send(
            "actions",
            &json!({"actions": [{"type": "pointer", "id": "mouse", "actions": steps}]}),
        );
    }

    pub fn click(&self, selector: &str) {
        self.send(&format!("{}/click", self.find(selector)), &json!({}));
    }

    /// In place of what the field has.
    pub fn fill(&self, selector: &str, text: &str) {
        let field = self.find(selector);
        self.send(&format!("{field}/clear"), &json!({}));
        self.send(&format!("{field}/value"), &json!({"text": text}));
    }

    pub fn resize(&self, width: u64, height: u64) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", size);
    }

    /// `light` or `dark`.
    pub fn prefer(&self, scheme: &str) {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.devtools("Emulation.setEmulatedMedia", json!({"features": features}));
    }

    /// Of the whole page.
    pub fn screenshot(&self, file: &Path) {
        let mut clip = self.devtools("Page.getLayoutMetrics", json!({}))["cssContentSize"].take();
        clip["scale"] = 1.into();
        let options = json!({"captureBeyondViewport": true, "clip": clip});
        let picture = self.devtools("Page.captureScreenshot", options);
        let picture = BASE64_STANDARD.decode(picture["data"].as_str().unwrap());
        fs::write(file, picture.unwrap()).unwrap();
    }

    /// What the console has had since the last call, such as errors and blocked loads.
    pub fn console(&self) -> Value {
        self.send("se/log", &json!({"type": "browser"}))
    }

    fn find(&self, selector: &str) -> String {
        let found = self.send(
            "element",
            &json!({"using": "css selector", "value": selector}),
        );
        let id = found.as_object().unwrap().values().next().unwrap();
        format!("element/{}", id.as_str().unwrap())
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.send(
            "goog/cdp/execute",
            &json!({"cmd": command, "params": parameters}),
        )
    }

    fn send(&self, route: &str, body: &Value) -> Value {
        post(&format!("{}/{route}", self.session), body).expect("chromedriver has ended")
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        http("DELETE", &self.session, &[], "");
    }
}

fn post(url: &str, body: &Value) -> Option<Value> {
    let (status, answer) = http("POST", url, &[], &body.to_string())?;
    assert_eq!(status, 200, "{url}: {answer}");
    Some(answer.parse::<Value>().unwrap()["value"].take())
}
