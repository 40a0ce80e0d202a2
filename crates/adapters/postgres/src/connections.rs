//! The pool of connections, and statements with a timeout.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Manager, Object, Pool};
use tfleet_ports::Unavailable;
use tfleet_types::{Secret, root_cause};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

const CONNECTIONS: usize = 16;
pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Database {
    pool: Pool,
    pub(crate) config: Arc<Config>,
    pub(crate) tls: MakeRustlsConnect,
}

pub(crate) fn failed(error: impl std::error::Error + 'static) -> Unavailable {
    Unavailable::because("use the database", root_cause(&error))
}

fn tls(ca: Option<&str>) -> Result<MakeRustlsConnect, Unavailable> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match ca {
        Some(pem) => CertificateDer::pem_slice_iter(pem.as_bytes())
            .collect::<Result<_, _>>()
            .map_err(failed)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(failed)?;
    Ok(MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

impl Database {
    /// Connects, and makes the tables that are missing. `ca` replaces the system's certificates.
    pub async fn open(url: &Secret, ca: Option<&str>) -> Result<Self, Unavailable> {
        // A certificate is always verified, and the driver knows only one word for that.
        let url = url.expose().replace("sslmode=verify-full", "sslmode=require");
        // The parser's own message could quote the password.
        let mut config: Config = url.parse().map_err(|_| {
            Unavailable("`postgres-url` is not a PostgreSQL URL that tfleet can use".into())
        })?;
        config.application_name("tfleet").connect_timeout(TIMEOUT).tcp_user_timeout(TIMEOUT);
        let tls = tls(ca)?;
        let pool = Pool::builder(Manager::new(config.clone(), tls.clone()))
            .max_size(CONNECTIONS)
            .build()
            .map_err(failed)?;
        let set_up = async {
            pool.get()
                .await
                .map_err(failed)?
                .batch_execute(include_str!("schema.sql"))
                .await
                .map_err(failed)
        };
        tokio::time::timeout(3 * TIMEOUT, set_up).await.map_err(failed)??;
        Ok(Self { pool, config: config.into(), tls })
    }

    pub(crate) async fn query(
        &self,
        sql: &str,
        values: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<Row>, Unavailable> {
        self.query_within(TIMEOUT, sql, values).await
    }

    pub(crate) async fn query_within(
        &self,
        time: Duration,
        sql: &str,
        values: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<Row>, Unavailable> {
        let client = tokio::time::timeout(TIMEOUT, self.pool.get())
            .await
            .map_err(failed)?
            .map_err(failed)?;
        let run = async { client.query(&client.prepare_cached(sql).await?, values).await };
        let rows = tokio::time::timeout(time, run)
            .await
            .map_err(failed)
            .and_then(|rows| rows.map_err(failed));
        // The connection may be cut off, or lead to a server that is now a standby.
        rows.inspect_err(|_| drop(Object::take(client)))
    }
}
