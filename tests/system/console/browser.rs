//! Headless Chromium.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use fantoccini::elements::Element;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use nix::sys::signal::{Signal, killpg};
use serde_json::{Value, json};

use crate::support::*;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --disable-dev-shm-usage \
    --no-proxy-server --hide-scrollbars";
const LOOPBACK_ONLY: &str = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
const DESK: (u32, u32) = (1200, 900);
const PHONE: (u32, u32) = (390, 844);

pub(crate) struct Browser {
    client: Client,
    driver: Running,
    session_url: String,
}

impl Browser {
    pub(crate) fn start(sandbox: &Sandbox) -> Self {
        let mut driver =
            Running::start(&mut sandbox.program(tool("browser/path/chromedriver"), &["--port=0"]));
        let said = driver.wait_to_see("successfully on port ");
        let port = said.rsplit("on port ").next().unwrap().split('.').next().unwrap();
        let profile = format!("--user-data-dir={}", sandbox.path("../chromium").display());
        let mut args: Vec<_> = FLAGS.split_whitespace().chain([LOOPBACK_ONLY, &profile]).collect();
        // Chromium does not start as root without `--no-sandbox`.
        args.extend((sandbox.path("").metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        let options = json!({"binary": tool("browser/path/chromium"), "args": args});
        let capabilities =
            json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let url = format!("http://127.0.0.1:{port}");
        let mut builder = ClientBuilder::new(HttpConnector::new());
        let client =
            block_on(builder.capabilities(capabilities.as_object().unwrap().clone()).connect(&url))
                .unwrap();
        let session_url =
            format!("{url}/session/{}", block_on(client.session_id()).unwrap().unwrap());
        let browser = Self { client, driver, session_url };
        browser.emulate(DESK, "light");
        browser
    }

    /// Sends a command that is specific to Chromium's driver.
    fn ask(&self, path: &str, body: &Value) -> Value {
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let request = http.post(format!("{}/{path}", self.session_url)).json(body);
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
        found.map(|texts| serde_json::from_value(texts).unwrap()).unwrap_or_default()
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
        for (screen, scheme, suffix) in [(PHONE, "dark", "-phone"), (DESK, "light", "")] {
            self.emulate(screen, scheme);
            let fits = self.evaluate("document.documentElement.scrollWidth <= innerWidth");
            if let Some(dir) = std::env::var_os("TFLEET_SCREENSHOTS") {
                let picture = block_on(self.client.screenshot()).unwrap();
                std::fs::write(Path::new(&dir).join(format!("{name}{suffix}.png")), picture)
                    .unwrap();
            }
            assert_eq!(fits, true, "{name}{suffix} scrolls sideways");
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
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the page showed:\n{}", self.texts("body").concat());
        }
        let _ = killpg(self.driver.pid(), Signal::SIGKILL);
    }
}
