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
mod sets;
mod sharing;
mod soak;
mod stamping;
mod watching;

use becalm_apply::{Applied, Error};
use becalm_tests::{fixture::US, manifests::changed};
use kube::api::DynamicObject;
use serde_json::json;

use crate::{Fixture, typed};

/// The sentences of what remains.
fn remaining(applied: &Applied<DynamicObject>) -> Vec<String> {
    applied.remaining().iter().map(ToString::to_string).collect()
}

#[tokio::test]
async fn misuse_is_refused_before_any_write() {
    use k8s_openapi::api::{core::v1::ConfigMap, scheduling::v1::PriorityClass};

    let fixture = Fixture::new().await;
    let map = fixture.config_map("1");
    for patch in [
        json!({"metadata": {"name": null}}),
        json!({"metadata": {"namespace": null}}),
        json!({"metadata": {"namespace": "a/secrets/b?"}}),
        json!({"metadata": {"managedFields": [{"manager": "x"}]}}),
    ] {
        let result = fixture.applier.apply(&typed::<ConfigMap>(changed(map.clone(), patch))).await;
        assert!(matches!(result, Err(Error::Misuse { .. })), "{result:?}");
    }

    let owner = |namespace: &str, uid: Option<&str>| -> ConfigMap {
        typed(json!({"metadata": {"name": "o", "namespace": namespace, "uid": uid}}))
    };
    let class: PriorityClass = typed(json!({"metadata": {"name": fixture.namespace}, "value": 1}));
    let typed_map: ConfigMap = typed(map.clone());
    for (result, reason) in [
        (
            fixture
                .applier
                .apply(&class)
                .owner(&owner(&fixture.namespace, Some("u")))
                .await
                .map(drop),
            "is namespaced",
        ),
        (
            fixture.applier.apply(&typed_map).owner(&owner("other", Some("u"))).await.map(drop),
            "another namespace",
        ),
        (
            fixture
                .applier
                .apply(&typed_map)
                .owner(&owner(&fixture.namespace, None))
                .await
                .map(drop),
            "no uid",
        ),
    ] {
        assert!(
            matches!(&result, Err(e @ Error::InvalidOwner { .. }) if e.to_string().contains(reason))
        );
    }
    assert_eq!(fixture.requests().await, [""; 0]);

    let twice = json!({"containers": [{"name": "a", "env": [{"name": "MODE"}, {"name": "MODE"}]}]});
    for result in [
        fixture.apply(&crate::deployment(&fixture.namespace, twice)).await,
        fixture.apply_with(&map, |apply| apply.ignore("spec.replicas")).await,
    ] {
        assert!(matches!(result, Err(Error::Compare { .. })), "{result:?}");
    }
    assert_eq!(fixture.requests().await, ["get 404"; 2]);

    let class = fixture.applier.apply(&class).await.unwrap().into_object();
    let owned = fixture.applier.apply(&typed_map).owner(&*class).await.unwrap().into_object();
    let reference = &owned.metadata.owner_references.as_ref().unwrap()[0];
    assert_eq!(
        (Some(&reference.uid), reference.controller),
        (class.metadata.uid.as_ref(), Some(true))
    );
}
