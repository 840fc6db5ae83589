//! Deletes the object, once its replacement is known to be valid.

use std::net::IpAddr;

use becalm_eq::Diff;
use kube::{
    api::{DeleteParams, Preconditions},
    core::{ApiResource, GroupVersionKind},
};
use serde_json::Value;

use super::{Call, Deletion, Live, Object};
use crate::{Error, Recreate, Target, refusal, run::wire::Wire};

impl Call<'_> {
    pub(super) async fn delete<K: Object>(
        &mut self,
        live: &Live<K>,
        predicted: &Diff,
        recreate: &Recreate,
        fields: Vec<String>,
    ) -> Result<(), Error> {
        let body = self.body(None)?;
        match self.wire().dry_run_create(&body).await {
            // The name is checked last, so this says that all else is in order.
            Err(kube::Error::Api(status)) if status.is_already_exists() => {}
            Err(kube::Error::Api(status)) if refusal::is_held(&status) => {
                let (object, message) = (self.target.to_string(), status.message);
                return Err(Error::HeldByOldObject { object, fields, message });
            }
            Err(error) => return Err(refusal::into_error(error, self.target)),
            // The old object has gone meanwhile.
            Ok(_) => return Ok(()),
        }
        self.check_cluster_ips(&body, &live.raw, &fields).await?;

        let (metadata, should_exist) = (live.typed.meta(), self.memory.should_exist);
        let (uid, resource_version) = (metadata.uid.clone(), metadata.resource_version.clone());
        let params = DeleteParams {
            preconditions: Some(Preconditions { uid: uid.clone(), resource_version }),
            propagation_policy: Some(recreate.propagation.clone()),
            ..Default::default()
        };
        self.memory.should_exist = false;
        match self.wire().delete(&params).await {
            Ok(_) => {
                let seen = self.memory.seen.take();
                let cause = self.cause(seen, metadata, predicted);
                self.deletion = Some(Deletion { cause, fields, uid });
                Ok(())
            }
            Err(error) => {
                if matches!(&error, kube::Error::Api(status) if status.code < 500) {
                    self.memory.should_exist = should_exist;
                }
                self.unless_gone(error)
            }
        }
    }

    /// A dry run takes a Service's fixed address to be free, where the real create would fail.
    async fn check_cluster_ips(
        &self,
        body: &Value,
        live: &Value,
        fields: &[String],
    ) -> Result<(), Error> {
        if (self.target.group(), self.target.kind()) != ("", "Service") {
            return Ok(());
        }
        let kind = GroupVersionKind::gvk("networking.k8s.io", "v1", "IPAddress");
        for address in cluster_ips(body) {
            let object = self.target.to_string();
            let message = format!("the clusterIP {address} is already allocated");
            if cluster_ips(live).any(|held| held == address) {
                return Err(Error::HeldByOldObject { object, fields: fields.into(), message });
            }
            let resource = ApiResource::from_gvk_with_plural(&kind, "ipaddresses");
            let target = &Target { resource, namespace: None, name: address.to_string() };
            // Without the right to look, the dry run's word stands.
            if let Ok(Some(_)) = (Wire { applier: self.applier, target }).read().await {
                return Err(Error::Invalid {
                    object,
                    fields: vec!["spec.clusterIP".into()],
                    message,
                });
            }
        }
        Ok(())
    }
}

fn cluster_ips(service: &Value) -> impl Iterator<Item = IpAddr> {
    let listed = service["spec"]["clusterIPs"].as_array().into_iter().flatten();
    listed.chain([&service["spec"]["clusterIP"]]).filter_map(|text| text.as_str()?.parse().ok())
}
