//! becalm-eq against the server's dry runs.

mod differential;
pub(crate) mod every_kind;
pub(crate) mod mutate;
mod scenarios;
pub(crate) mod versions;
