//! A registry on loopback, with signed providers. It also stands in for the public registries.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};
use std::sync::Arc;

use axum::http::{Method, StatusCode, Uri};
use axum::response::IntoResponse;
use parking_lot::Mutex;
use serde_json::json;
use tfleet_types::Digest;
use walkdir::WalkDir;
use zip::write::SimpleFileOptions;

use super::{Sandbox, serve_locally, tool};

const PLATFORMS: [(&str, &str); 4] =
    [("linux", "amd64"), ("linux", "arm64"), ("darwin", "arm64"), ("windows", "amd64")];

pub(crate) struct Registry {
    files: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
    downloads: Arc<Mutex<usize>>,
    url: String,
    /// An engine CLI configuration that points to this registry.
    pub(crate) cli_config: String,
}

impl Registry {
    /// The real provider `null`, behind a script.
    pub(crate) const ROOT: &str = r#"terraform {
      required_providers { null = { source = "registry.example.test/acme/null" } }
    }
    resource "null_resource" "it" {}
    "#;

    pub(crate) fn start(sandbox: &Sandbox) -> Self {
        let files = Arc::<Mutex<BTreeMap<String, Vec<u8>>>>::default();
        let downloads = Arc::new(Mutex::new(0));
        let (served, count) = (files.clone(), downloads.clone());
        let url =
            serve_locally(axum::Router::new().fallback(async move |method: Method, uri: Uri| {
                *count.lock() += usize::from(method == Method::GET && uri.path().ends_with(".zip"));
                match served.lock().get(uri.path()).cloned() {
                    Some(file) => {
                        let headers = [
                            ("content-type", "application/json"),
                            ("x-terraform-get", "./module.zip"),
                        ];
                        (
                            if file.is_empty() { StatusCode::NO_CONTENT } else { StatusCode::OK },
                            headers,
                            file,
                        )
                            .into_response()
                    }
                    None => StatusCode::NOT_FOUND.into_response(),
                }
            }));
        let services = format!("\"providers.v1\" = \"{url}/p/\"\n\"modules.v1\" = \"{url}/m/\"");
        let host = |name| format!("host \"{name}\" {{\nservices = {{\n{services}\n}}\n}}\n");
        let cli_config =
            ["registry.example.test", "registry.terraform.io", "registry.opentofu.org"]
                .map(host)
                .concat();
        sandbox.write("../cli.tfrc", &cli_config);
        let registry = Self { files, downloads, url, cli_config };
        let real = WalkDir::new(tool("engines/plugins/registry.terraform.io/hashicorp/null"));
        let real = real.into_iter().map(Result::unwrap).find(|it| it.path().is_file()).unwrap();
        registry.publish_provider(
            sandbox,
            "null",
            format!("#!/bin/sh\nexec {:?}", real.path()).as_bytes(),
        );
        registry
    }

    /// The number of zips downloaded since the last call.
    pub(crate) fn downloads(&self) -> usize {
        std::mem::take(&mut self.downloads.lock())
    }

    fn put(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.files.lock().insert(path.to_owned(), content.into());
    }

    /// Publishes `registry.example.test/acme/NAME/null`, in version 1.0.0.
    pub(crate) fn publish_module(&self, name: &str, main: &str) {
        let versions = json!({"modules": [{"versions": [{"version": "1.0.0"}]}]});
        self.put(&format!("/m/acme/{name}/null/versions"), versions.to_string());
        self.put(&format!("/m/acme/{name}/null/1.0.0/download"), "");
        self.put(
            &format!("/m/acme/{name}/null/1.0.0/module.zip"),
            zip(&[("main.tf", main.as_bytes())]),
        );
    }

    /// Publishes `acme/KIND`, in version 1.0.0. Only this platform's zip has the program.
    pub(crate) fn publish_provider(&self, sandbox: &Sandbox, kind: &str, program: &[u8]) {
        let (url, file) = (&self.url, format!("terraform-provider-{kind}_v1.0.0"));
        let packages = PLATFORMS.map(|(os, arch)| {
            let program =
                if tfleet_types::platform() == format!("{os}_{arch}") { program } else { b"" };
            let files = [
                (file.as_str(), program),
                ("docs/os", os.as_bytes()),
                ("docs.txt", arch.as_bytes()),
            ];
            (os, arch, format!("terraform-provider-{kind}_1.0.0_{os}_{arch}.zip"), zip(&files))
        });
        let sums: String = packages
            .iter()
            .map(|(.., name, zip)| format!("{}  {name}\n", Digest::of(zip)))
            .collect();
        let key = self.sign(sandbox, &sums);
        for (os, arch, name, zip) in packages {
            let about = json!({
                "protocols": ["5.0"], "os": os, "arch": arch, "filename": name,
                "download_url": format!("{url}/{name}"), "shasum": Digest::of(&zip),
                "shasums_url": format!("{url}/sums"), "shasums_signature_url": format!("{url}/sums.sig"),
                "signing_keys": {"gpg_public_keys": [{"ascii_armor": key}]},
            });
            self.put(&format!("/p/acme/{kind}/1.0.0/download/{os}/{arch}"), about.to_string());
            self.put(&format!("/{name}"), zip);
        }
        let platforms = PLATFORMS.map(|(os, arch)| json!({"os": os, "arch": arch}));
        let versions = json!({"versions": [{"version": "1.0.0", "protocols": ["5.0"], "platforms": platforms}]});
        self.put(&format!("/p/acme/{kind}/versions"), versions.to_string());
    }

    /// Publishes `sums` with a signature, and returns the public key.
    fn sign(&self, sandbox: &Sandbox, sums: &str) -> String {
        let (signature, key) = sandbox.sign(sums);
        self.put("/sums", sums);
        self.put("/sums.sig", signature);
        key
    }
}

impl Sandbox {
    /// A detached signature by this sandbox's own key, and the public key.
    pub(crate) fn sign(&self, content: &str) -> (Vec<u8>, String) {
        self.write("../keys/content", content);
        ["gpg", "gpgconf"]
            .iter()
            .for_each(|it| self.install(it, &tool(&format!("gnupg/bin/{it}"))));
        let gpg = |line: &str| {
            let line = format!("--homedir . --batch --passphrase= --pinentry-mode=loopback {line}");
            self.by_hand("gpg", "../keys", &line.split(' ').collect::<Vec<_>>())
        };
        if !self.path("../keys/content.sig").exists() {
            gpg("--quick-generate-key maker@example.test rsa2048 sign never");
        }
        gpg("--yes --detach-sign content");
        let key = gpg("--armor --export");
        self.by_hand("gpgconf", "../keys", &["--homedir", ".", "--kill", "all"]);
        (std::fs::read(self.path("../keys/content.sig")).unwrap(), key)
    }
}

fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        archive.start_file(*name, SimpleFileOptions::default().unix_permissions(0o755)).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
