//! Headless Chromium or Firefox.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use fantoccini::elements::Element;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use nix::sys::signal::{Signal, killpg};
use serde_json::{Value, json};
use tfleet_test_loopback::ReservedPort;

use crate::support::*;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --disable-dev-shm-usage \
    --no-proxy-server --hide-scrollbars";
const LOOPBACK_ONLY: &str = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost, EXCLUDE *.localhost";
const DESK: (u32, u32) = (1200, 900);
const PHONE: (u32, u32) = (390, 844);

pub(crate) struct Browser {
    client: Client,
    driver: Running,
    /// For Chromium, the address of its driver's own commands.
    session_url: Option<String>,
}

impl Browser {
    pub(crate) fn start(sandbox: &Sandbox) -> Self {
        // Left to choose, the driver takes a free IPv6 port, and exits if IPv4 has it in use.
        let reserved = ReservedPort::any();
        let port = &reserved.address().port().to_string();
        let mut driver = sandbox.program(tool("browser/path/chromedriver"), &[]);
        let mut driver = Running::start(driver.arg(format!("--port={port}")));
        driver.wait_to_see("successfully on port ");
        let profile = format!("--user-data-dir={}", sandbox.path("../chromium").display());
        let mut args: Vec<_> = FLAGS.split_whitespace().chain([LOOPBACK_ONLY, &profile]).collect();
        // Chromium does not start as root without `--no-sandbox`.
        args.extend((sandbox.path("").metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        let options = json!({"binary": tool("browser/path/chromium"), "args": args});
        let capabilities =
            json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let mut browser = Self::connect(driver, port, capabilities);
        let session = block_on(browser.client.session_id()).unwrap().unwrap();
        browser.session_url = Some(format!("http://127.0.0.1:{port}/session/{session}"));
        browser.emulate(DESK, "light");
        browser
    }

    pub(crate) fn start_firefox(sandbox: &Sandbox) -> Self {
        let root = format!("--profile-root={}", sandbox.path("..").display());
        let args = ["--port=0", "--websocket-port=0", &root];
        let mut driver =
            Running::start(&mut sandbox.program(tool("browser-tools/bin/geckodriver"), &args));
        let said = driver.wait_to_see("Listening on 127.0.0.1:");
        // Loopback bypasses the proxy, and the proxy leads nowhere.
        let proxy =
            json!({"proxyType": "manual", "httpProxy": "127.0.0.1:1", "sslProxy": "127.0.0.1:1"});
        let options = json!({"binary": tool("firefox/path/firefox"), "args": ["--headless"]});
        let port = said.trim_end().rsplit(':').next().unwrap();
        Self::connect(driver, port, json!({"moz:firefoxOptions": options, "proxy": proxy}))
    }

    fn connect(driver: Running, port: &str, mut capabilities: Value) -> Self {
        (capabilities["acceptInsecureCerts"], capabilities["unhandledPromptBehavior"]) =
            (true.into(), "ignore".into());
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(capabilities.as_object().unwrap().clone());
        let client = block_on(builder.connect(&format!("http://127.0.0.1:{port}"))).unwrap();
        Self { client, driver, session_url: None }
    }

    /// Sends a command that is specific to Chromium's driver.
    fn ask(&self, path: &str, body: &Value) -> Value {
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let request =
            http.post(format!("{}/{path}", self.session_url.as_ref().unwrap())).json(body);
        block_on(async { request.send().await?.error_for_status()?.json::<Value>().await }).unwrap()
            ["value"]
            .take()
    }

    fn emulate(&self, (width, height): (u32, u32), scheme: &str) {
        let screen =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        for (command, params) in
            [("Emulation.setDeviceMetricsOverride", screen), ("Emulation.setEmulatedMedia", media)]
        {
            self.ask("goog/cdp/execute", &json!({"cmd": command, "params": params}));
        }
    }

    pub(crate) fn switch_scripts_off(&self) {
        let command =
            json!({"cmd": "Emulation.setScriptExecutionDisabled", "params": {"value": true}});
        self.ask("goog/cdp/execute", &command);
    }

    pub(crate) fn open(&self, url: &str) {
        block_on(self.client.goto(url)).unwrap();
    }

    /// Opens a page of the session that the browser is in.
    pub(crate) fn go(&self, page: &str) {
        self.open(&format!(
            "{}/{page}",
            text(&self.evaluate("document.querySelector('a.brand').href"))
        ));
    }

    pub(crate) fn reload(&self) {
        block_on(self.client.refresh()).unwrap();
    }

    pub(crate) fn back(&self) {
        block_on(self.client.back()).unwrap();
    }

    /// Answers yes to a question, and returns the question.
    pub(crate) fn confirm(&self) -> String {
        let question = wait_for("a question", || block_on(self.client.get_alert_text()).ok());
        block_on(self.client.accept_alert()).unwrap();
        question
    }

    #[track_caller]
    pub(crate) fn click(&self, selector: &str) {
        self.with(Locator::Css(selector), async |it| it.click().await);
    }

    /// The text that a button has put on the clipboard.
    pub(crate) fn copy(&self, name: &str) -> Value {
        self.evaluate("navigator.clipboard.writeText = async (text) => { window.copied = text }");
        self.click(&format!("[aria-label='Copy {name}']"));
        self.evaluate("window.copied")
    }

    pub(crate) fn value_of(&self, name: &str) -> Value {
        self.evaluate(&format!("document.querySelector(\"[name='{name}']\").value"))
    }

    /// Waits until the field is marked as wrong, with this cause beside it.
    #[track_caller]
    pub(crate) fn wait_for_fault(&self, name: &str, cause: &str) {
        self.wait_to_see(&format!(":is(label, fieldset):has([name='{name}']) #fault"), cause);
    }

    pub(crate) fn has_button(&self, words: &str) -> bool {
        self.texts("button, summary").iter().any(|it| it == words)
    }

    pub(crate) fn url(&self) -> String {
        block_on(self.client.current_url()).unwrap().into()
    }

    #[track_caller]
    pub(crate) fn evaluate(&self, expression: &str) -> Value {
        block_on(self.client.execute(&format!("return {expression}"), Vec::new())).unwrap()
    }

    /// The visible text of each matching element. Empty while a page is being replaced.
    pub(crate) fn texts(&self, selector: &str) -> Vec<String> {
        let script = "return [...document.querySelectorAll(arguments[0])].map(it => it.innerText ?? it.textContent)";
        let found = block_on(self.client.execute(script, vec![selector.into()]));
        found.ok().and_then(|texts| serde_json::from_value(texts).unwrap()).unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn wait_to_see(&self, selector: &str, part: &str) {
        wait_until(&format!("{selector} shows {part}"), || {
            self.texts(selector).iter().any(|text| text.contains(part))
        });
    }

    /// A live page may replace an element after it is found and before it is used.
    #[track_caller]
    fn with(
        &self,
        locator: Locator<'_>,
        act: impl AsyncFn(Element) -> Result<(), fantoccini::error::CmdError>,
    ) {
        wait_until(&format!("{locator:?} is there"), || {
            block_on(async { act(self.client.find(locator).await?).await }).is_ok()
        });
    }

    /// Clicks the link or the button with these words.
    #[track_caller]
    pub(crate) fn press(&self, words: &str) {
        let path =
            format!("//*[self::a or self::button or self::summary][normalize-space()='{words}']");
        self.with(Locator::XPath(&path), async |it| it.click().await);
    }

    #[track_caller]
    pub(crate) fn fill(&self, name: &str, keys: &str) {
        self.with(Locator::Css(&format!("[name='{name}']")), async |it| {
            if it.tag_name().await? == "select" {
                return it.select_by_label(keys).await;
            }
            it.clear().await?;
            it.send_keys(keys).await
        });
    }

    pub(crate) fn type_keys(&self, keys: &str) {
        block_on(async { self.client.active_element().await?.send_keys(keys).await }).unwrap();
    }

    /// Checks what must be true of every page. With `TFLEET_SCREENSHOTS`, saves screenshots there.
    #[track_caller]
    pub(crate) fn look_over(&self, name: &str) {
        if self.session_url.is_none() {
            return self.check_accessibility(name);
        }
        let dir = std::env::var_os("TFLEET_SCREENSHOTS");
        let extra = [(PHONE, "light", "-phone-light"), (DESK, "dark", "-dark")]
            .into_iter()
            .filter(|_| dir.is_some());
        for (screen, scheme, suffix) in
            extra.chain([(PHONE, "dark", "-phone"), (DESK, "light", "")])
        {
            self.emulate(screen, scheme);
            if let Some(dir) = &dir {
                let picture = block_on(self.client.screenshot()).unwrap();
                std::fs::write(Path::new(dir).join(format!("{name}{suffix}.png")), picture)
                    .unwrap();
            }
            let hidden = "[document.documentElement, ...document.querySelectorAll('.table, .badge, .actions, .confirm[open] .card')]\
                .filter(it => it.scrollWidth > it.clientWidth + 1 && it.matches('html, .table') || it.getBoundingClientRect().left < 0)\
                .map(it => it.className)";
            assert_eq!(self.evaluate(hidden), json!([]), "{name}{suffix} hides something sideways");
            self.check_accessibility(&format!("{name}{suffix}"));
        }
        let unnamed = "[...document.querySelectorAll('input:not([type=hidden]), select, textarea')]\
            .filter(it => !it.labels.length && !it.ariaLabel).map(it => it.name)";
        assert_eq!(self.evaluate(unnamed), json!([]), "{name}");
        assert_eq!(self.evaluate("document.scripts.length"), 1, "{name}");
        // The browser's log holds script errors and content security policy violations.
        let log = self.ask("se/log", &json!({"type": "browser"}));
        let errors: Vec<_> =
            items(&log).iter().filter(|entry| entry["source"] != "network").collect();
        assert!(errors.is_empty(), "{name}: {errors:?}");
    }

    #[track_caller]
    fn check_accessibility(&self, name: &str) {
        let axe = std::fs::read_to_string(tool("browser-tools/node_modules/axe-core/axe.min.js"))
            .unwrap();
        let check = "return window.axe.run({ resultTypes: ['violations'] }).then(found => found.violations\
            .filter(it => ['serious', 'critical'].includes(it.impact))\
            .map(it => [it.id, it.nodes[0].html, it.nodes[0].failureSummary]))";
        let found = block_on(
            self.client.execute(&format!("if (!window.axe) {{ {axe}\n }}\n{check}"), Vec::new()),
        );
        assert_eq!(found.unwrap(), json!([]), "{name}");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the page showed:\n{}", self.texts("body").concat());
        }
        let _ = killpg(self.driver.pid(), Signal::SIGKILL);
    }
}
