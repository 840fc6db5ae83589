//! The rules, on made-up versions and logs. The server tests stage the loops for real.

mod audit;
mod versions;
