#![doc = include_str!("../README.md")]

mod arguments;
mod edit;
mod error;
mod refusal;
mod retry;
mod schedule;
mod turns;
mod update;
mod wire;

pub use arguments::{AnyError, ChangeResult, Start};
pub use error::Error;
pub use retry::Retry;
pub use update::Updated;
