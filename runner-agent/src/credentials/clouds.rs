//! Gives each provider a job's identity token in the way that it reads one.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use axum::http::{HeaderMap, StatusCode, header};
use serde_json::{Value, json};
use tfleet_types::{Problem, Result, RoleArn, Secret};
use tokio::net::TcpListener;

use super::Environment;
use super::identity::Identity;
use super::roles::OVERRIDING_VARIABLES;
use super::settings::{Settings, Variables, suffix};

pub(super) const AWS_AUDIENCE: &str = "aws.workload.identity";

/// What one provider configuration needs.
pub(super) struct Login {
    /// For the default configuration.
    pub(super) environment: Vec<(&'static str, String)>,
    /// The provider would prefer these variables.
    pub(super) rivals: &'static [&'static str],
    /// Its part of the variable `tfc_CLOUD_dynamic_credentials`.
    pub(super) paths: Value,
}

pub(super) async fn set_up(
    identity: &mut Identity,
    environment: &mut Environment,
    is_permitted: bool,
) -> Result<()> {
    let variables = Variables::of(environment);
    for name in [
        "HCP_PROVIDER_AUTH",
        "VAULT_BACKED_AWS_AUTH",
        "VAULT_BACKED_GCP_AUTH",
        "VAULT_BACKED_AZURE_AUTH",
    ] {
        if !variables.switched_on(name)?.is_empty() {
            return Err(Problem::invalid(format!("tfleet does not support TFC_{name}"))
                .hint("see docs/guides/workload-identity.md"));
        }
    }
    for (tag, audience) in variables.tagged("WORKLOAD_IDENTITY_AUDIENCE") {
        let token = identity.token(audience, true).await?.token;
        environment.insert(
            format!("TFC_WORKLOAD_IDENTITY_TOKEN{}", suffix(tag)).into(),
            token.expose().into(),
        );
    }
    for cloud in ["AWS", "GCP", "AZURE", "VAULT", "KUBERNETES"] {
        let (mut default, mut aliases) = (None, BTreeMap::new());
        let all = variables.configurations(cloud, is_permitted, identity.will_apply)?;
        for settings in &all {
            let login = match cloud {
                "AWS" => aws(identity, settings).await,
                "GCP" => google(identity, settings).await,
                "AZURE" => azure(identity, settings, all.iter().any(|it| it.tag.is_some())).await,
                "VAULT" => super::vault::log_in(identity, settings).await,
                _ => kubernetes(identity, settings).await,
            }?;
            let phase = if is_permitted { "apply" } else { "plan" };
            identity.log.info(&format!(
                "Credentials: an identity token for {cloud}{}, phase {phase}",
                suffix(settings.tag)
            ));
            if let Some(tag) = settings.tag {
                aliases.insert(tag, login.paths);
                continue;
            }
            environment.retain(|name, _| !login.rivals.iter().any(|rival| name == rival));
            environment.extend(
                login.environment.into_iter().map(|(name, value)| (name.into(), value.into())),
            );
            default = Some(login.paths);
        }
        if !all.is_empty() {
            let name = format!("TF_VAR_tfc_{}_dynamic_credentials", cloud.to_ascii_lowercase());
            environment.insert(
                name.into(),
                json!({"default": default, "aliases": aliases}).to_string().into(),
            );
        }
    }
    Ok(())
}

async fn aws(identity: &mut Identity, settings: &Settings<'_>) -> Result<Login> {
    let role: RoleArn = settings
        .of_phase("ROLE_ARN")?
        .parse()
        .map_err(|error| Problem::invalid(format!("{error}")))?;
    let audience = settings.audience(AWS_AUDIENCE);
    let source = identity.aws_source(&settings.file(""), audience).await?;
    let config = identity
        .write(&settings.file(".config"), format!("[default]\nrole_arn = {role}\n{source}"))?;
    let environment = vec![
        ("AWS_ROLE_ARN", role.to_string()),
        (
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            identity.renewed_token(&settings.file(".jwt"), audience).await?,
        ),
        ("AWS_ROLE_SESSION_NAME", identity.aws_session_name()),
    ];
    Ok(Login {
        environment,
        rivals: &OVERRIDING_VARIABLES,
        paths: json!({"shared_config_file": config}),
    })
}

