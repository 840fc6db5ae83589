//! becalm-apply.

mod admitted;
mod bundles;
mod caching;
mod converging;
mod deleting;
mod errors;
mod fighting;
mod gates;
mod getting_there;
mod growing;
mod learning;
mod leftovers;
mod life;
mod lost_answers;
mod migrating;
mod modes;
mod observing;
mod owning;
mod parents;
mod previewing;
mod quiet;
mod recreating;
mod running_once;
mod scene;
mod sets;
mod sharing;
mod soak;
mod stamping;
mod watching;

use std::sync::{Arc, Mutex};

use becalm_apply::{Applier, Apply, Cause, Conflicts, Error, Observation, Outcome};
use becalm_testenv::{Audit, TestServer, User};
use becalm_tests::Cluster;
use futures::future::BoxFuture;
use kube::{
    Client,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    client::Body,
    discovery::Scope,
};
use serde_json::{Value, json};

use crate::{server, typed, yaml};

const US: &str = "us";

/// A namespace, and an applier whose requests and observations can be read back.
struct Stage<'s> {
    server: &'s TestServer,
    namespace: String,
    user: User,
    cluster: Cluster,
    applier: Applier,
    heard: Arc<Mutex<Vec<Observation>>>,
    audit: Mutex<Audit>,
}

impl<'s> Stage<'s> {
    async fn new() -> Self {
        Self::on(server().await).await
    }

    async fn on(server: &'s TestServer) -> Self {
        let namespace = server.namespace().await.unwrap();
        let user = server.superuser(&namespace).await.unwrap();
        let cluster = Cluster::new(server.client());
        let audit = Mutex::new(server.audit());
        let applier = Applier::new(user.client(), US, Conflicts::Force);
        let mut stage =
            Self { server, namespace, user, cluster, applier, heard: Arc::default(), audit };
        stage.restart();
        stage
    }

    fn restart(&mut self) {
        self.restart_with(self.user.client(), Conflicts::Force);
    }

    fn restart_with(&mut self, client: Client, conflicts: Conflicts) {
        let heard = self.heard.clone();
        let listen = move |seen: &Observation| heard.lock().unwrap().push(seen.clone());
        self.applier = Applier::new(client, US, conflicts).observer(listen);
    }

    /// Restarts with a client that runs `act` just before each request with this method.
    fn interfere(
        &mut self,
        method: &'static str,
        act: impl Fn(Cluster, usize) -> BoxFuture<'static, ()> + Send + 'static,
    ) {
        let client = self.user.client();
        let admin = self.server.client();
        let mut count = 0;
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let before = (request.method() == method).then(|| {
                count += 1;
                act(Cluster::new(admin.clone()), count)
            });
            let client = client.clone();
            async move {
                futures::future::OptionFuture::from(before).await;
                client.send(request).await
            }
        });
        self.restart_with(Client::new(service, "default"), Conflicts::Force);
    }

    /// An object in our namespace. If it has no name, it takes the namespace's, which is unique.
    fn object(&self, text: &str) -> Value {
        let mut object = yaml(&text.replace("$NAMESPACE", &self.namespace));
        object["metadata"]["namespace"] = json!(self.namespace);
        if object["metadata"]["name"].is_null() {
            object["metadata"]["name"] = json!(self.namespace);
        }
        object
    }

    fn map(&self, value: &str) -> Value {
        self.object(&format!("{{apiVersion: v1, kind: ConfigMap, data: {{a: '{value}'}}}}"))
    }

    async fn start(&self, object: &Value) -> Apply<'_, DynamicObject> {
        let (plural, is_namespaced) = self.cluster.discover(object).await.unwrap();
        let object: DynamicObject = typed(object.clone());
        let kind = GroupVersionKind::try_from(object.types.clone().unwrap()).unwrap();
        let scope = if is_namespaced { Scope::Namespaced } else { Scope::Cluster };
        self.applier.apply_dynamic(
            &object,
            &ApiResource::from_gvk_with_plural(&kind, &plural),
            scope,
        )
    }

    async fn apply(&self, object: &Value) -> Result<Outcome, Error> {
        self.apply_with(object, |apply| apply).await
    }

    async fn apply_with(
        &self,
        object: &Value,
        options: impl FnOnce(Apply<'_, DynamicObject>) -> Apply<'_, DynamicObject>,
    ) -> Result<Outcome, Error> {
        Ok(options(self.start(object).await).await?.outcome().clone())
    }

    async fn apply_cached(&self, object: &Value, cached: &Value) -> Outcome {
        let cached = Arc::new(typed(cached.clone()));
        self.apply_with(object, |apply| apply.cached(cached)).await.unwrap()
    }

    async fn live(&self, object: &Value) -> Value {
        self.cluster.get(object).await.unwrap()
    }

    async fn edit(&self, object: &Value, patch: Value) -> Value {
        self.cluster.patch(object, &patch, "editor").await.unwrap()
    }

    /// Our requests since the last call, such as `patch 200`.
    async fn requests(&self) -> Vec<String> {
        let audit = self.audit.lock().unwrap().clone();
        let requests = audit.requests().await.unwrap().user(self.user.name());
        *self.audit.lock().unwrap() = self.server.audit();
        requests.iter().map(|r| format!("{} {}", r.verb(), r.code().unwrap())).collect()
    }

    /// Whom the changes since the last call were put down to.
    fn causes(&self) -> Vec<String> {
        let blame = |seen: Observation| match seen.cause()? {
            Cause::Outside { manager, .. } => Some(manager.clone().unwrap_or("someone".into())),
            _ => Some(US.into()),
        };
        self.heard.lock().unwrap().drain(..).filter_map(blame).collect()
    }
}

