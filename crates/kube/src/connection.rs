//! The connection Secret, to which a resource writes its outputs or its token.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::PostParams;
use tfleet_types::{Problem, limits};

use crate::Result;
use crate::context::{Namespace, Object, ask};

const TYPE: &str = "connection.crossplane.io/v1alpha1";
const SECRET_BYTES: u64 = 1 << 20;
/// The annotation that holds the controller's own metadata about the Secret's data, as JSON.
const NOTE: &str = "tfleet.io/note";

pub(crate) struct Connection<'a> {
    namespace: &'a Namespace,
    /// Has no resource version if the Secret has not been created yet.
    secret: Secret,
}

impl<'a> Connection<'a> {
    /// Refuses a Secret that `owner` did not make.
    pub(crate) async fn open<K: Object>(
        namespace: &'a Namespace,
        owner: &K,
        name: &str,
    ) -> Result<Self> {
        let Some(secret) = namespace.find::<Secret>(name).await? else {
            let mut secret = Secret { type_: Some(TYPE.into()), ..Secret::default() };
            secret.metadata.name = Some(name.to_owned());
            secret.owner_references_mut().extend(owner.controller_owner_ref(&()));
            return Ok(Self { namespace, secret });
        };
        if !secret.owner_references().iter().any(|it| Some(&it.uid) == owner.meta().uid.as_ref()) {
            return Err(Problem::conflict(format!(
                "Secret `{name}` already exists, and this resource does not own it"
            ))
            .hint("delete it, or name another in `writeConnectionSecretToRef`"));
        }
        Ok(Self { namespace, secret })
    }

    pub(crate) fn version(&self) -> Option<String> {
        self.secret.resource_version()
    }

    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        str::from_utf8(&self.secret.data.as_ref()?.get(key)?.0).ok()
    }

    pub(crate) fn note<T: serde::de::DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.secret.annotations().get(NOTE)?).ok()
    }

    /// Fails with a conflict if the Secret has changed since it was read.
    pub(crate) async fn write(
        &mut self,
        data: BTreeMap<String, String>,
        note: &impl serde::Serialize,
    ) -> Result<()> {
        let size: usize = data.values().map(String::len).sum();
        limits::check("the connection Secret", size as u64, SECRET_BYTES)?;
        let mut secret = self.secret.clone();
        let data: BTreeMap<_, _> =
            data.into_iter().map(|(key, text)| (key, ByteString(text.into()))).collect();
        secret.data = Some(data).filter(|data| !data.is_empty());
        secret.annotations_mut().insert(NOTE.into(), serde_json::json!(note).to_string());
        let (api, params) = (self.namespace.api::<Secret>(), PostParams::default());
        self.secret = match self.version() {
            _ if secret == self.secret => return Ok(()),
            Some(_) => ask(api.replace(&secret.name_any(), &params, &secret)).await?,
            None => ask(api.create(&params, &secret)).await?,
        };
        Ok(())
    }
}
