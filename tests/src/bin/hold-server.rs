//! Starts a shared server and prints its kubeconfig's path. Then it does as the next line of input
//! says: `panic`, or anything else to return.

use becalm_testenv::TestServer;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let server = TestServer::shared().await?;
    println!("{}", server.kubeconfig().display());
    let order = std::io::stdin().lines().next().transpose()?;
    assert_ne!(order.as_deref(), Some("panic"));
    Ok(())
}
