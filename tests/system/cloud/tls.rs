//! A server with a certificate, which engines find with no configuration.

use reqwest::{Method, Url};

use crate::console::plain::Plain;
use crate::support::*;

on_all_engines_in_ci!(engine_logs_in_and_applies_over_https);

const TLS: &str = "[tls]\ncert = 'server.pem'\nkey = 'server.key'";

fn serve(sandbox: &mut Sandbox, config: &str, flags: &[&str]) -> Server {
    sandbox.make_certificate("server", "DNS:localhost,IP:127.0.0.1");
    sandbox.set("SSL_CERT_FILE", sandbox.path("../ca.pem"));
    sandbox.serve_with(config, flags)
}

fn engine_logs_in_and_applies_over_https(engine: Engine) {
    let mut sandbox = Sandbox::new(engine);
    let server =
        serve(&mut sandbox, "", &["--tls-cert", "../server.pem", "--tls-key", "../server.key"]);
    let host = server.url.replace("https://127.0.0.1", "localhost");
    let token = text(&sandbox.json("token create ann --role applier")["token"]).to_owned();

    std::fs::create_dir(sandbox.path("../user/.terraform.d")).unwrap();
    let mut login = sandbox.engine(engine, "", &format!("login {host}"));
    let mut login = Running::start(login.stdin(sandbox.typing("yes")));
    let printed = login.wait_to_see("login was successful");
    let link: Url = printed
        .split_whitespace()
        .find(|it| it.contains("/ui/authorize"))
        .unwrap()
        .parse()
        .unwrap();
    let mut browser = Plain::at(&server.url.replace("https", "http"));
    browser.send(Method::POST, "/ui/sign-in", &format!("token={token}"), &[]).is(303, "/ui");
    let page = format!("/ui/authorize?{}", link.query().unwrap());
    browser
        .get(&page.replace("localhost", "evil.example.test"))
        .is(400, "must lead to this machine");
    let form = browser.get(&page).is(200, "ann").form("Allow");
    let back = browser.submit(&form, "").is(303, "http://localhost:");
    // The engine may close its listener before it has answered.
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    drop(block_on(http.get(back.header("location")).send()));
    login.finish().exits(0);

    for (block, name) in [(Block::Cloud, "a"), (Block::Remote, "b")] {
        sandbox.write(
            &format!("{name}/main.tf"),
            block.text(&host, &format!("name = \"{name}\"")) + ECHO,
        );
        for line in ["init", "apply -auto-approve", "state rm terraform_data.echo"] {
            Running::start(&mut sandbox.engine(engine, name, line)).finish().exits(0);
        }
    }
    assert!(column(&sandbox.json("job list"), "actor").iter().all(|actor| *actor == "ann"));
}

#[test]
fn unknown_ca_gets_one_line_and_sighup_reads_the_certificate_again() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let mut server = serve(&mut sandbox, TLS, &[]);
    sandbox.apply("");

    sandbox.make_certificate("server", "IP:127.0.0.1");
    let refused = sandbox.run("job list").fails("does not trust");
    assert_eq!(
        refused.stderr.lines().filter(|line| line.contains("error")).count(),
        1,
        "{refused:?}"
    );
    assert!(!refused.stderr.contains("is running"), "{refused:?}");

    let key = sandbox.read("../server.key");
    sandbox.write("../server.key", "half a file");
    sandbox.reload(&mut server, TLS, "holds no unencrypted private key");
    sandbox.run("job list").fails("does not trust");
    // As an editor on Windows would save it.
    sandbox.write("../server.key", format!("\u{feff}{}", key.replace('\n', "\r\n")));
    sandbox.reload(&mut server, TLS, "reloaded");
    sandbox.apply("--var value=second");
}
