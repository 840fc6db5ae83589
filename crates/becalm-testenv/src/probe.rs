//! Asks a control plane that is starting whether it is up.

use k8s_openapi::api::{core::v1::Namespace, networking::v1::ServiceCIDR};
use kube::{Api, Client};
use tracing::{instrument::WithSubscriber, subscriber::NoSubscriber};

use crate::{Error, User, binaries::minor_in, user::Endpoint};

/// The first version that serves ServiceCIDRs as v1.
const SERVICE_CIDRS_SINCE: u32 = 33;

/// kube logs each failed request as an error, and these are expected to fail for a while.
pub(crate) async fn silently<T>(requests: impl Future<Output = T>) -> T {
    requests.with_subscriber(NoSubscriber::new()).await
}

/// The administrator and the server's version, once the server is ready.
pub(crate) async fn api_server(endpoint: &Endpoint) -> Result<Option<(User, String)>, Error> {
    if !endpoint.folder.join("apiserver.key").exists() {
        return Ok(None);
    }
    let admin = endpoint.user(None, &[]).await?;
    let version = ready(admin.client()).await.map_err(Error::request("reach the server"))?;
    Ok(Some((admin, version)))
}

async fn ready(client: Client) -> kube::Result<String> {
    let ready = http::Request::get("/readyz").body(Vec::new()).map_err(kube::Error::HttpError)?;
    client.request_text(ready).await?;
    let version = client.apiserver_version().await?.git_version;
    // These appear shortly after the server calls itself ready.
    Api::<Namespace>::all(client.clone()).get("default").await?;
    if minor_in(&version) >= Some(SERVICE_CIDRS_SINCE) {
        Api::<ServiceCIDR>::all(client).get("kubernetes").await?;
    }
    Ok(version)
}
