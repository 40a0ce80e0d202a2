//! The tokens of jobs, and the files and variables through which each cloud's SDK finds them.

use std::collections::BTreeMap;

use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};

use super::Company;
use crate::support::*;

impl Company {
    pub(super) fn set_env(&self, workspace: &str, variables: &[(&str, &str)]) {
        for (name, value) in variables {
            self.json(&format!("var set {name} {value} --kind env --workspace {workspace}"));
        }
    }

    /// The claims of a token, verified as a cloud would: by the issuer's discovery files.
    #[track_caller]
    fn claims(&self, token: &str, audience: &str) -> Value {
        let settings: Value =
            self.server.text("/.well-known/openid-configuration").1.parse().unwrap();
        let keys =
            self.server.text(text(&settings["jwks_uri"]).strip_prefix(&self.server.url).unwrap()).1;
        let keys: JwkSet = serde_json::from_str(&keys).unwrap();
        let key = keys.find(&jsonwebtoken::decode_header(token).unwrap().kid.unwrap()).unwrap();
        let mut validation = Validation::new(Algorithm::RS256);
        validation.set_audience(&[audience]);
        validation.set_issuer(&[text(&settings["issuer"])]);
        jsonwebtoken::decode(token, &DecodingKey::from_jwk(key).unwrap(), &validation)
            .unwrap()
            .claims
    }

    fn phase(&self, token: &str, audience: &str) -> String {
        text(&self.claims(token, audience)["terraform_run_phase"]).to_owned()
    }

