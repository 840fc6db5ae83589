//! The project's commands: `cargo xtask --help`.

mod codegen;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Write becalm-eq's tables from a real server's schema and behaviour
    Codegen {
        /// Write nothing, and fail if the tables are stale
        #[arg(long)]
        check: bool,
    },
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Codegen { check: false } => codegen::write().await,
        Task::Codegen { check: true } => codegen::check().await,
    }
}

fn root() -> &'static std::path::Path {
    std::path::Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}
