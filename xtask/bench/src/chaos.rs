//! What a whole search costs, for three steps and an operator with four children.

use std::time::Instant;

use anyhow::{Result, ensure};
use becalm_chaos::Chaos;

use crate::{
    report::{Report, Row, Target},
    site,
};

pub(crate) async fn measure(report: &mut Report) -> Result<()> {
    let began = Instant::now();
    let found = Chaos::new(site::scenario()).run(|client| site::run(client, None)).await?;
    let seconds = began.elapsed().as_secs_f64();
    ensure!(found.is_clean(), "a correct operator has findings:\n{found}");
    let measured = format!("{} disturbed runs", found.runs());
    report.add(Row::keyed("chaos_search_seconds", seconds, Target::AtMost(300.0), measured));
    Ok(())
}
