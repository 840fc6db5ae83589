//! A namespace of a test's own, with short ways to make and watch objects in it.

use becalm_testenv::{TestServer, Wait};
use becalm_tests::{Cluster, eventually};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, TypeMeta},
};
use serde_json::{Value, json};

use crate::typed;

pub(crate) struct Lab<'s> {
    pub(crate) server: &'s TestServer,
    /// The administrator's client.
    pub(crate) cluster: Cluster,
    pub(crate) namespace: String,
}

impl Lab<'static> {
    /// On the shared cluster with controllers.
    pub(crate) async fn new() -> Self {
        Self::on(crate::cluster().await).await
    }
}

impl<'s> Lab<'s> {
    pub(crate) async fn on(server: &'s TestServer) -> Self {
        let namespace = server.namespace().await.unwrap();
        Self { server, cluster: Cluster::new(server.client()), namespace }
    }

    pub(crate) fn object(&self, api_version: &str, kind: &str, name: &str) -> Value {
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": self.namespace}})
    }

    pub(crate) fn pod(&self, name: &str) -> Value {
        let mut pod = self.object("v1", "Pod", name);
        pod["spec"] = json!({"containers": [{"name": "app", "image": "app:1"}]});
        pod
    }

    pub(crate) fn job(&self, name: &str, image: &str) -> Value {
        let mut job = self.object("batch/v1", "Job", name);
        job["spec"]["template"]["spec"] =
            json!({"restartPolicy": "Never", "containers": [{"name": "app", "image": image}]});
        job
    }

    /// A Deployment, StatefulSet or DaemonSet whose pods have the label `app: NAME`.
    pub(crate) fn workload(&self, kind: &str, name: &str) -> Value {
        let mut workload = self.object("apps/v1", kind, name);
        let labels = json!({"app": name});
        let template = json!({"metadata": {"labels": labels}, "spec": self.pod(name)["spec"]});
        workload["spec"] = json!({"selector": {"matchLabels": labels}, "template": template});
        workload
    }

    pub(crate) fn stateful_set(&self, name: &str, replicas: u32, size: &str) -> Value {
        let mut set = self.workload("StatefulSet", name);
        set["spec"]["replicas"] = json!(replicas);
        set["spec"]["serviceName"] = json!(name);
        set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}}]);
        set
    }

    /// Applies as the manager `setup`.
    pub(crate) async fn put(&self, object: &Value) -> Value {
        self.cluster.apply(object, "setup").await.unwrap()
    }

    pub(crate) async fn get(&self, object: &Value) -> Value {
        self.cluster.get(object).await.unwrap()
    }

    /// Patches as the manager `editor`.
    pub(crate) async fn patch(&self, object: &Value, patch: Value) -> Value {
        self.cluster.patch(object, &patch, "editor").await.unwrap()
    }

    pub(crate) async fn delete(&self, object: &Value, policy: &str) -> Value {
        self.cluster.delete_with(object, &json!({"propagationPolicy": policy})).await.unwrap()
    }

    pub(crate) async fn resource(&self, object: &Value) -> (ApiResource, bool) {
        let (plural, is_namespaced) = self.cluster.discover(object).await.unwrap();
        let kind = GroupVersionKind::try_from(typed::<TypeMeta>(object.clone())).unwrap();
        (ApiResource::from_gvk_with_plural(&kind, &plural), is_namespaced)
    }

    pub(crate) async fn api(&self, object: &Value) -> Api<DynamicObject> {
        match self.resource(object).await {
            (resource, true) => {
                Api::namespaced_with(self.server.client(), &self.namespace, &resource)
            }
            (resource, false) => Api::all_with(self.server.client(), &resource),
        }
    }

    pub(crate) async fn wait(&self, object: &Value) -> Wait<DynamicObject> {
        self.server.wait(&self.api(object).await, object["metadata"]["name"].as_str().unwrap())
    }

    pub(crate) async fn until(&self, object: &Value, test: impl Fn(&Value) -> bool) -> Value {
        let found = self.wait(object).await.until(|found| test(&json!(found))).await;
        let mut found = json!(found.unwrap_or_else(|error| panic!("{error}")));
        // The items of a list have no type of their own.
        found["apiVersion"] = object["apiVersion"].clone();
        found["kind"] = object["kind"].clone();
        found
    }

    pub(crate) async fn until_gone(&self, object: &Value) {
        self.wait(object).await.until_gone().await.unwrap_or_else(|error| panic!("{error}"));
    }

    /// The namespace's objects of a core kind.
    pub(crate) async fn list(&self, plural: &str) -> Vec<Value> {
        let path = format!("/api/v1/namespaces/{}/{plural}", self.namespace);
        typed(self.cluster.get_path(&path).await.unwrap()["items"].take())
    }

    pub(crate) async fn until_pods(&self, test: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        let probe = async || Ok(Some(self.list("pods").await).filter(|pods| test(pods)));
        eventually("the pods are as expected", probe).await.unwrap()
    }

    /// The collector sees the objects of a kind in order, so it knows of `child` once it has removed a
    /// later one whose owner never existed.
    pub(crate) async fn until_collector_knows_of(&self, child: &Value) {
        let mut stray = child.clone();
        stray["metadata"] = json!({"name": "stray", "namespace": self.namespace, "ownerReferences":
            [{"apiVersion": "v1", "kind": "ConfigMap", "name": "nobody", "uid": "none"}]});
        self.until_gone(&self.put(&stray).await).await;
    }
}
