//! The same program, under the name by which kubectl finds a plugin.

#[path = "../main.rs"]
mod program;

fn main() -> std::process::ExitCode {
    program::main()
}
