//! A mutating webhook, served on loopback by the test that needs it.

use std::{io, net::SocketAddr, sync::Arc};

use axum::{Router, routing::post, serve::Listener};
use becalm_tests::{Cluster, eventually};
use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::ring, pki_types::PrivateKeyDer},
    server::TlsStream,
};

struct Tls(TcpListener, TlsAcceptor);

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = self.0.accept().await.unwrap();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

/// Sends the creates and updates of these resources to `review`, which gets the admission request
/// and gives a JSON patch or a refusal. Returns once the webhook is in force.
pub(crate) async fn serve(
    cluster: &Cluster,
    resources: &[&str],
    review: impl Fn(Value) -> BoxFuture<'static, Result<Value, String>> + Clone + Send + Sync + 'static,
) {
    serve_for(cluster, None, resources, review).await;
}

/// As [`serve`], for one namespace of a shared server. A refusal that starts with a code has that code.
pub(crate) async fn serve_in(
    cluster: &Cluster,
    namespace: &str,
    resources: &[&str],
    review: impl Fn(&Value) -> Result<Value, String> + Clone + Send + Sync + 'static,
) {
    let review = move |request: Value| futures::future::ready(review(&request)).boxed();
    serve_for(cluster, Some(namespace), resources, review).await;
}

async fn serve_for(
    cluster: &Cluster,
    namespace: Option<&str>,
    resources: &[&str],
    review: impl Fn(Value) -> BoxFuture<'static, Result<Value, String>> + Clone + Send + Sync + 'static,
) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    #[allow(deprecated, reason = "ring is kube's provider")]
    let config = ServerConfig::builder_with_provider(ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![identity.cert.der().clone()], key).unwrap();
    let listener = Tls(TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(config).into());
    let url = format!("https://{}/", listener.local_addr().unwrap());

    let answer = async move |body: String| {
        let mut message: Value = serde_json::from_str(&body).unwrap();
        let request = message["request"].take();
        let uid = request["uid"].clone();
        let is_probe = request["kind"]["kind"] == "PodTemplate";
        message["response"] =
            match if is_probe { Err("in force".into()) } else { review(request).await } {
                Ok(patch) => json!({"uid": uid, "allowed": true, "patchType": "JSONPatch",
                "patch": ByteString(patch.to_string().into_bytes())}),
                Err(text) => json!({"uid": uid, "allowed": false, "status": {"message": text,
                "code": text.get(..3).and_then(|code| code.parse::<u16>().ok())}}),
            };
        ([("content-type", "application/json")], message.to_string())
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/", post(answer))).into_future());

    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": namespace.unwrap_or("test")},
        "webhooks": [{"name": "test.becalm.example", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "timeoutSeconds": 30,
            "namespaceSelector": namespace.map(|name| json!({"matchLabels": {"kubernetes.io/metadata.name": name}})),
            "clientConfig": {"url": url, "caBundle": ByteString(identity.cert.pem().into_bytes())},
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"],
                "resources": ([resources, &["podtemplates"]].concat())}]}],
    });
    cluster.apply(&configuration, "setup").await.unwrap();
    let probe = json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "probe", "namespace": namespace}});
    let refused = async || {
        let answer = cluster.dry_run_create(&probe).await;
        Ok(answer.err().filter(|error| error.to_string().contains("in force")))
    };
    eventually("the webhook is in force", refused).await.unwrap();
}

/// Moves the first container's image to a mirror, and stamps the pod template on every write.
pub(crate) fn mirror_and_stamp(request: Value) -> BoxFuture<'static, Result<Value, String>> {
    let template = &request["object"]["spec"]["template"];
    let image = template["spec"]["containers"][0]["image"].as_str().unwrap();
    let image = format!("mirror/{}", image.trim_start_matches("mirror/"));
    let patch = json!([
        {"op": "add", "path": "/spec/template/spec/containers/0/image", "value": image},
        {"op": "add", "path": "/spec/template/metadata/annotations", "value": {"stamp": request["uid"]}},
    ]);
    Box::pin(async { Ok(patch) })
}
