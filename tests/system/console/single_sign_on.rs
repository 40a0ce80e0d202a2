//! OpenID Connect: with Gitea, and with a provider that misbehaves.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use fantoccini::key::Key;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use reqwest::Url;
use serde_json::{Value, json};
use tfleet_test_forges::{IdentityProvider, User};

use super::browser::Browser;
use super::forms::token_on;
use super::plain::{Plain, Reply};
use crate::support::*;

#[test]
fn groups_at_gitea_give_teams_and_a_token_for_the_command_line() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let mut server = sandbox.serve("");
    let gitea = IdentityProvider::start(&format!("{}/ui/oidc/callback", server.url));
    sandbox.write("../home/secrets/oidc-client-secret", format!("{}\n", gitea.client_secret));
    let config = format!(
        "[oidc]\nissuer = '{}'\nclient_id = '{}'\nscopes = ['email', 'groups']\ngroups = [\n\
         {{ group = 'acme', role = 'viewer' }}, {{ group = 'acme:owners', team = 'shop', role = 'applier' }}]",
        gitea.issuer(),
        gitea.client_id
    );
    sandbox.reload(&mut server, &config, "reloaded");

    let browser = Browser::start(&sandbox);
    browser.open(&format!("{}/ui/account", server.url));
    browser.look_over("single-sign-on");
    browser.press("Use single sign-on");
    browser.fill("user_name", User::Admin.login());
    browser.fill("password", &format!("{}{}", IdentityProvider::PASSWORD, Key::Enter));
    browser.press("Authorize Application");
    let user = format!("{}@example.test", User::Admin.login());
    browser.press(&format!("Continue as {user}"));
    browser.wait_to_see(".facts", "viewer");
    browser.press("Switch to shop");
    browser.wait_to_see(".who", "shop");
    browser.open(&format!("{}/ui/account", server.url));
    browser.press("Make a token");
    browser.wait_to_see("#token", "tfleet.");
    sandbox.set("TFLEET_TOKEN", browser.texts("#token").concat());
    sandbox.write("root/main.tf", ECHO);
    let plan = sandbox.plan("");
    browser.go("account");
    browser.press("Switch to default");
    browser.wait_to_see(".who", "default");
    browser.go(&format!("jobs/{plan}"));
    browser.press("Switch to shop");
    browser.wait_to_see("#status", "awaiting approval");
    assert_eq!(
        sandbox.json("status")["caller"],
        json!({"name": user, "team": "shop", "role": "applier"})
    );
}

/// The key pair of RFC 8037's example.
const PRIVATE_KEY: &str = "nWGxne_9WmC6hEr0kuwsxERJxWl7MmkZcDusAxyuf2A";
const PUBLIC_KEY: &str = "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo";
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

fn signed(seed: &[u8], claims: &Value) -> String {
    let key = EncodingKey::from_ed_der(&[PKCS8_PREFIX, seed].concat());
    jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), claims, &key).unwrap()
}

fn properly_signed(claims: &Value) -> String {
    signed(&BASE64_URL_SAFE_NO_PAD.decode(PRIVATE_KEY).unwrap(), claims)
}

/// A fake OpenID provider that issues whichever token the test last set.
struct Pliant {
    url: String,
    id_token: Arc<Mutex<String>>,
    user_info: Arc<Mutex<Value>>,
    /// Whether its client is registered with `client_secret_post`, and not `client_secret_basic`.
    wants_post: Arc<Mutex<bool>>,
}

