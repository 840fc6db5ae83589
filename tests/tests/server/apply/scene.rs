//! A [`Stage`] on the cluster with controllers.

use std::ops::{Deref, DerefMut};

use becalm_apply::{Applied, Apply, Conflicts, Error};
use becalm_testenv::{Fault, Proxy};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::Stage;
use crate::{cluster, lab::Lab, typed};

pub(super) struct Scene {
    pub(super) stage: Stage<'static>,
    pub(super) lab: Lab<'static>,
}

impl Deref for Scene {
    type Target = Stage<'static>;

    fn deref(&self) -> &Self::Target {
        &self.stage
    }
}

impl DerefMut for Scene {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.stage
    }
}

impl Scene {
    pub(super) async fn new() -> Self {
        Self::of(Stage::on(cluster().await).await)
    }

    /// On the server without controllers.
    pub(super) async fn bare() -> Self {
        Self::of(Stage::new().await)
    }

    pub(super) fn of(stage: Stage<'static>) -> Self {
        let cluster = becalm_tests::Cluster::new(stage.server.client());
        Self {
            lab: Lab { server: stage.server, cluster, namespace: stage.namespace.clone() },
            stage,
        }
    }

    pub(super) async fn parent(&self, name: &str) -> ConfigMap {
        typed(self.lab.put(&self.lab.object("v1", "ConfigMap", name)).await)
    }

    pub(super) async fn applied(
        &self,
        object: &Value,
        options: impl FnOnce(Apply<'_, DynamicObject>) -> Apply<'_, DynamicObject>,
    ) -> Result<Applied<DynamicObject>, Error> {
        options(self.start(object).await).await
    }

    pub(super) async fn uid(&self, object: &Value) -> Value {
        self.live(object).await["metadata"]["uid"].take()
    }

    /// Our requests since the last look that stored something, such as `delete secrets`.
    pub(super) async fn writes(&self) -> Vec<String> {
        let audit = std::mem::replace(&mut *self.audit.lock().unwrap(), self.server.audit());
        let writes = audit.requests().await.unwrap().user(self.user.name()).writes();
        let accepted = writes.iter().filter(|write| write.code() < Some(300));
        accepted.map(|write| format!("{} {}", write.verb(), write.resource().unwrap())).collect()
    }

    /// Restarts with a client whose write of this number goes wrong.
    pub(super) async fn restart_faulty(&mut self, number: usize, fault: Fault) -> Proxy {
        let proxy = self.server.proxy(&self.user).await.unwrap();
        proxy.intercept_write(number, fault);
        self.restart_with(proxy.client(), Conflicts::Force);
        proxy
    }

    /// Restarts as a user who has only these rights in the namespace.
    pub(super) async fn restart_limited(&mut self, rules: Value) {
        let name = format!("limited-{}", self.namespace);
        let rbac = |kind| self.lab.object("rbac.authorization.k8s.io/v1", kind, &name);
        let mut rules: Vec<Value> = typed(rules);
        rules.push(json!({"apiGroups": [""], "resources": ["podtemplates"], "verbs": ["list"]}));
        self.lab.put(&super::changed(rbac("Role"), json!({"rules": rules}))).await;
        let binding = json!({"roleRef": {"kind": "Role", "name": name}, "subjects": [{"kind": "User", "name": name}]});
        self.lab.put(&super::changed(rbac("RoleBinding"), binding)).await;
        self.stage.user = self.server.user(&name).await.unwrap();
        let limited = becalm_tests::Cluster::new(self.user.client());
        let path = format!("/api/v1/namespaces/{}/podtemplates", self.namespace);
        becalm_tests::eventually("the role counts", async || {
            Ok(limited.get_path(&path).await.ok())
        })
        .await
        .unwrap();
        self.restart();
    }
}

/// The sentences of what remains.
pub(super) fn remaining(applied: &Applied<DynamicObject>) -> Vec<String> {
    applied.remaining().iter().map(ToString::to_string).collect()
}
