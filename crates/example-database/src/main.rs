//! Runs the example database operator; see `--help`.

use clap::Parser;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    example_database::run(example_database::Arguments::parse()).await
}