async fn google(identity: &mut Identity, settings: &Settings<'_>) -> Result<Login> {
    let provider = match settings.get("WORKLOAD_PROVIDER_NAME") {
        Some(name) => format!("//iam.googleapis.com/{name}"),
        None => {
            let [project, pool, provider] =
                ["PROJECT_NUMBER", "WORKLOAD_POOL_ID", "WORKLOAD_PROVIDER_ID"]
                    .map(|it| settings.require(it));
            format!(
                "//iam.googleapis.com/projects/{}/locations/global/workloadIdentityPools/{}/providers/{}",
                project?, pool?, provider?
            )
        }
    };
    let token =
        identity.renewed_token(&settings.file(".jwt"), settings.audience(&provider)).await?;
    let mut account = json!({
        "type": "external_account",
        "audience": provider,
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "https://sts.googleapis.com/v1/token",
        "credential_source": {"file": token},
    });
    if settings.get("PRINCIPAL_TYPE") != Some("workload_pool") {
        let email = settings.of_phase("SERVICE_ACCOUNT_EMAIL")?;
        let url = format!(
            "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/{email}:generateAccessToken"
        );
        account["service_account_impersonation_url"] = url.into();
    }
    let file = identity.write(&settings.file(".json"), account.to_string())?;
    let rivals = &[
        "GOOGLE_CREDENTIALS",
        "GOOGLE_CLOUD_KEYFILE_JSON",
        "GCLOUD_KEYFILE_JSON",
        "GOOGLE_OAUTH_ACCESS_TOKEN",
    ];
    Ok(Login {
        paths: json!({"credentials": file}),
        environment: vec![("GOOGLE_APPLICATION_CREDENTIALS", file)],
        rivals,
    })
}

/// The provider reads a token's file only once, but asks a URL again at each renewal. A root with aliases
/// uses the files.
async fn azure(
    identity: &mut Identity,
    settings: &Settings<'_>,
    has_aliases: bool,
) -> Result<Login> {
    let (client_id, audience) =
        (settings.of_phase("CLIENT_ID")?, settings.audience("api://AzureADTokenExchange"));
    let token_file = match has_aliases {
        true => identity.lasting_token(&settings.file(".jwt"), audience).await?.1,
        false => identity.renewed_token(&settings.file(".jwt"), audience).await?,
    };
    let paths = json!({"client_id_file_path": identity.write(&settings.file(".client-id"), client_id)?, "oidc_token_file_path": token_file});
    let mut environment = vec![("ARM_USE_OIDC", "true".to_owned())];
    // The provider refuses a client id in the environment that differs from the one in an alias's file.
    if !has_aliases {
        let (url, key) = serve_token(identity, token_file).await?;
        environment.extend([
            ("ARM_CLIENT_ID", client_id.into()),
            ("ARM_OIDC_REQUEST_URL", url),
            ("ARM_OIDC_REQUEST_TOKEN", key.expose().into()),
        ]);
    }
    let rivals = &[
        "ARM_CLIENT_ID",
        "ARM_CLIENT_SECRET",
        "ARM_CLIENT_CERTIFICATE",
        "ARM_CLIENT_CERTIFICATE_PATH",
        "ARM_OIDC_TOKEN",
        "ARM_OIDC_TOKEN_FILE_PATH",
    ];
    Ok(Login { environment, rivals, paths })
}

/// Answers as GitHub Actions does. Returns the URL, and the bearer token for it.
async fn serve_token(identity: &mut Identity, file: String) -> Result<(String, Secret)> {
    let failed = |error| Problem::failed(format!("could not serve the identity token: {error}"));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(failed)?;
    let (url, key) =
        (format!("http://{}/", listener.local_addr().map_err(failed)?), tfleet_client::nonce());
    identity.log.hide(&key);
    let expected = Secret::from(format!("Bearer {}", key.expose()));
    let answer = async move |headers: HeaderMap| {
        let given = headers.get(header::AUTHORIZATION).and_then(|it| it.to_str().ok());
        given.filter(|it| Secret::from(*it) == expected).ok_or(StatusCode::UNAUTHORIZED)?;
        let token = std::fs::read_to_string(&file).map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
        Ok::<_, StatusCode>(axum::Json(json!({"value": token})))
    };
    identity.tasks.spawn(async {
        drop(
            axum::serve(listener, axum::Router::new().route("/", axum::routing::get(answer))).await,
        )
    });
    Ok((url, key))
}

async fn kubernetes(identity: &mut Identity, settings: &Settings<'_>) -> Result<Login> {
    let (token, path) = identity
        .lasting_token(&settings.file(".jwt"), settings.require("WORKLOAD_IDENTITY_AUDIENCE")?)
        .await?;
    Ok(Login {
        environment: vec![("KUBE_TOKEN", token.expose().into())],
        rivals: &[],
        paths: json!({"token_path": path}),
    })
}