impl Pliant {
    fn start() -> Self {
        let id_token = Arc::<Mutex<String>>::default();
        let user_info = Arc::new(Mutex::new(json!({"sub": "1", "groups": "ops"})));
        let wants_post = Arc::<Mutex<bool>>::default();
        let (given, info, by_post) = (id_token.clone(), user_info.clone(), wants_post.clone());
        // Like Hydra, accept only the client's registered method. Like Okta, accept only one
        // credential.
        let token = async move |headers: HeaderMap, body: String| {
            let is_basic = headers.contains_key("authorization");
            let refuse = |status, error| Err((status, Json(json!({"error": error}))));
            if is_basic && body.contains("client_id") {
                return refuse(StatusCode::BAD_REQUEST, "invalid_request");
            }
            if *by_post.lock() != body.contains("client_secret=") {
                return refuse(StatusCode::UNAUTHORIZED, "invalid_client");
            }
            Ok(Json(json!({"id_token": *given.lock(), "access_token": "a"})))
        };
        let settings = async |headers: HeaderMap| {
            let url = format!("http://{}", headers["host"].to_str().unwrap());
            Json(json!({
                "issuer": url, "authorization_endpoint": format!("{url}/ask"), "token_endpoint": format!("{url}/token"),
                "jwks_uri": format!("{url}/keys"), "userinfo_endpoint": format!("{url}/user"),
                "token_endpoint_auth_methods_supported": ["client_secret_post", "client_secret_basic"],
            }))
        };
        let keys = json!({"keys": [{"kty": "new"}, {"kty": "oct", "k": "c2VjcmV0"}, {"kty": "OKP", "crv": "Ed25519", "x": PUBLIC_KEY}]});
        let routes = axum::Router::new()
            .route("/.well-known/openid-configuration", get(settings))
            .route("/keys", get(async move || Json(keys)))
            .route("/user", get(async move || Json(info.lock().clone())))
            .route("/token", post(token));
        Self { url: serve_locally(routes), id_token, user_info, wants_post }
    }

    fn sign_in(&self, server: &Server, changes: &Value, sign: impl Fn(&Value) -> String) -> Reply {
        self.sign_in_with(&mut Plain::new(server), server, changes, sign)
    }

    /// A null in `changes` removes a claim.
    fn sign_in_with(
        &self,
        visitor: &mut Plain,
        server: &Server,
        changes: &Value,
        sign: impl Fn(&Value) -> String,
    ) -> Reply {
        let asked =
            Url::parse(visitor.get("/ui/oidc/start?next=/ui/jobs").header("location")).unwrap();
        let asked: BTreeMap<_, _> = asked.query_pairs().collect();
        let mut claims = json!({
            "iss": self.url, "aud": "tfleet", "sub": "1", "exp": 9_000_000_000_u64, "nonce": asked["nonce"],
            "email": "ann@example.test", "groups": ["ops"],
        });
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        *self.id_token.lock() = sign(&claims);
        let callback = format!("/ui/oidc/callback?code=c&state={}", asked["state"]);
        Plain::new(server).get(&callback).is(401, "did not begin in this browser");
        visitor.get(&callback)
    }
}

