//! Signed webhooks and Slack messages.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use serde_json::Value;
use tfleet_http::signature::SigningKey;

use crate::support::*;

#[derive(Clone)]
pub(crate) struct Delivery {
    path: String,
    headers: HeaderMap,
    pub(crate) body: String,
}

/// A notification receiver that refuses the first request to `/hook`.
pub(crate) struct Receiver {
    pub(crate) url: String,
    deliveries: Arc<Mutex<Vec<Delivery>>>,
}

impl Receiver {
    pub(crate) fn start() -> Self {
        let deliveries = Arc::new(Mutex::new(Vec::<Delivery>::new()));
        let all = Arc::clone(&deliveries);
        let take = async move |Path(path): Path<String>, headers: HeaderMap, body: String| {
            let mut all = all.lock();
            let is_refused = path == "hook" && all.iter().all(|it| it.path != path);
            all.push(Delivery { path, headers, body });
            if is_refused { StatusCode::BAD_GATEWAY } else { StatusCode::OK }
        };
        let url = serve_locally(axum::Router::new().route("/{path}", axum::routing::post(take)));
        Self { url, deliveries }
    }

    #[track_caller]
    pub(crate) fn wait(&self, path: &str, count: usize) -> Vec<Delivery> {
        wait_for("the messages have come", || {
            let all: Vec<_> =
                self.deliveries.lock().iter().filter(|it| it.path == path).cloned().collect();
            (all.len() >= count).then_some(all)
        })
    }
}

#[test]
fn failure_waiting_plan_and_drift_are_each_told_once_signed_and_through_an_outage() {
    let (receiver, mut sandbox) = (Receiver::start(), Sandbox::new(TERRAFORM));
    let url = &receiver.url;
    sandbox.write("../home/secrets/notify-chat", format!("{url}/slack\r\n"));
    let _server = sandbox.serve(&format!(
        "{}[[notifications]]\nname = 'ops'\nurl = '{url}/hook'\n\
         [[notifications]]\nname = 'chat'\nformat = 'slack'\non = ['failure']",
        sandbox.pool(Isolation::Process, "")
    ));
    sandbox.write("root/main.tf", provisioned("broken", "echo '<!channel>'; exit 1", ""));
    sandbox.run("apply root --workspace broken --auto-approve").exits(1);
    let [refused, again] = &receiver.wait("hook", 2)[..] else { panic!("too many") };
    assert_eq!(refused.headers["webhook-id"], again.headers["webhook-id"]);

    sandbox.write("root/main.tf", sandbox.root_with_file("made"));
    let plan = sandbox.plan("");
    receiver.wait("hook", 3);
    sandbox.json(&format!("apply --plan {plan}"));
    sandbox.write("made", "by hand");
    for _ in 0..2 {
        sandbox.run("workspace drift w --check").exits(2);
    }
    receiver.wait("hook", 4);
    // Any notification from the second check arrives before this plan's.
    sandbox.plan("");

    let key = SigningKey::parse(&sandbox.read("../home/secrets/notify-ops").trim().into()).unwrap();
    let verified = |Delivery { headers, body, .. }: &Delivery| {
        let header = |name: &str| headers[name].to_str().unwrap();
        let signature =
            key.sign(header("webhook-id"), header("webhook-timestamp"), body.as_bytes());
        assert_eq!(header("webhook-signature"), signature);
        body.parse::<Value>().unwrap()
    };
    let told: Value = receiver.wait("hook", 5)[1..].iter().map(verified).collect();
    assert_eq!(
        column(&told, "type"),
        ["job.failed", "plan.awaiting_approval", "workspace.drifted", "plan.awaiting_approval"]
    );
    assert_eq!(told[1]["data"]["job"], *plan);
    assert_eq!(column(&told[2]["data"]["resources"], "address"), ["local_file.it"]);

    let [slack] = &receiver.wait("slack", 1)[..] else { panic!("it wants only failures") };
    assert_has(&slack.body, "Workspace broken of team default");
    assert!(!slack.body.contains('<'), "{}", slack.body);
}
