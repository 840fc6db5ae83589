//! Installs a CRD, and waits until its kind can be used.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams},
};
use tokio::time::{Instant, sleep};

use crate::{Error, TestServer, probe::silently};

const LIMIT: Duration = Duration::from_secs(30);
const INTERVAL: Duration = Duration::from_millis(25);

impl TestServer {
    /// Applies a CRD, and returns once each of its served versions is in discovery and answers. If
    /// the garbage collector runs, it knows the kind by then too. If a CRD of this name is being
    /// deleted, it first waits until that one has gone.
    ///
    /// # Errors
    /// If the server refuses it, if the old one stays for 30 seconds, or if the new one is not served
    /// within 30 seconds.
    pub async fn install_crd(&self, crd: &CustomResourceDefinition) -> Result<(), Error> {
        let client = self.client();
        let name = crd.name_any();
        apply_when_free(&client, crd).await?;
        let deadline = Instant::now() + LIMIT;
        while let Err(reason) = silently(served(&client, crd)).await {
            if Instant::now() > deadline {
                return Err(Error::CrdNotServed { name, reason: reason.to_string() });
            }
            sleep(INTERVAL).await;
        }
        if crd.spec.versions.iter().any(|version| version.served) {
            self.plane.restart_collector(&crd.spec.names.plural).await?;
        }
        Ok(())
    }
}

/// The server accepts an apply to a CRD that is being deleted, and deletes it all the same.
async fn apply_when_free(client: &Client, crd: &CustomResourceDefinition) -> Result<(), Error> {
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let name = crd.name_any();
    let params = PatchParams::apply("becalm-testenv").force();
    let deadline = Instant::now() + LIMIT;
    let failed = || Error::request(format!("apply the CRD {name}"));
    loop {
        let mut stored = crds.get_opt(&name).await.map_err(failed())?;
        if stored.as_ref().is_none_or(|old| old.metadata.deletion_timestamp.is_none()) {
            stored = Some(crds.patch(&name, &params, &Patch::Apply(crd)).await.map_err(failed())?);
        }
        let Some(old) = stored.filter(|it| it.metadata.deletion_timestamp.is_some()) else {
            return Ok(());
        };
        if Instant::now() > deadline {
            let reason = format!(
                "an earlier CRD of this name is still being deleted after {LIMIT:?}, held by {}; \
                 does one of its objects have a finalizer?",
                old.finalizers().join(", ")
            );
            return Err(Error::CrdNotServed { name, reason });
        }
        sleep(INTERVAL).await;
    }
}

async fn served(client: &Client, crd: &CustomResourceDefinition) -> Result<(), crate::Cause> {
    let names = &crd.spec.names;
    for version in crd.spec.versions.iter().filter(|version| version.served) {
        let kind = GroupVersionKind::gvk(&crd.spec.group, &version.name, &names.kind);
        let discovered = client.list_api_group_resources(&kind.api_version()).await?;
        if !discovered.resources.iter().any(|resource| resource.name == names.plural) {
            return Err("it is not in discovery; do its names clash with another CRD's?".into());
        }
        let resource = ApiResource::from_gvk_with_plural(&kind, &names.plural);
        let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
        api.list_metadata(&ListParams::default().limit(1)).await?;
    }
    Ok(())
}
