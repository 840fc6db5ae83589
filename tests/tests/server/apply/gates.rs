//! Servers whose feature gates are not those that becalm-eq's tables assume.

use becalm_apply::Outcome;
use becalm_eq::{Verdict, compare};
use becalm_testenv::TestServer;
use becalm_tests::judge;
use serde_json::{Value, json};

use super::{Fixture, US, changed, quiet::rests};
use crate::deployment;

/// Adds fields to a Deployment's pods. Gives becalm's verdict and the server's, before the apply and
/// after it, and checks that the applier then rests.
async fn add_to_pod(server: &TestServer, fields: Value) -> [(Verdict, Verdict); 2] {
    let fixture = Fixture::on(server).await;
    let plain = deployment(&fixture.namespace, json!({}));
    let gated = changed(plain.clone(), json!({"spec": {"template": {"spec": fields}}}));
    let verdicts = async || {
        let ruling = judge::apply(&fixture.cluster, &gated, US).await.unwrap();
        (compare(&gated, &ruling.live, US).unwrap().verdict(), ruling.verdict)
    };
    assert_eq!(fixture.apply(&plain).await.unwrap(), Outcome::Created);
    let before = verdicts().await;
    fixture.apply(&gated).await.unwrap();
    rests(&fixture, &gated).await;
    [before, verdicts().await]
}

#[tokio::test]
async fn a_field_is_applied_once_whichever_way_its_gate_differs() {
    use Verdict::{Drift, OwnershipOnly, Same};

    // Older servers lack these gates.
    let gates = "--feature-gates=PodLevelResources=false,ImageVolume=true";
    let server =
        TestServer::builder().kubernetes("1.34").api_server_flag(gates).start().await.unwrap();

    let dropped = json!({"resources": {"limits": {"cpu": "1"}}});
    assert_eq!(add_to_pod(&server, dropped).await, [(Drift, OwnershipOnly), (Drift, Same)]);

    let kept = json!({"volumes": [{"name": "model", "image": {"reference": "model:1"}}]});
    assert_eq!(add_to_pod(&server, kept).await, [(OwnershipOnly, Drift), (Same, Same)]);
}
