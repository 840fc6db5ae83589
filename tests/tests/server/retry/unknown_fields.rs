//! A Rust type that is older than the object.

use becalm_retry::{Error, Retry};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api,
    api::{ApiResource, NotUsed, Object},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Fixture, store_counter};
use crate::{deployment, typed};

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Spec {
    template: Template,
    strategy: Option<serde_json::Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Template {
    spec: Pod,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Pod {
    containers: Vec<Container>,
    #[serde(skip_serializing_if = "Option::is_none")]
    os: Option<serde_json::Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Container {
    name: String,
    image: String,
}

type Old = Object<Spec, NotUsed>;

#[tokio::test]
async fn unknown_fields_survive_in_items_that_move() {
    for is_cached in [false, true] {
        let fixture = Fixture::new().await;
        store_counter(&fixture).await;
        let container = |name: &str| json!({"name": name, "image": "app:1", "args": [name]});
        let pod = json!({"hostname": "kept", "containers": [container("a"), container("b"), container("c")]});
        let web = deployment(&fixture.namespace, pod);
        let cached: Old = typed(fixture.cluster.apply(&web, "setup").await.unwrap());
        let resource = ApiResource::erase::<Deployment>(&());
        let api = Api::<Old>::namespaced_with(fixture.user.client(), &fixture.namespace, &resource);
        let update = async |cached: &Old, change: fn(&mut Pod)| {
            let change = |object: &mut Old| change(&mut object.spec.template.spec);
            match is_cached {
                true => Retry::new().update(&api, cached, change).await,
                false => Retry::new().update(&api, "web", change).await,
            }
        };

        let first = update(&cached, |pod| {
            pod.containers.remove(0);
            pod.containers[1].image = "app:2".into();
            pod.os = Some(json!({"name": "linux"}));
        });
        let first = first.await.unwrap().into_object();
        let second = update(&first, |pod| {
            pod.containers.reverse();
            pod.containers.insert(1, Container { name: "new".into(), image: "app:3".into() });
        });
        let second = second.await.unwrap().into_object();
        assert_eq!(fixture.requests().await.len(), if is_cached { 2 } else { 4 });

        let renamed = update(&second, |pod| pod.containers[2].name = "renamed".into()).await;
        let Err(Error::UnmatchedItem { pointer, .. }) = renamed else { panic!("{renamed:?}") };
        assert_eq!(pointer, "/spec/template/spec/containers/2");

        let pod = &fixture.cluster.get(&web).await.unwrap()["spec"]["template"]["spec"];
        let containers = pod["containers"].as_array().unwrap().iter();
        assert_eq!(
            containers.map(|c| json!([c["name"], c["image"], c["args"]])).collect::<Vec<_>>(),
            [
                json!(["c", "app:2", ["c"]]),
                json!(["new", "app:3", null]),
                json!(["b", "app:1", ["b"]])
            ],
        );
        assert_eq!((&pod["hostname"], &pod["os"]["name"]), (&json!("kept"), &json!("linux")));
    }
}
