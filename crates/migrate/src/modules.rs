//! Copying the organization's private modules.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};
use reqwest::Method;
use serde::Deserialize;
use tfleet_api_types::{PublishRequest, UploadKind};
use tfleet_client::Payload;
use tfleet_types::{ModuleName, Problem, Result, limits};

use crate::{Migration, SIDE_BY_SIDE};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct SourceModule {
    name: String,
    provider: String,
    registry_name: Option<String>,
    version_statuses: Option<Vec<SourceVersion>>,
}

#[derive(Deserialize)]
struct SourceVersion {
    version: String,
    status: String,
}

impl Migration<'_> {
    pub(crate) async fn copy_modules(&self) -> Result<()> {
        let path = format!("organizations/{}/registry-modules", self.organization);
        let (all, here) = tokio::try_join!(
            self.source.list_if_served::<SourceModule>(&path),
            self.client.modules()
        )?;
        let here: BTreeSet<_> =
            here.iter().map(|it| (it.name.to_string(), it.version.to_string())).collect();
        // The list also has the public modules that the organization recommends.
        let private = all
            .iter()
            .map(|it| &it.attributes)
            .filter(|it| it.registry_name.as_deref() != Some("public"));
        let versions = private.flat_map(|module| {
            let usable = module.version_statuses.iter().flatten().filter(|it| it.status == "ok");
            usable.map(|it| (format!("{}/{}", module.name, module.provider), it.version.clone()))
        });
        let copy = async |(name, version): (String, String)| {
            self.unless_failed(
                format!("module {name} {version}"),
                self.copy_module(&name, &version).await,
            );
        };
        stream::iter(versions.filter(|it| !here.contains(it)))
            .for_each_concurrent(SIDE_BY_SIDE, copy)
            .await;
        Ok(())
    }

    async fn copy_module(&self, name: &str, version: &str) -> Result<()> {
        let name: ModuleName =
            name.parse().map_err(|error| Problem::invalid(format!("{error}")))?;
        let version = version
            .parse()
            .map_err(|error| Problem::invalid(format!("its version is not valid: {error}")))?;
        let publish = async {
            let url =
                format!("{}{}/{name}/{version}/download", self.source.registry, self.organization);
            let response = self.source.send(Method::GET, &url, None).await?;
            let link = response
                .headers()
                .get("x-terraform-get")
                .and_then(|it| response.url().join(it.to_str().ok()?).ok());
            let link =
                link.ok_or_else(|| Problem::failed("the source gave no link to its files"))?;
            let bytes = self.source.download(link.as_str(), limits::CHECKED_ARCHIVE_BYTES).await?;
            let archive =
                self.client.put(UploadKind::Bundle, &Payload::Bytes(bytes.into())).await?;
            self.client.publish_module(&PublishRequest { name, version, archive }).await
        };
        self.write(publish).await?;
        self.report.lock().module_versions += 1;
        Ok(())
    }
}
