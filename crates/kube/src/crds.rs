//! The CustomResourceDefinitions, made from the types.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition as Column, CustomResourceDefinition, JSON,
};
use kube::CustomResourceExt;
use serde_json::json;
use tfleet_types::Problem;

use crate::Result;
use crate::kinds::{ClusterProviderConfig, ProviderConfig, each_managed_kind};

pub(crate) fn as_yaml() -> Result<String> {
    let configs = [ProviderConfig::crd(), ClusterProviderConfig::crd()];
    let managed = each_managed_kind!(K => finished(K::crd(), "managed"));
    let mut yaml = "# Printed by `tfleet-kube crds`. `make crds` writes it again.\n".to_owned();
    for crd in configs.map(|crd| finished(crd, "provider")).iter().chain(&managed) {
        let text =
            serde_saphyr::to_string(crd).map_err(|error| Problem::failed(error.to_string()))?;
        yaml += &format!("---\n{text}");
    }
    Ok(yaml)
}

fn column(name: &str, kind: &str, json_path: &str) -> Column {
    Column {
        name: name.into(),
        type_: kind.into(),
        json_path: json_path.into(),
        ..Column::default()
    }
}

/// Adds the categories, printer columns and default status that all kinds share.
fn finished(mut crd: CustomResourceDefinition, category: &str) -> CustomResourceDefinition {
    crd.spec.names.categories = Some(["crossplane", category, "tfleet"].map(Into::into).into());
    let of_condition =
        |kind: &str, field: &str| format!(".status.conditions[?(@.type=='{kind}')].{field}");
    for version in &mut crd.spec.versions {
        let mut columns: Vec<_> = ["Synced", "Ready"]
            .map(|kind| column(kind, "string", &of_condition(kind, "status")))
            .into();
        columns.extend(version.additional_printer_columns.take().into_iter().flatten());
        columns.push(column("Age", "date", ".metadata.creationTimestamp"));
        let wide = |column: Column| Column { priority: Some(1), ..column };
        if category == "managed" {
            columns.push(wide(column(
                "External-Name",
                "string",
                r".metadata.annotations.crossplane\.io/external-name",
            )));
        }
        columns.push(wide(column("Error", "string", &of_condition("Synced", "message"))));
        version.additional_printer_columns = Some(columns);

        // Flux treats a resource that has no status as healthy, so give it a default status.
        let schema = version.schema.as_mut().and_then(|it| it.open_api_v3_schema.as_mut());
        if let Some(status) = schema.and_then(|it| it.properties.as_mut()?.get_mut("status")) {
            status.default = Some(JSON(json!({"observedGeneration": -1})));
        }
    }
    crd
}
