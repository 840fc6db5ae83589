//! Requests for objects of any kind, as plain JSON: a typed client would hide what the server says.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result};
use kube::Client;
use serde_json::Value;

const JSON: &str = "application/json";
const APPLY: &str = "application/apply-patch+yaml";

#[derive(Clone)]
struct Resource {
    plural: String,
    namespaced: bool,
}

/// A client that finds each object's URL by discovery.
pub struct Cluster {
    client: Client,
    resources: Mutex<HashMap<(String, String), Resource>>,
}

fn text<'v>(object: &'v Value, pointer: &str) -> Result<&'v str> {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .with_context(|| format!("the object has no {pointer}"))
}

fn prefix(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

impl Cluster {
    /// Wraps a client.
    pub fn new(client: Client) -> Self {
        Self { client, resources: Mutex::default() }
    }

    /// Reads any path.
    pub async fn get_path(&self, path: &str) -> Result<Value> {
        Ok(self.client.request(http::Request::get(path).body(Vec::new())?).await?)
    }

    /// Whether the object's kind lives in namespaces.
    pub async fn is_namespaced(&self, object: &Value) -> Result<bool> {
        Ok(self.resource(object).await?.namespaced)
    }

    /// The plural of the object's kind, and whether that lives in namespaces.
    pub async fn discover(&self, object: &Value) -> Result<(String, bool)> {
        self.resource(object).await.map(|found| (found.plural, found.namespaced))
    }

    /// Reads the stored object.
    pub async fn get(&self, object: &Value) -> Result<Value> {
        self.get_path(&self.url(object).await?).await
    }

    /// Applies with force.
    pub async fn apply(&self, object: &Value, manager: &str) -> Result<Value> {
        self.send("PATCH", object, &format!("force=true&fieldManager={manager}"), APPLY, object)
            .await
    }

    /// What [`apply`](Self::apply) would return.
    pub async fn dry_run_apply(&self, object: &Value, manager: &str) -> Result<Value> {
        self.send(
            "PATCH",
            object,
            &format!("force=true&dryRun=All&fieldManager={manager}"),
            APPLY,
            object,
        )
        .await
    }

    /// Replaces the stored object.
    pub async fn replace(&self, object: &Value, manager: &str) -> Result<Value> {
        self.send("PUT", object, &format!("fieldManager={manager}"), JSON, object).await
    }

    /// What [`replace`](Self::replace) would return.
    pub async fn dry_run_replace(&self, object: &Value) -> Result<Value> {
        self.send("PUT", object, "dryRun=All", JSON, object).await
    }

    /// Creates the object.
    pub async fn create(&self, object: &Value, manager: &str) -> Result<Value> {
        self.post(object, &format!("fieldManager={manager}")).await
    }

    /// What [`create`](Self::create) would return.
    pub async fn dry_run_create(&self, object: &Value) -> Result<Value> {
        self.post(object, "dryRun=All").await
    }

    async fn post(&self, object: &Value, query: &str) -> Result<Value> {
        let request = http::Request::post(format!("{}?{query}", self.collection(object).await?));
        Ok(self
            .client
            .request(request.header("content-type", JSON).body(serde_json::to_vec(object)?)?)
            .await?)
    }

    /// Sends an RFC 6902 patch if `patch` is a list, and a merge patch otherwise.
    pub async fn patch(&self, object: &Value, patch: &Value, manager: &str) -> Result<Value> {
        let media = if patch.is_array() {
            "application/json-patch+json"
        } else {
            "application/merge-patch+json"
        };
        self.send("PATCH", object, &format!("fieldManager={manager}"), media, patch).await
    }

    /// Deletes, without waiting for dependants.
    pub async fn delete(&self, object: &Value) -> Result<Value> {
        let options =
            serde_json::json!({"propagationPolicy": "Background", "gracePeriodSeconds": 0});
        self.delete_with(object, &options).await
    }

    /// Deletes with these `DeleteOptions`.
    pub async fn delete_with(&self, object: &Value, options: &Value) -> Result<Value> {
        self.send("DELETE", object, "", JSON, options).await
    }

    async fn send(
        &self,
        method: &str,
        object: &Value,
        query: &str,
        media: &str,
        body: &Value,
    ) -> Result<Value> {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}?{query}", self.url(object).await?))
            .header("content-type", media)
            .body(serde_json::to_vec(body)?)?;
        Ok(self.client.request(request).await?)
    }

    async fn url(&self, object: &Value) -> Result<String> {
        Ok(format!("{}/{}", self.collection(object).await?, text(object, "/metadata/name")?))
    }

    async fn collection(&self, object: &Value) -> Result<String> {
        let Resource { plural, namespaced } = self.resource(object).await?;
        let prefix = prefix(text(object, "/apiVersion")?);
        Ok(if namespaced {
            format!(
                "{prefix}/namespaces/{}/{plural}",
                text(object, "/metadata/namespace").unwrap_or("default")
            )
        } else {
            format!("{prefix}/{plural}")
        })
    }

    async fn resource(&self, object: &Value) -> Result<Resource> {
        let api_version = text(object, "/apiVersion")?;
        let kind = text(object, "/kind")?;
        let key = (api_version.to_owned(), kind.to_owned());
        let known = || self.resources.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(resource) = known().get(&key) {
            return Ok(resource.clone());
        }
        let not_served = || format!("the server has no {kind} in {api_version}");
        let list = self.get_path(&prefix(api_version)).await.with_context(not_served)?;
        let resource = list["resources"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|resource| resource["kind"] == kind)
            .find_map(|resource| {
                let plural = resource["name"].as_str().filter(|name| !name.contains('/'))?.into();
                Some(Resource { plural, namespaced: resource["namespaced"] == true })
            })
            .with_context(not_served)?;
        known().insert(key, resource.clone());
        Ok(resource)
    }
}
