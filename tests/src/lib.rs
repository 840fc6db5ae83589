//! What the server tests and `cargo xtask` share.

mod cluster;

pub use cluster::Cluster;
