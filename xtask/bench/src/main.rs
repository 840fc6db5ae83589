//! Measures each cost beside its baseline, in one run. `docs/performance.md` has the method.

mod chaos;
mod cluster;
mod comparing;
mod contention;
mod fights;
mod growth;
mod objects;
mod operator;
mod report;
mod resync;
mod sets;
#[path = "../../../tests/src/site.rs"]
#[allow(unreachable_pub, reason = "the tests export this module")]
mod site;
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

    let (flags, parts): (Vec<String>, _) = env::args().skip(1).partition(|it| it.starts_with('-'));
    let begins = |part: &str| {
        let is_wanted = parts.is_empty() || parts.iter().any(|wanted| wanted == part);
        if is_wanted {
            eprintln!("Measuring: {part}...");
        }
        is_wanted
    };
    let mut report = Report::default();
    if begins("cluster") {
        cluster::measure(&mut report).await?;
    }
    if begins("compare") {
        comparing::deployment(&server, &mut report).await?;
        comparing::other_kinds(&server, &mut report).await?;
    }
    if begins("growth") {
        growth::measure(&server, &mut report).await?;
        growth::extremes(&server, &mut report).await?;
    }
    if begins("contention") {
        contention::measure(&server, &mut report).await?;
    }
    // The last on this server, which stays busy with so many objects.
    if begins("resync") {
        resync::measure(&server, &mut report).await?;
    }
    report.add(start);
    drop(server);
    if begins("sets") {
        sets::measure(&mut report).await?;
    }
    let mut few_parents = None;
    if begins("operator") {
        few_parents = Some(operator::measure(&mut report).await?);
    }
    if begins("operator-growth") {
        operator::growth(few_parents, &mut report).await?;
    }
    if begins("fights") {
        fights::measure(&mut report).await?;
    }
    if begins("chaos") {
        chaos::measure(&mut report).await?;
    }

    if flags.iter().any(|flag| flag == "--json") {
        println!("{}", report.to_json());
    } else {
        print!("{report}");
    }
    Ok(())
}
