//! The secrets that the control plane makes for webhooks.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tfleet_config::Repository;
use tfleet_ports::Query;
use tfleet_types::{Secret, SecretName};

use crate::storage::db::committed_unless_raced;
use crate::storage::records::{GeneratedSecret, partition};
use crate::{Result, Vault};

impl Vault {
    pub async fn webhook_secret(&self, repository: &Repository) -> Result<Option<Secret>> {
        Ok(self.ports.secrets.get(&repository.webhook_secret()).await?)
    }

    /// Makes the repository's webhook secret if it has none.
    pub async fn ensure_webhook_secret(&self, repository: &Repository) -> Result<Secret> {
        self.ensure_signing_secret(repository.webhook_secret()).await
    }

    /// Makes a `whsec_` secret, if there is none by that name.
    pub async fn ensure_signing_secret(&self, name: SecretName) -> Result<Secret> {
        let bytes = [(); 2].map(|()| self.ports.entropy.draw().to_le_bytes()).concat();
        let fresh = Secret::from(format!("whsec_{}", STANDARD.encode(bytes)));
        let secret = self.ports.secrets.get_or_create(&name, fresh.clone()).await?;
        if secret == fresh {
            let note = |made: &mut Option<GeneratedSecret>| {
                Ok(made.replace(GeneratedSecret { name: name.clone(), unused_since: None }))
            };
            // Deleting a secret is how users rotate it, but warn in case it was an accident.
            if self.db.edit(&name, note).await?.is_some() {
                tracing::warn!(
                    "secret `{name}` was missing and has been regenerated; update the webhook's sender or receiver"
                );
            }
        }
        Ok(secret)
    }

    /// Deletes generated webhook secrets that the config has not used for `jobs.retention`. The
    /// delay lets a repository that is dropped from the config by mistake keep its secret.
    pub(crate) async fn delete_unused_secrets(&self) -> Result<()> {
        let (config, now) = (self.config(), self.now());
        let all = Query::new(partition::GENERATED_SECRETS, usize::MAX);
        for before in self.db.list::<GeneratedSecret>(&all).await? {
            let used = config.repositories.iter().any(|repo| repo.webhook_secret() == before.name)
                || config.notifications.iter().any(|channel| channel.secret() == before.name);
            let unused_since = (!used).then(|| before.unused_since.unwrap_or(now));
            let mut after = Some(GeneratedSecret { unused_since, ..before.record.clone() });
            if unused_since.is_some_and(|since| now.since(since) >= config.jobs.retention) {
                self.ports.secrets.delete(&before.name).await?;
                after = None;
            }
            committed_unless_raced(self.db.change(Some(&before), after.as_ref()).await)?;
        }
        Ok(())
    }
}
