//! Runs the example database through a prune and a growth.

use anyhow::Result;
use becalm_testenv::TestServer;
use becalm_tests::database::ExampleDatabase;
use serde_json::{Value, json};

use super::tour::tell;

pub(super) async fn show() -> Result<()> {
    let server = TestServer::builder().with_controllers().with_fake_kubelet().start().await?;
    let mut example = ExampleDatabase::install(&server).await?;
    example.restart().await;
    example.create("db", json!({"main": {"replicas": 2}, "spare": {"replicas": 1}})).await?;
    example.ready("db").await?;
    println!("\nThe example database now runs, with the groups main and spare.");
    tell(
        "6. The group spare is removed.",
        change(&example, json!({"groups": {"spare": null}})).await?,
    );
    tell("7. The storage grows to 2Gi.", change(&example, json!({"storage": "2Gi"})).await?);
    Ok(())
}

/// Edits the spec, and says what the operator wrote and what survived.
async fn change(example: &ExampleDatabase<'_>, spec: Value) -> Result<String> {
    let stock = async || {
        anyhow::Ok([
            example.uids("Pod", "db-main").await?,
            example.uids("PersistentVolumeClaim", "").await?,
        ])
    };
    let before = stock().await?;
    let requests = example
        .requests_of(async { example.set("db", spec).await.and(example.ready("db").await) })
        .await?;
    let mut lines = Vec::new();
    for write in requests.writes().iter() {
        if let (Some(resource), Some(name)) = (write.resource(), write.name())
            && !["databases", "events"].contains(&resource)
        {
            lines.push(format!("{} {resource}/{name}", write.verb()));
        }
    }
    for ((what, before), after) in ["pods of main", "claims"].iter().zip(before).zip(stock().await?)
    {
        let same = before.iter().filter(|uid| after.contains(uid)).count();
        lines.push(format!("{same} of {} {what} are still there", before.len()));
    }
    Ok(lines.join("\n"))
}
