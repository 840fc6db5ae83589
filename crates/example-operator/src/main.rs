//! Runs the example operator; see `--help`.

use clap::Parser;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    example_operator::run(example_operator::Arguments::parse()).await
}
