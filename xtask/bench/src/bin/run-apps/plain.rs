//! The operator that a user would write without becalm: `owns`, and an apply of everything in each pass.

use std::{fmt::Debug, io, sync::Arc, time::Duration};

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::Deployment,
        core::v1::{ConfigMap, Secret, Service, ServiceAccount},
    },
    jiff::Timestamp,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::controller::{Action, Config, Controller},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{
    Progress,
    app::{self, App},
};

/// It runs as many passes at once as becalm-operator does.
pub(crate) async fn run(client: Client, progress: &'static Progress) {
    let controller = Controller::new(Api::<App>::all(client.clone()), Default::default())
        .owns(Api::<ConfigMap>::all(client.clone()), Default::default())
        .owns(Api::<Secret>::all(client.clone()), Default::default())
        .owns(Api::<ServiceAccount>::all(client.clone()), Default::default())
        .owns(Api::<Service>::all(client.clone()), Default::default())
        .owns(Api::<Deployment>::all(client.clone()), Default::default())
        .with_config(Config::default().concurrency(16));
    let pass = move |app: Arc<App>, client: Arc<Client>| async move {
        reconcile(&app, &client).await.map_err(io::Error::other)?;
        progress.count(&app);
        io::Result::Ok(Action::await_change())
    };
    let again = |_, _: &_, _| Action::requeue(Duration::from_millis(500));
    controller.run(pass, again, Arc::new(client)).count().await;
}

async fn reconcile(app: &App, client: &Client) -> Result<()> {
    let (config, secret, account, service, deployment) = app::children(app)?;
    apply(client, app, config).await?;
    apply(client, app, secret).await?;
    apply(client, app, account).await?;
    apply(client, app, service).await?;
    let deployment = apply(client, app, deployment).await?;

    let is_ready = deployment.status.is_some_and(|it| it.available_replicas == Some(1));
    let status = if is_ready { "True" } else { "False" };
    let same = app.status.iter().flat_map(|it| &it.conditions).find(|it| it.status == status);
    let since = same.map_or_else(Timestamp::now, |it| it.last_transition_time.0);
    let ready = json!({"type": "Ready", "status": status, "reason": "Deployment", "message": "",
        "lastTransitionTime": since.to_string(), "observedGeneration": app.metadata.generation});
    let patch = json!({"apiVersion": App::api_version(&()), "kind": App::kind(&()),
        "status": {"observedGeneration": app.metadata.generation, "conditions": [ready]}});
    let apps = Api::<App>::namespaced(client.clone(), &app.namespace().unwrap_or_default());
    let params = PatchParams::apply("apps").force();
    apps.patch_status(&app.name_any(), &params, &Patch::Apply(patch)).await?;
    Ok(())
}

async fn apply<K>(client: &Client, app: &App, mut child: K) -> Result<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    K: Clone + Debug + Serialize + DeserializeOwned,
{
    child.owner_references_mut().extend(app.controller_owner_ref(&()));
    let api = Api::<K>::namespaced(client.clone(), &app.namespace().unwrap_or_default());
    let params = PatchParams::apply("apps").force();
    Ok(api.patch(&child.name_any(), &params, &Patch::Apply(&child)).await?)
}
