//! Measures each cost beside its baseline, in one run. `docs/performance.md` has the method.

mod cluster;
mod comparing;
mod contention;
mod growth;
mod objects;
mod report;
mod resync;
mod sets;
mod timing;

use std::{env, time::Instant};

use anyhow::Result;
use becalm_testenv::TestServer;
use report::{Report, Row};

const MANAGER: &str = "bench";

#[tokio::main]
async fn main() -> Result<()> {
    let began = Instant::now();
    let server = TestServer::start().await?;
    let start = Row::other("starting the test server", report::time(began.elapsed()));

    let mut report = Report::default();
    eprintln!("Rolling out a Deployment on a new cluster...");
    cluster::measure(&mut report).await?;
    eprintln!("Comparing...");
    comparing::deployment(&server, &mut report).await?;
    comparing::other_kinds(&server, &mut report).await?;
    eprintln!("Growing lists, maps and managers...");
    growth::measure(&server, &mut report).await?;
    eprintln!("Contending for one ConfigMap...");
    contention::measure(&server, &mut report).await?;
    // Last, since the server stays busy with so many objects.
    eprintln!("Creating {} Deployments, which takes a minute or two...", resync::OBJECTS);
    resync::measure(&server, &mut report).await?;
    report.add(start);
    drop(server);
    eprintln!("Creating the children of many parents, which takes a few minutes...");
    sets::measure(&mut report).await?;

    if env::args().any(|argument| argument == "--json") {
        println!("{}", report.to_json());
    } else {
        print!("{report}");
    }
    Ok(())
}
