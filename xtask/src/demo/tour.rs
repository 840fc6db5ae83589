//! Runs the example operator, and provokes the five classic bugs.

use std::env;

use anyhow::Result;
use becalm_testenv::TestServer;
use becalm_tests::operator::{Rig, scenes};

pub(super) async fn show() -> Result<()> {
    // Not the first server: the policies that were applied there would get in the way.
    let server = TestServer::start().await?;
    let mut rig = Rig::start(&server, vec![env::current_exe()?.into(), "operator".into()]).await?;
    println!("\nThe example operator now runs under its own RBAC role.");
    tell("1. Someone changes the PriorityClass's label.", scenes::wrong_label(&rig, 3).await?);
    tell("2. The pruner's schedule is \"foo\".", scenes::bad_schedule(&rig, "foo").await?);
    tell(
        "3. Another client keeps editing the Registry and the Deployment.",
        scenes::busy_neighbour(&rig, 100).await?,
    );
    tell("4. Nothing changes.", scenes::at_rest(&mut rig, 5).await?);
    tell("5. The list of nodes to avoid is empty.", scenes::empty_selector(&rig).await?);
    Ok(())
}

pub(super) fn tell(what_happens: &str, what_is_seen: String) {
    println!("\n{what_happens}");
    what_is_seen.lines().for_each(|line| println!("   {line}"));
}
