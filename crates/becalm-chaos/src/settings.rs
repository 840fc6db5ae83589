//! What the caller has asked of a search.

use std::time::Duration;

use crate::{State, report::Expected};

pub(crate) type Check = Box<dyn Fn(&State) -> Result<(), String> + Send + Sync>;

pub(crate) struct Settings {
    pub(crate) seed: u64,
    pub(crate) budget: usize,
    pub(crate) jobs: usize,
    pub(crate) patience: Duration,
    pub(crate) only: Option<String>,
    pub(crate) user: Option<String>,
    pub(crate) invariants: Vec<(String, Check)>,
    pub(crate) expected: Vec<Expected>,
    /// Each is a resource, and the beginning of the fields that are not compared.
    pub(crate) ignored: Vec<(String, String)>,
    pub(crate) on_progress: Box<dyn Fn(&str) + Send + Sync>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            seed: 0,
            budget: usize::MAX,
            jobs: 4,
            patience: Duration::from_secs(30),
            only: None,
            user: None,
            invariants: Vec::new(),
            expected: Vec::new(),
            ignored: Vec::new(),
            on_progress: Box::new(|_| {}),
        }
    }
}
