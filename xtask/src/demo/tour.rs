//! Runs the example operator, and provokes the five classic bugs.

use std::env;

use anyhow::Result;
use becalm_testenv::TestServer;
use becalm_tests::operator::{ExampleOperator, classic_bugs};

pub(super) async fn show() -> Result<()> {
    // Not the first server: the policies that were applied there would get in the way.
    let server = TestServer::start().await?;
    let mut example =
        ExampleOperator::start(&server, vec![env::current_exe()?.into(), "operator".into()])
            .await?;
    println!("\nThe example operator now runs under its own RBAC role.");
    tell(
        "1. Someone changes the PriorityClass's label.",
        classic_bugs::wrong_label(&example, 3).await?,
    );
    tell(
        "2. The pruner's schedule is \"foo\".",
        classic_bugs::bad_schedule(&example, "foo").await?,
    );
    tell(
        "3. Another client keeps editing the Registry and the Deployment.",
        classic_bugs::busy_neighbour(&example, 100).await?,
    );
    tell("4. Nothing changes.", classic_bugs::at_rest(&mut example, 5).await?);
    tell("5. The list of nodes to avoid is empty.", classic_bugs::empty_selector(&example).await?);
    Ok(())
}

pub(super) fn tell(what_happens: &str, what_is_seen: String) {
    println!("\n{what_happens}");
    what_is_seen.lines().for_each(|line| println!("   {line}"));
}