pub(crate) fn changed(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

#[tokio::test]
async fn misuse_is_refused_before_any_write() {
    use k8s_openapi::api::{core::v1::ConfigMap, scheduling::v1::PriorityClass};

    let stage = Stage::new().await;
    let map = stage.map("1");
    for patch in [
        json!({"metadata": {"name": null}}),
        json!({"metadata": {"namespace": null}}),
        json!({"metadata": {"namespace": "a/secrets/b?"}}),
        json!({"metadata": {"managedFields": [{"manager": "x"}]}}),
    ] {
        let result = stage.applier.apply(&typed::<ConfigMap>(changed(map.clone(), patch))).await;
        assert!(matches!(result, Err(Error::Misuse { .. })), "{result:?}");
    }

    let owner = |namespace: &str, uid: Option<&str>| -> ConfigMap {
        typed(json!({"metadata": {"name": "o", "namespace": namespace, "uid": uid}}))
    };
    let class: PriorityClass = typed(json!({"metadata": {"name": stage.namespace}, "value": 1}));
    let typed_map: ConfigMap = typed(map.clone());
    for (result, reason) in [
        (
            stage.applier.apply(&class).owner(&owner(&stage.namespace, Some("u"))).await.map(drop),
            "is namespaced",
        ),
        (
            stage.applier.apply(&typed_map).owner(&owner("other", Some("u"))).await.map(drop),
            "another namespace",
        ),
        (
            stage.applier.apply(&typed_map).owner(&owner(&stage.namespace, None)).await.map(drop),
            "no uid",
        ),
    ] {
        assert!(
            matches!(&result, Err(e @ Error::InvalidOwner { .. }) if e.to_string().contains(reason))
        );
    }
    assert_eq!(stage.requests().await, [""; 0]);

    let twice = json!({"containers": [{"name": "a", "env": [{"name": "MODE"}, {"name": "MODE"}]}]});
    for result in [
        stage.apply(&crate::deployment(&stage.namespace, twice)).await,
        stage.apply_with(&map, |apply| apply.ignore("spec.replicas")).await,
    ] {
        assert!(matches!(result, Err(Error::Compare { .. })), "{result:?}");
    }
    assert_eq!(stage.requests().await, ["get 404"; 2]);

    let class = stage.applier.apply(&class).await.unwrap().into_object();
    let owned = stage.applier.apply(&typed_map).owner(&*class).await.unwrap().into_object();
    let reference = &owned.metadata.owner_references.as_ref().unwrap()[0];
    assert_eq!(
        (Some(&reference.uid), reference.controller),
        (class.metadata.uid.as_ref(), Some(true))
    );
}
