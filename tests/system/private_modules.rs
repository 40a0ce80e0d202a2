//! Fetching from private repositories and registries, with real ssh and HTTPS.

use std::path::PathBuf;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use tfleet_types::Digest;

use crate::support::*;

const GIT_TOKEN: &str = "read-only-t0ken$;";
const REGISTRY_TOKEN: &str = "registry-t0ken";
const IN_LFS: &str = "large";

/// Serves a forge, by git's plain HTTP protocol and with one file in LFS, and a registry with one
/// module.
async fn forge(State(dir): State<PathBuf>, uri: Uri, headers: HeaderMap) -> Response {
    let is = |wanted: String| headers.get("authorization").is_some_and(|given| *given == wanted);
    match uri.path() {
        "/.well-known/terraform.json" => {
            axum::Json(serde_json::json!({"modules.v1": "/m/"})).into_response()
        }
        path if path.starts_with("/m/") && !is(format!("Bearer {REGISTRY_TOKEN}")) => {
            StatusCode::UNAUTHORIZED.into_response()
        }
        "/m/acme/listed/null/versions" => {
            r#"{"modules":[{"versions":[{"version":"1.0.0"}]}]}"#.into_response()
        }
        "/m/acme/listed/null/1.0.0/download" => {
            let source = "git::https://web.example.test/acme/listed.git";
            (StatusCode::NO_CONTENT, [("x-terraform-get", source)]).into_response()
        }
        "/large" => IN_LFS.into_response(),
        _ if !is(format!("Basic {}", STANDARD.encode(format!("x-access-token:{GIT_TOKEN}")))) => {
            (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic")]).into_response()
        }
        "/acme/root.git/info/lfs/objects/batch" => axum::Json(serde_json::json!({"objects": [{
            "oid": Digest::of(IN_LFS), "size": IN_LFS.len(),
            "actions": {"download": {"href": "https://web.example.test/large"}},
        }]}))
        .into_response(),
        path => {
            std::fs::read(dir.join(&path[1..])).map_err(|_| StatusCode::NOT_FOUND).into_response()
        }
    }
}

/// Publishes `acme/NAME.git`, whose output is its name and those of its `modules`.
fn publish(sandbox: &Sandbox, name: &str, modules: &[&str], more: &str) {
    let (mut main, mut seen) = (more.to_owned(), name.to_owned());
    for (number, source) in modules.iter().enumerate() {
        main += &format!("module \"m{number}\" {{ source = \"{source}\" }}\n");
        seen += &format!(" ${{module.m{number}.seen}}");
    }
    sandbox.write(
        &format!("{name}/main.tf"),
        format!("{main}output \"seen\" {{ value = \"{seen}\" }}\n"),
    );
    sandbox.commit(name);
    let bare = format!("../forge/acme/{name}.git");
    sandbox.by_hand("git", "", &["clone", "--bare", name, &bare]);
    sandbox.by_hand("git", &bare, &["update-server-info"]);
}

/// Has `ssh` reach a real sshd for any host, where each of `repositories` has a key of its own.
fn serve_ssh(sandbox: &Sandbox, repositories: &[&str]) {
    let (dir, git) = (sandbox.path("../ssh"), on_path("git"));
    sandbox.write("../ssh/passwd", "git:*:1000:1000::/:/bin/sh\n");
    sandbox.install("ssh-keygen", &tool("runners/bin/ssh-keygen"));
    let new_key = |name: &str| {
        sandbox.by_hand("ssh-keygen", "../ssh", &["-q", "-t", "ed25519", "-N", "", "-f", name]);
        sandbox.read(&format!("../ssh/{name}.pub"))
    };
    sandbox.write("../ssh/known", format!("ssh.example.test {}", new_key("host")));
    let authorize = |name: &&str| {
        let (git, repository) = (git.display(), sandbox.path(&format!("../forge/acme/{name}.git")));
        let serve = format!("{git} upload-pack {}", repository.display());
        format!(
            "command=\"case $SSH_ORIGINAL_COMMAND in *acme/{name}.git*) {serve};; esac\" {}",
            new_key(name)
        )
    };
    sandbox.write("../ssh/authorized", repositories.iter().map(authorize).collect::<String>());

    let (dir, tools) = (dir.display(), tool("runners/bin"));
    let tools = tools.display();
    sandbox.write_script("../ssh/serve", &format!(
        "exec {tools}/bwrap --unshare-user --uid 1000 --gid 1000 --dev-bind / / --ro-bind {dir}/passwd /etc/passwd \
         {tools}/sshd -i -f /dev/null -h {dir}/host -o StrictModes=no -o AuthorizedKeysFile={dir}/authorized"
    ));
    sandbox.write_script(
        "../bin/ssh",
        &format!("exec {tools}/ssh -o ProxyCommand={dir}/serve \"$@\""),
    );
}

fn init_fetches_nested_private_modules_and_leaves_no_credential_behind(engine: Engine) {
    let mut sandbox = Sandbox::new(engine);
    sandbox.install("grep", &on_path("grep"));
    let snoop = "! env | grep -e t0k[e]n && ! grep -r -e t0k[e]n -e 'PRIVAT[E] KEY' ../../..";
    let modules = [
        "git@ssh.example.test:acme/net.git",
        "git::ssh://git@web.example.test/acme/by-token.git",
        "registry.example.test/acme/listed/null",
    ];
    sandbox.install("git-lfs", &tool("lfs/bin/git-lfs"));
    sandbox.write("root/.gitattributes", "*.bin filter=lfs");
    let (oid, size) = (Digest::of(IN_LFS), IN_LFS.len());
    let pointer =
        format!("version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {size}\n");
    sandbox.write("root/a.bin", pointer);
    let large = "output \"large\" { value = file(\"a.bin\") }\n";
    publish(&sandbox, "root", &modules, &(provisioned("snoop", snoop, "") + large));
    publish(&sandbox, "net", &["git::https://ssh.example.test/acme/net-2.git"], "");
    ["net-2", "by-token", "listed"].iter().for_each(|name| publish(&sandbox, name, &[], ""));
    serve_ssh(&sandbox, &["net", "net-2"]);
    let url =
        serve_locally(axum::Router::new().fallback(forge).with_state(sandbox.path("../forge")));
    let front = Front::start(&sandbox, &[("web", &url), ("registry", &url)]);
    sandbox.set("HTTPS_PROXY", &front.proxy_url);
    sandbox.set("SSL_CERT_FILE", &front.ca_file);
    sandbox.set("GIT_SSL_CAINFO", &front.ca_file);
    sandbox.by_hand("git", "", &["config", "--global", "credential.helper", "store"]);

    let from_git = "--git https://web.example.test/acme/root.git --workspace w";
    sandbox.run(&format!("plan {from_git}")).fails("could not fetch");
    sandbox.keep_secret("web.example.test/acme/ --kind git-token", GIT_TOKEN);
    sandbox.keep_secret("ssh.example.test --kind git-token", "a-shorter-name-loses");
    sandbox.keep_secret("registry.example.test --kind registry-token", REGISTRY_TOKEN);
    for name in ["net", "net-2"] {
        let key = sandbox.read(&format!("../ssh/{name}")).replace('\n', "\r\n");
        let flags =
            format!("ssh.example.test/acme/{name} --kind ssh-key --known-hosts ../ssh/known");
        sandbox.keep_secret(&flags, &key);
    }
    let seen = "root net net-2 by-token listed";
    let plan = sandbox.json(&format!("plan {from_git}"));
    assert_eq!(plan["outputs"]["seen"]["value"], seen);
    assert_eq!(plan["outputs"]["large"]["value"], IN_LFS);
    assert_eq!(
        sandbox.json(&format!("apply --plan {}", text(&plan["id"])))["outputs"]["seen"]["value"],
        seen
    );
    sandbox.json(&format!("apply {from_git} --auto-approve --replace terraform_data.snoop"));
    assert_eq!(sandbox.read("../user/.git-credentials"), "");

    // A host whose key does not match `--known-hosts` is refused.
    sandbox.write("../ssh/known", format!("ssh.example.test {}", sandbox.read("../ssh/net.pub")));
    let flags = "ssh.example.test/acme/net --kind ssh-key --known-hosts ../ssh/known";
    sandbox.keep_secret(flags, &sandbox.read("../ssh/net"));
    assert_has(
        &sandbox.run(&format!("plan {from_git}")).exits(1).all(),
        "Host key verification failed",
    );
}

on_both_engines!(init_fetches_nested_private_modules_and_leaves_no_credential_behind);
