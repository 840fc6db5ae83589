//! Every test that needs an API server. They are one binary, so that they can share one.

mod equality;
mod harness;

use becalm_testenv::TestServer;
use serde_json::Value;

async fn server() -> &'static TestServer {
    TestServer::shared().await.unwrap()
}

/// One object from YAML.
fn yaml(text: &str) -> Value {
    becalm_tests::manifests::from_yaml(text).unwrap().remove(0)
}

fn typed<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// The message of the panic that a future must end in.
async fn panic_message(future: impl Future<Output = ()>) -> String {
    let outcome = futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(future)).await;
    *outcome.expect_err("it should have panicked").downcast().unwrap()
}
