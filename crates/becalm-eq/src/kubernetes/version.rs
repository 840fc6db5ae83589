//! Which Kubernetes a server runs.

use std::collections::BTreeMap;

use crate::error::Error;

/// The minor version that the tables were generated from.
const TABLES: u32 = 34;
/// The minor versions whose feature gates are known.
const KNOWN: std::ops::RangeInclusive<u32> = 30..=37;

/// A server's version, and the feature gates that it has set otherwise. The default is 1.34.
///
/// 1.30 to 1.34 are tested. 1.35 to 1.37 follow upstream's source, and **no such server has been run**.
/// For any other version, a gated field is a [`Doubt`](crate::Doubt) unless you name its gate.
///
/// ```
/// use becalm_eq::{Comparer, Kubernetes};
///
/// let kubernetes = Kubernetes::from_git_version("v1.32.3-eks-1")?.gate("ImageVolume", true);
/// let comparer = Comparer::new().kubernetes(kubernetes);
/// # Ok::<(), becalm_eq::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Kubernetes {
    minor: u32,
    gates: BTreeMap<String, bool>,
    is_dual_stack: bool,
}

/// A feature gate, by the first minor version that has it on by default.
#[derive(Clone, Copy)]
pub(crate) struct Gate(pub(crate) &'static str, pub(crate) u32);

pub(super) const MAX_UNAVAILABLE: Gate = Gate("MaxUnavailableStatefulSet", 37);

pub(super) static ASSUMED: Kubernetes =
    Kubernetes { minor: TABLES, gates: BTreeMap::new(), is_dual_stack: false };

impl Default for Kubernetes {
    fn default() -> Self {
        ASSUMED.clone()
    }
}

impl Kubernetes {
    /// Reads the `gitVersion` of `/version`, such as `v1.31.5-gke.100` or `v1.30.4+k3s1`, or a plain `1.32`.
    ///
    /// # Errors
    /// [`Error::InvalidVersion`] if it does not start with `1.` and a number.
    pub fn from_git_version(text: &str) -> Result<Self, Error> {
        let mut numbers = text.trim().trim_start_matches('v').split(['.', '-', '+']);
        let mut next = || numbers.next()?.parse::<u32>().ok();
        let (Some(1), Some(minor), patch) = (next(), next(), next()) else {
            return Err(Error::InvalidVersion { version: text.into() });
        };
        let kubernetes = Self { minor, gates: BTreeMap::new(), is_dual_stack: false };
        // A patch release turned this gate off again.
        Ok(if minor == 35 && patch.is_some_and(|patch| patch <= 3) {
            kubernetes.gate(MAX_UNAVAILABLE.0, true)
        } else {
            kubernetes
        })
    }

    /// Says that a feature gate is on or off. One that drops no field makes no difference.
    pub fn gate(mut self, name: &str, is_on: bool) -> Self {
        self.gates.insert(name.into(), is_on);
        self
    }

    /// Says that the cluster gives Services both IP families. A comparison then knows what a Service
    /// gains when it turns to `PreferDualStack`. Otherwise that is [a doubt](crate::Doubt::DualStack).
    ///
    /// ```
    /// use becalm_eq::{Comparer, Kubernetes};
    ///
    /// let comparer = Comparer::new().kubernetes(Kubernetes::default().dual_stack());
    /// ```
    pub fn dual_stack(mut self) -> Self {
        self.is_dual_stack = true;
        self
    }

    pub(crate) fn is_dual_stack(&self) -> bool {
        self.is_dual_stack
    }

    /// Whether the gate is on. It is `None` for a version whose gates are not known.
    #[inline]
    pub(crate) fn is_on(&self, Gate(name, since): Gate) -> Option<bool> {
        match self.gates.get(name) {
            Some(is_on) => Some(*is_on),
            None if self.minor >= since => Some(true),
            None => KNOWN.contains(&self.minor).then_some(false),
        }
    }

    pub(crate) fn minor(&self) -> u32 {
        self.minor
    }
}