#[test]
fn token_that_is_not_for_this_sign_in_or_not_properly_signed_is_refused() {
    let (mut sandbox, provider) = (Sandbox::new(TERRAFORM), Pliant::start());
    let groups = "groups = [{ group = 'ops', role = 'viewer' }]";
    let server = sandbox
        .serve(&format!("[oidc]\nissuer = '{}'\nclient_id = 'tfleet'\n{groups}", provider.url));
    for (changes, status, part) in [
        (json!({}), 303, "/ui/jobs"),
        (json!({"groups": null}), 303, "/ui/jobs"),
        (json!({"groups": null, "sub": "2"}), 401, "another user"),
        (json!({"groups": ["guests"]}), 403, "in no group"),
        (json!({"nonce": "old"}), 401, "another sign-in"),
        (json!({"aud": "other"}), 401, "not valid"),
        (json!({"aud": ["tfleet", "other"], "azp": "other"}), 401, "another client"),
        (json!({"iss": "http://127.0.0.1:1"}), 401, "not valid"),
        (json!({"exp": 1}), 401, "not valid"),
        (json!({"exp": null}), 401, "not valid"),
        (json!({"email_verified": false}), 401, "has not verified"),
        (json!({"email": null}), 401, "gave no"),
    ] {
        provider.sign_in(&server, &changes, properly_signed).is(status, part);
    }
    let forgers: [fn(&Value) -> String; 3] = [
        |claims| signed(&[7; 32], claims),
        |claims| {
            jsonwebtoken::encode(
                &Header::default(),
                claims,
                &EncodingKey::from_secret(b"secret").unwrap(),
            )
            .unwrap()
        },
        |claims| {
            [r#"{"alg":"none"}"#.into(), claims.to_string(), String::new()]
                .map(|it| BASE64_URL_SAFE_NO_PAD.encode(it))
                .join(".")
        },
    ];
    for forge in forgers {
        provider.sign_in(&server, &json!({}), forge).is(401, "not valid");
    }
}

#[test]
fn removed_user_loses_their_sessions_and_tokens_and_stays_out_until_added_again() {
    let (mut sandbox, provider) = (Sandbox::without_engine(), Pliant::start());
    let groups = "groups = [{ group = 'ops', role = 'applier' }, { group = 'ops', team = 'web', role = 'viewer' }]";
    let server = sandbox
        .serve(&format!("[oidc]\nissuer = '{}'\nclient_id = 'tfleet'\n{groups}", provider.url));
    let sign_in = |ann: &mut Plain| {
        provider.sign_in_with(ann, &server, &json!({"email": "Ann@example.test"}), properly_signed)
    };
    sandbox.json("member set ann@example.test --role planner");
    let mut ann = Plain::new(&server);
    sign_in(&mut ann).is(303, "/ui/jobs");
    let form = ann.get("/ui/account").is(200, "planner").form("Make a token");
    let token = token_on(&ann.submit(&form, ""));
    assert_eq!(token_on(&ann.submit(&form, "")), token);
    assert!(server.accepts(&token));

    sandbox.json("member remove ann@example.test");
    assert!(!server.accepts(&token));
    ann.get("/ui/account").is(303, "/ui/sign-in");
    sign_in(&mut ann).is(303, "/ui/jobs");
    ann.get("/ui/teams").is(303, "/ui/teams/web");
    ann.post("/ui/account/team", "team=default").is(403, "not in team");

    // Ann is in this team only through her group.
    let web = sandbox.json("member remove ann@example.test --team web");
    assert_eq!(web["removed"], json!(["ann@example.test"]));
    ann.get("/ui/account").is(303, "/ui/sign-in");
    sign_in(&mut ann).is(403, "was removed from team");

    let web = sandbox.json("member set ann@example.test --team web --role viewer");
    assert_eq!(web["removed"], json!([]));
    sandbox.json("member set ann@example.test --role viewer");
    sign_in(&mut ann).is(303, "/ui/jobs");
    sandbox.json("member remove ann@example.test --team web");
    ann.post("/ui/account/team", "team=web").is(403, "was removed from team");
}

fn serve_with(sandbox: &mut Sandbox, provider: &Pliant) -> Server {
    let groups = "groups = [{ group = 'ops', role = 'viewer' }]";
    sandbox.serve(&format!("[oidc]\nissuer = '{}'\nclient_id = 'tfleet'\n{groups}", provider.url))
}

#[test]
fn name_stays_with_its_account_when_the_address_changes_hands() {
    let (mut sandbox, provider) = (Sandbox::without_engine(), Pliant::start());
    let server = serve_with(&mut sandbox, &provider);
    let sign_in = |visitor: &mut Plain, subject: &str, email: &str, group: &str| {
        let claims =
            json!({"sub": subject, "email": email, "email_verified": true, "groups": group});
        provider.sign_in_with(visitor, &server, &claims, properly_signed)
    };
    let (mut ann, mut successor) = (Plain::new(&server), Plain::new(&server));
    sign_in(&mut ann, "stranger", "ann@example.test", "guests").is(403, "in no group");
    sign_in(&mut ann, "first", "ann@example.test", "ops").is(303, "/ui/jobs");
    sign_in(&mut successor, "second", "ANN@example.test", "ops").is(403, "another account");

    sign_in(&mut ann, "first", "married@example.test", "ops").is(303, "/ui/jobs");
    ann.get("/ui/account").is(200, "ann@example.test");
    sandbox.json("member remove ann@example.test");
    sign_in(&mut ann, "first", "fresh@example.test", "ops").is(403, "was removed");

    sandbox.json("member set ann@example.test --role viewer");
    sandbox.json("member unlink ann@example.test");
    sign_in(&mut successor, "second", "ann@example.test", "ops").is(303, "/ui/jobs");
    sandbox.run("member unlink typo@example.test").fails("nobody has signed in as");
}

#[test]
fn habits_of_okta_entra_and_hydra_are_met() {
    let (mut sandbox, provider) = (Sandbox::without_engine(), Pliant::start());
    let server = serve_with(&mut sandbox, &provider);
    let sign_in = |claims: Value| provider.sign_in(&server, &claims, properly_signed);
    sandbox.write("../home/secrets/oidc-client-secret", "a~secret");
    for wants_post in [false, true] {
        *provider.wants_post.lock() = wants_post;
        sign_in(json!({})).is(303, "/ui/jobs");
    }

    *provider.user_info.lock() = json!({"sub": "1", "email_verified": false});
    sign_in(json!({})).is(401, "has not verified");
    *provider.user_info.lock() = json!({"sub": "1"});
    sign_in(json!({"groups": null, "_claim_names": {"groups": "src1"}})).is(401, "too many groups");
}