    /// Waits until a job has run [`pausing`], and returns its environment.
    fn paused(&self, step: &str) -> BTreeMap<String, String> {
        let all =
            wait_for(step, || std::fs::read_to_string(self.path(&format!("../{step}.env"))).ok());
        all.lines()
            .filter_map(|it| it.split_once('='))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    fn resume(&self, step: &str) {
        std::fs::remove_file(self.path(&format!("../{step}.env"))).unwrap();
    }
}

/// A command that saves its environment, and waits until the test has looked at it.
fn pausing(sandbox: &Sandbox, step: &str) -> String {
    let file = sandbox.path(&format!("../{step}.env")).display().to_string();
    format!("env > {file}.new; mv {file}.new {file}; while [ -e {file} ]; do sleep 0.05; done")
}

/// A company whose jobs pause before their plan and in their apply.
fn pausing_company(config: &str) -> Company {
    let sandbox = Sandbox::new(TERRAFORM);
    sandbox.install("mv", &on_path("mv"));
    sandbox.write("root/main.tf", provisioned("it", &pausing(&sandbox, "apply"), ""));
    let hook = format!(
        "[[hooks]]\nname = 'pause'\nwhen = 'before_plan'\nrun = '{}'",
        pausing(&sandbox, "plan")
    );
    Company::start_in(sandbox, &format!("{config}\n{hook}"))
}

fn read(path: &str) -> String {
    std::fs::read_to_string(path).unwrap()
}

const APPLY: &str = "apply root --workspace w --auto-approve";

#[test]
fn each_cloud_gets_a_plans_token_until_the_permit_and_a_fresh_one_throughout() {
    let company = pausing_company("identity.token_life = '5s'");
    let provider = "projects/1/locations/global/workloadIdentityPools/p/providers/tfleet";
    company.set_env(
        "w",
        &[
            ("TFC_AWS_PROVIDER_AUTH", "true"),
            ("TFC_AWS_PLAN_ROLE_ARN", "arn:aws:iam::111122223333:role/plan"),
            ("TFC_AWS_APPLY_ROLE_ARN", "arn:aws:iam::111122223333:role/apply"),
            ("AWS_ACCESS_KEY_ID", "left-over"),
            ("TFC_GCP_PROVIDER_AUTH", "true"),
            ("TFC_GCP_WORKLOAD_PROVIDER_NAME", provider),
            ("TFC_GCP_PLAN_SERVICE_ACCOUNT_EMAIL", "plan@example.test"),
            ("TFC_GCP_RUN_SERVICE_ACCOUNT_EMAIL", "apply@example.test"),
            ("TFC_AZURE_PROVIDER_AUTH", "true"),
            ("TFC_AZURE_PLAN_CLIENT_ID", "plan"),
            ("TFC_AZURE_APPLY_CLIENT_ID", "apply"),
            ("TFC_KUBERNETES_PROVIDER_AUTH", "true"),
            ("TFC_KUBERNETES_WORKLOAD_IDENTITY_AUDIENCE", "cluster"),
            ("TFC_WORKLOAD_IDENTITY_AUDIENCE_OWN", "mine"),
        ],
    );
    company.run(APPLY).fails("neither bound to a repository nor trusted");
    company.run_as("alice", "workspace set w --trusted true").fails("may not");
    company.json("workspace set w --trusted true");
    let subjects = company.json("identity subjects w");

    let (apply, mut tokens) = (company.start(APPLY), Vec::new());
    for phase in ["plan", "apply"] {
        let env = company.paused(phase);
        assert_eq!((&env["AWS_ROLE_ARN"][31..], env.get("AWS_ACCESS_KEY_ID")), (phase, None));
        let first = read(&env["AWS_WEB_IDENTITY_TOKEN_FILE"]);
        let claims = company.claims(&first, "aws.workload.identity");
        assert_eq!(claims["sub"], subjects[format!("{phase}_subject")]);
        assert_eq!(
            text(&claims["sub"]),
            format!("team:default:workspace:w:id:{}:phase:{phase}", text(&subjects["id"]))
        );
        assert_eq!(claims["exp"].as_u64().unwrap() - claims["iat"].as_u64().unwrap(), 5);
        let renewed = wait_for("a new token", || {
            Some(read(&env["AWS_WEB_IDENTITY_TOKEN_FILE"])).filter(|it| *it != first)
        });
        assert_eq!(company.phase(&renewed, "aws.workload.identity"), phase);

        let google: Value = read(&env["GOOGLE_APPLICATION_CREDENTIALS"]).parse().unwrap();
        let audience = format!("//iam.googleapis.com/{provider}");
        assert_eq!([&google["type"], &google["audience"]], ["external_account", &audience]);
        assert_has(
            text(&google["service_account_impersonation_url"]),
            &format!("/{phase}@example.test:"),
        );
        assert_eq!(
            company.phase(&read(text(&google["credential_source"]["file"])), &audience),
            phase
        );

        assert_eq!([&env["ARM_USE_OIDC"], &env["ARM_CLIENT_ID"]], ["true", phase]);
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let ask = |key: &str| {
            company.server.send(
                http.get(format!("{}?audience=x", env["ARM_OIDC_REQUEST_URL"])).bearer_auth(key),
            )
        };
        assert_eq!(ask("guess").0, 401);
        assert_eq!(
            company.phase(
                text(&ask(&env["ARM_OIDC_REQUEST_TOKEN"]).1["value"]),
                "api://AzureADTokenExchange"
            ),
            phase
        );

        // Its provider reads it only once.
        let lasting = company.claims(&env["KUBE_TOKEN"], "cluster");
        assert!(lasting["exp"].as_u64() > claims["exp"].as_u64().map(|it| it + 600), "{lasting}");
        assert_eq!(company.phase(&env["TFC_WORKLOAD_IDENTITY_TOKEN_OWN"], "mine"), phase);
        tokens.extend([first, renewed]);
        company.resume(phase);
    }
    let log = apply.finish().exits(0).all();
    assert!(tokens.iter().all(|token| !log.contains(token)));
}

#[test]
fn saved_plan_finds_the_applys_files_under_the_paths_that_it_kept() {
    let variable = "variable tfc_aws_dynamic_credentials { type = object({ aliases = map(object({ shared_config_file = string })) }) }\n";
    let mut sandbox = Sandbox::new(TERRAFORM);
    let show = "cat ${var.tfc_aws_dynamic_credentials.aliases.DNS.shared_config_file} | sed -n s/role_arn.*role/assumed:/p";
    sandbox.write("root/main.tf", variable.to_owned() + &provisioned("it", show, ""));
    let pool = sandbox.pool(Isolation::Sandbox, "");
    sandbox.set("TFLEET_PROVIDER", "");
    let company = Company::start_in(sandbox, &pool);
    company.json("workspace set w --trusted true");
    company.set_env(
        "w",
        &[
            ("TFC_AWS_PROVIDER_AUTH_DNS", "true"),
            ("TFC_AWS_PLAN_ROLE_ARN_DNS", "arn:aws:iam::111122223333:role/reads"),
        ],
    );
    company.run(APPLY).fails("TFC_AWS_APPLY_ROLE_ARN_DNS is not set");
    company.set_env(
        "w",
        &[("TFC_DEFAULT_AWS_APPLY_ROLE_ARN", "arn:aws:iam::111122223333:role/writes")],
    );
    company.run(&format!("apply --plan {}", company.plan(""))).exits(0).says("assumed:/writes");
}

#[test]
fn role_binding_gives_the_real_aws_provider_its_role_on_a_runner_outside_aws() {
    let calls = std::sync::Arc::new(parking_lot::Mutex::new(Vec::new()));
    let all = calls.clone();
    let sts = serve_locally(axum::Router::new().fallback(async move |body: String| {
        let form: BTreeMap<_, _> = reqwest::Url::parse(&format!("http://sts/?{body}")).unwrap().query_pairs().into_owned().collect();
        let action = form["Action"].clone();
        all.lock().extend(form.get("WebIdentityToken").map(|token| (form["RoleArn"].clone(), token.clone())));
        let keys = "<AccessKeyId>a</AccessKeyId><SecretAccessKey>b</SecretAccessKey><SessionToken>c</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>";
        let identity = "<Account>111122223333</Account><Arn>arn:aws:sts::111122223333:assumed-role/r/s</Arn><UserId>u</UserId>";
        format!("<{action}Response><{action}Result><Credentials>{keys}</Credentials>{identity}</{action}Result></{action}Response>")
    }));
    let root = format!(
        "provider aws {{\n region = \"eu-west-1\"\n https_proxy = \"http://127.0.0.1:1\"\n endpoints {{ sts = \"{sts}\" }}\n}}\ndata aws_caller_identity me {{ depends_on = [terraform_data.it] }}\nresource terraform_data it {{}}"
    );
    let sandbox = Sandbox::with_aws_provider(TERRAFORM, &root);
    sandbox.commit("root");
    let url = sandbox.path("root").display().to_string();
    let company = Company::start_in(
        sandbox,
        &format!(
            "[[repositories]]\nname = 'infra'\nurl = '{url}'\napply_refs = ['main']\n\
         [[role_bindings]]\nrepository = 'infra'\npaths = ['.']\nplan_role = 'arn:aws:iam::111122223333:role/plan'\napply_role = 'arn:aws:iam::111122223333:role/apply'"
        ),
    );
    company.json(&format!("var set AWS_ENDPOINT_URL_STS {sts} --kind env"));
    company.json(&format!("apply --git {url} --ref main --auto-approve"));
    let describe = |(role, token): &(String, String)| {
        let claims = company.claims(token, "aws.workload.identity");
        json!([role[31..], claims["terraform_run_phase"], claims["repository"]])
    };
    let mut seen = Vec::from_iter(calls.lock().iter().map(describe));
    seen.dedup();
    assert_eq!(seen, [json!(["plan", "plan", "infra"]), json!(["apply", "apply", "infra"])]);
}

#[test]
fn subject_cannot_be_had_again_by_reusing_a_name() {
    let company = Company::start("identity.issuer = 'https://id.example.test/tfleet/'");
    let mut subjects = std::collections::BTreeSet::new();
    for leave in ["workspace delete w --yes", "workspace rename w old", "workspace delete w --yes"]
    {
        company.json("workspace set w --trusted true");
        assert!(
            subjects.insert(text(&company.json("identity subjects w")["apply_subject"]).to_owned())
        );
        company.json(leave);
        assert_eq!(company.json("identity subjects w")["gets_tokens"], false);
    }

    company.json("identity export site");
    let settings: Value = company.read("site/.well-known/openid-configuration").parse().unwrap();
    assert_eq!(settings["jwks_uri"], "https://id.example.test/tfleet/.well-known/jwks.json");
    let served: Value = company.server.text("/.well-known/jwks.json").1.parse().unwrap();
    assert_eq!(company.read("site/.well-known/jwks.json").parse::<Value>().unwrap(), served);
}
