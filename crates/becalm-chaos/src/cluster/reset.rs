//! Takes the cluster back to its baseline, which is much quicker than starting another.

use std::{sync::Arc, time::Instant};

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Cluster, LIMIT, TICK, kinds, steps};
use crate::{
    Error,
    state::{
        CRDS, Key, State, is_terminating, is_the_control_planes, items, outside_managers, text,
    },
};

const PARALLEL_DELETES: usize = 8;
const LEASES: &str = "/apis/coordination.k8s.io/v1";

impl Cluster {
    pub(crate) async fn reset(&mut self) -> Result<(), Error> {
        let deadline = Instant::now() + LIMIT;
        loop {
            let (state, last_change) = {
                let seen = self.mirror.seen();
                (seen.state.clone(), seen.last_change)
            };
            let extras = extras(&state, &self.baseline);
            // A controller that has not seen the deletion of a workload yet may add one more pod.
            if extras.is_empty() && last_change.elapsed() > TICK * 5 {
                self.restore(&state).await?;
                self.mirror.seen().changes.clear();
                return Ok(());
            }
            if Instant::now() > deadline {
                return Err(Error::cluster("empty the cluster", "objects keep coming or staying"));
            }
            let removals = extras.iter().map(|(key, object)| {
                let is_occupied = extras.iter().any(|(inside, _)| inside.namespace == key.name);
                self.remove(key, object, is_occupied)
            });
            let removals: Vec<_> = removals.collect();
            stream::iter(removals).buffer_unordered(PARALLEL_DELETES).count().await;
            sleep(TICK * 2).await;
        }
    }

    /// Takes the next step towards removing an object. The caller tries again whatever the result.
    async fn remove(&self, key: &Key, object: &Value, is_occupied: bool) -> kube::Result<Value> {
        let url = kinds::url(key, object);
        if is_terminating(object) && !object["metadata"]["finalizers"][0].is_null() {
            self.send("PATCH", &url, &json!({"metadata": {"finalizers": null}})).await
        } else if is_terminating(object) && key.resource == "namespaces" && !is_occupied {
            // The namespace controller would wait five seconds before it looked.
            let mut finalized = object.clone();
            finalized["spec"]["finalizers"] = json!([]);
            self.send("PUT", &format!("{url}/finalize"), &finalized).await
        } else {
            let options = json!({"propagationPolicy": "Background", "gracePeriodSeconds": 0});
            self.send("DELETE", &url, &options).await
        }
    }

    /// Undoes what a run did to the objects that were there before it.
    async fn restore(&mut self, state: &State) -> Result<(), Error> {
        for (key, old) in self.baseline.objects.clone() {
            let mut object = steps::as_new(&old);
            let result = match state.objects.get(&key) {
                _ if key.resource == CRDS => continue,
                Some(live) if outside_managers(live).eq(outside_managers(&old)) => continue,
                Some(live) => {
                    for field in ["resourceVersion", "uid"] {
                        object["metadata"][field] = live["metadata"][field].clone();
                    }
                    self.send("PUT", &kinds::url(&key, &old), &object).await
                }
                None if is_the_control_planes(&old) => continue,
                None => self.send("POST", &kinds::collection_url(&key, &old), &object).await,
            };
            let action = format!("restore {key}");
            let restored = result.map_err(|_| Error::cluster(&action, "the server refuses"))?;
            self.until(&action, |seen| seen.has_reached(&key, &restored)).await?;
            self.baseline.objects.insert(key, Arc::new(restored));
        }
        Ok(())
    }

    /// Deletes the operator's Leases, so that its next start need not wait for them to lapse.
    pub(crate) async fn release_leases(&self) -> Result<(), Error> {
        let url = format!("{LEASES}/leases?labelSelector=!apiserver.kubernetes.io/identity");
        let leases = self.send("GET", &url, &Value::Null).await;
        let leases = leases.map_err(|error| Error::cluster("list the Leases", error))?;
        for lease in items(&leases["items"]) {
            let namespace = &lease["metadata"]["namespace"];
            let name = &lease["metadata"]["name"];
            let url = format!("{LEASES}/namespaces/{}/leases/{}", text(namespace), text(name));
            // The garbage collector may have been quicker.
            drop(self.send("DELETE", &url, &Value::Null).await);
        }
        Ok(())
    }
}

/// The objects that a run has added. The control plane would bring its own fixtures back at once.
fn extras<'a>(state: &'a State, baseline: &State) -> Vec<(&'a Key, &'a Arc<Value>)> {
    let is_fixture = |key: &Key, object: &Value| {
        let stays = match key.resource.as_str() {
            "configmaps" | "serviceaccounts" => {
                let namespace = Key::new("namespaces", "", &key.namespace);
                let is_live = state.objects.get(&namespace).is_some_and(|it| !is_terminating(it));
                is_live || baseline.objects.contains_key(&namespace)
            }
            "persistentvolumes" => false,
            _ => key.namespace.is_empty(),
        };
        stays && is_the_control_planes(object)
    };
    let is_extra = |(key, object): &(&Key, &Arc<Value>)| match baseline.objects.get(key) {
        Some(_) => is_terminating(object),
        None => !is_fixture(key, object) && !is_installed(object, state, baseline),
    };
    state.objects.iter().filter(is_extra).collect()
}

/// Whether this is the ReplicaSet, the pod or the like of a workload that the set-up installed.
fn is_installed(object: &Value, state: &State, baseline: &State) -> bool {
    let owns = |owner: &Value, dependent: &Value| {
        let mut references = items(&dependent["metadata"]["ownerReferences"]);
        references.any(|reference| reference["uid"] == owner["metadata"]["uid"])
    };
    let is_from_baseline = |dependent: &Value| baseline.objects().any(|it| owns(it, dependent));
    is_the_control_planes(object)
        && (is_from_baseline(object)
            || state.objects().any(|owner| owns(owner, object) && is_from_baseline(owner)))
}
