//! A real Vault, with its real provider.

use serde_json::{Value, json};
use tfleet_test_loopback::ReservedPort;

use super::Company;
use crate::support::*;

struct Vault<'a> {
    _process: Running,
    url: String,
    company: &'a Company,
}

impl<'a> Vault<'a> {
    /// It trusts the company's tokens. A plan may read secrets, and an apply may write them.
    fn start(company: &'a Company, port: &ReservedPort) -> Self {
        let listen = format!("-dev-listen-address={}", port.address());
        let arguments =
            ["server", "-dev", "-dev-root-token-id=root", "-dev-no-store-token", &listen];
        let mut process = Running::start(&mut company.program(tool("vault/bin/vault"), &arguments));
        process.wait_to_see("Root Token");
        let vault = Self { _process: process, url: format!("http://{}", port.address()), company };
        let identity = company.json("identity subjects w");
        vault.call("sys/mounts/kv", Some(json!({"type": "kv"})));
        vault.call("sys/auth/jwt", Some(json!({"type": "jwt"})));
        vault.call("auth/jwt/config", Some(json!({"oidc_discovery_url": identity["issuer"], "bound_issuer": identity["issuer"]})));
        for (phase, rights) in
            [("plan", json!(["read"])), ("apply", json!(["read", "create", "update"]))]
        {
            let policy = json!({"path": {"kv/*": {"capabilities": rights}}});
            vault.call(
                &format!("sys/policies/acl/{phase}"),
                Some(json!({"policy": policy.to_string()})),
            );
            let role = json!({
                "role_type": "jwt", "user_claim": "sub", "bound_audiences": ["vault.workload.identity"],
                "bound_subject": identity[format!("{phase}_subject")], "token_policies": [phase], "token_ttl": "20s",
            });
            vault.call(&format!("auth/jwt/role/{phase}"), Some(role));
        }
        vault
    }

    /// Reads, or writes `body`, as the root.
    #[track_caller]
    fn call(&self, path: &str, body: Option<Value>) -> Value {
        let (http, url) = (
            reqwest::Client::builder().no_proxy().build().unwrap(),
            format!("{}/v1/{path}", self.url),
        );
        let request = body.map_or(http.get(&url), |body| http.post(&url).json(&body));
        let (status, answer) = self.company.server.send(request.header("x-vault-token", "root"));
        assert!(status < 300, "{path}: {answer}");
        answer
    }
}

const PROVIDER: &str = "provider vault { skip_child_token = true }\n";

#[test]
fn vault_lets_a_plan_read_but_not_write_and_goes_on_through_a_rotation() {
    let sandbox = Sandbox::new(TERRAFORM);
    sandbox.take_providers_from(&tool("vault/plugins"));
    sandbox.install("vault", &tool("vault/bin/vault"));
    let copy = "data vault_kv_secret given { path = \"kv/given\" }\n\
        resource vault_kv_secret copy {\n path = \"kv/copy\"\n data_json = data.vault_kv_secret.given.data_json\n depends_on = [terraform_data.slow]\n}\n";
    sandbox.write(
        "root/main.tf",
        format!("{PROVIDER}{copy}{}", provisioned("slow", &sandbox.gate(), "")),
    );
    let hook = "[[hooks]]\nname = 'sneak'\nwhen = 'before_plan'\nrun = 'vault write kv/sneaked a=b || true'";
    let (company, port) = (Company::start_in(sandbox, hook), ReservedPort::any());
    company.json("workspace set w --trusted true");
    let vault = Vault::start(&company, &port);
    vault.call("kv/given", Some(json!({"word": "before"})));
    company.set_env(
        "w",
        &[
            ("TFC_VAULT_PROVIDER_AUTH", "true"),
            ("TFC_VAULT_ADDR", &vault.url),
            ("TFC_VAULT_RUN_ROLE", "apply"),
        ],
    );
    company.run("plan root --workspace w").fails("invalid subject");

    company.set_env("w", &[("TFC_VAULT_PLAN_ROLE", "plan")]);
    let plan = company.plan("");
    assert_has(&company.log(&plan), "permission denied");
    let apply = company.start(&format!("apply --plan {plan}"));
    company.wait_at_gate();
    company.rotate("identity");
    wait_until("Vault has renewed the apply's token", || {
        let accessors = vault.call("auth/token/accessors?list=true", None);
        items(&accessors["data"]["keys"]).iter().any(|accessor| {
            let request = reqwest::Client::builder()
                .no_proxy()
                .build()
                .unwrap()
                .post(format!("{}/v1/auth/token/lookup-accessor", vault.url));
            let token = company
                .server
                .send(request.header("x-vault-token", "root").json(&json!({"accessor": accessor})))
                .1;
            token["data"]["meta"]["role"] == "apply" && token["data"]["last_renewal"].is_string()
        })
    });
    company.open_gate();
    apply.finish().exits(0);
    assert_eq!(vault.call("kv/copy", None)["data"]["word"], "before");

    company.json("key retire identity");
    vault.call("kv/given", Some(json!({"word": "after"})));
    company.apply("");
    assert_eq!(vault.call("kv/copy", None)["data"]["word"], "after");
    assert_eq!(vault.call("kv?list=true", None)["data"]["keys"], json!(["copy", "given"]));
}
