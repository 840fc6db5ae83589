//! becalm-eq against the server's dry runs.

mod differential;
mod mutate;
mod scenarios;
