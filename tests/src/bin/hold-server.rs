//! Starts a shared server and prints its kubeconfig's path. Then it does as the next line of input
//! says: `panic`, or anything else to return. With any argument, the whole control plane runs.

use becalm_testenv::TestServer;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut options = TestServer::builder();
    if std::env::args().len() > 1 {
        options = options.with_controllers().with_scheduler().with_fake_kubelet();
    }
    let server = options.shared().await?;
    println!("{}", server.kubeconfig().display());
    let order = std::io::stdin().lines().next().transpose()?;
    assert_ne!(order.as_deref(), Some("panic"));
    Ok(())
}
