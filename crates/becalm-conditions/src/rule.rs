//! Which conditions fold into which.

use std::{collections::BTreeMap, time::Duration};

use crate::{Error, Status, source::Reading, text};

/// Which status of a condition is the good one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Polarity {
    /// As for Available and Ready.
    TrueIsHealthy,
    /// As for Degraded and Progressing.
    FalseIsHealthy,
}

/// How a member stands, with the worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Health {
    Bad,
    Unknown,
    Good,
}

impl Polarity {
    pub(crate) fn judge(self, status: Status) -> Health {
        match status {
            Status::Unknown => Health::Unknown,
            _ if status == self.status(Health::Good) => Health::Good,
            _ => Health::Bad,
        }
    }

    pub(crate) fn status(self, health: Health) -> Status {
        match health {
            Health::Unknown => Status::Unknown,
            _ => ((health == Health::Good) == (self == Self::TrueIsHealthy)).into(),
        }
    }
}

/// A condition that a rule has chosen to fold.
pub(crate) struct Member {
    pub(crate) reading: Reading,
    pub(crate) health: Health,
    /// The type without the suffix.
    pub(crate) prefix: String,
    pub(crate) inertia: Duration,
}

/// How members fold into one condition.
///
/// - One bad member makes the result bad. Failing that, one Unknown member makes it Unknown, and so
///   does having no members (reason `NoData`). A member about an older generation is Unknown.
/// - Reason and message come from the bad and Unknown members if there are any, and else from all.
/// - The reason is each member's prefix and reason, sorted and joined by `::`. `AsExpected` is left
///   out unless nothing else remains.
/// - The message is `Type: line` for each line of each member, sorted by type.
/// - What does not fit is counted at the end. Bad members are the last to be left out.
///
/// ```
/// use std::time::Duration;
/// use becalm_conditions::{Polarity, Rule};
///
/// let degraded = Rule::degraded()
///     .member("ImagePrunerDegraded", Polarity::FalseIsHealthy)
///     .member("CertificateValid", Polarity::TrueIsHealthy)
///     .inertia(Duration::from_secs(120))
///     .member_inertia("CertificateValid", Duration::ZERO);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Rule {
    pub(crate) type_: String,
    pub(crate) polarity: Polarity,
    pub(crate) reason_separator: &'static str,
    declared: BTreeMap<String, Polarity>,
    suffixes: BTreeMap<String, Polarity>,
    inertia: Duration,
    member_inertia: BTreeMap<String, Duration>,
}

impl Rule {
    /// A rule for this type, with no members yet.
    ///
    /// # Errors
    /// If the server would refuse the type.
    pub fn new(type_: &str, polarity: Polarity) -> Result<Self, Error> {
        text::check_type(type_).map(|()| Self::empty(type_, polarity))
    }

    fn empty(type_: &str, polarity: Polarity) -> Self {
        Self {
            type_: type_.into(),
            polarity,
            reason_separator: "",
            declared: BTreeMap::new(),
            suffixes: BTreeMap::new(),
            inertia: Duration::ZERO,
            member_inertia: BTreeMap::new(),
        }
    }

    fn by_suffix(type_: &str, polarity: Polarity) -> Self {
        Self::empty(type_, polarity).suffix(type_, polarity)
    }

    /// Available is True while every `*Available` is.
    pub fn available() -> Self {
        Self::by_suffix("Available", Polarity::TrueIsHealthy)
    }

    /// Progressing is True while any `*Progressing` is.
    pub fn progressing() -> Self {
        Self::by_suffix("Progressing", Polarity::FalseIsHealthy)
    }

    /// Degraded is True while any `*Degraded` is.
    pub fn degraded() -> Self {
        Self::by_suffix("Degraded", Polarity::FalseIsHealthy)
    }

    /// Upgradeable is True while every `*Upgradeable` is.
    pub fn upgradeable() -> Self {
        Self::by_suffix("Upgradeable", Polarity::TrueIsHealthy)
    }

    /// Ready is True while every `*Ready` and `*Available` is True, and every `*Degraded` False.
    pub fn ready() -> Self {
        Self::by_suffix("Ready", Polarity::TrueIsHealthy)
            .suffix("Available", Polarity::TrueIsHealthy)
            .suffix("Degraded", Polarity::FalseIsHealthy)
    }

    /// Declares a member. Until it reports, it counts as Unknown and is named; a suffix alone
    /// cannot notice a controller that never ran.
    pub fn member(mut self, type_: &str, polarity: Polarity) -> Self {
        self.declared.insert(type_.into(), polarity);
        self
    }

    /// Takes in every type that ends like this; a leading `*` may be written or not. A declaration
    /// wins over a suffix, and a longer suffix over a shorter.
    pub fn suffix(mut self, suffix: &str, polarity: Polarity) -> Self {
        self.suffixes.insert(suffix.trim_start_matches('*').into(), polarity);
        self
    }

    /// Until a member has been bad or Unknown for longer than this, it leaves the result as it is
    /// stored. So inertia holds a result and never improves it; with none stored, a type such as
    /// Degraded starts False, and one such as Available is not held. The default is zero. Recovery
    /// counts at once, and so does a missing or stale member.
    pub fn inertia(mut self, inertia: Duration) -> Self {
        self.inertia = inertia;
        self
    }

    /// The [`inertia`](Self::inertia) of one member, in place of the rule's.
    pub fn member_inertia(mut self, type_: &str, inertia: Duration) -> Self {
        self.member_inertia.insert(type_.into(), inertia);
        self
    }

    /// Writes reasons as `Prefix_Reason`, like OpenShift's library-go.
    pub fn underscored_reasons(mut self) -> Self {
        self.reason_separator = "_";
        self
    }

    /// Leaves out the conditions that an earlier fold may have written, so that no result is its
    /// own member.
    pub(crate) fn drop_results(&self, readings: &mut Vec<Reading>) {
        // Beside `ImagePrunerDegraded`, a bare `Degraded` is taken for its fold.
        let is_folded = |suffix: &&String| {
            let is_member = |type_: &String| type_ != *suffix && type_.ends_with(*suffix);
            !self.declared.contains_key(*suffix)
                && readings.iter().any(|reading| is_member(&reading.type_))
        };
        let folded: Vec<&String> = self.suffixes.keys().filter(is_folded).collect();
        readings.retain(|reading| reading.type_ != self.type_ && !folded.contains(&&reading.type_));
    }

    pub(crate) fn members(&self, mut readings: Vec<Reading>) -> Vec<Member> {
        let has_reported =
            |type_: &&String| readings.iter().any(|reading| reading.type_ == **type_);
        let silent = self.declared.keys().filter(|type_| !has_reported(type_));
        let missing: Vec<Reading> = silent.map(|type_| Reading::missing(type_)).collect();
        readings.extend(missing);
        readings.into_iter().filter_map(|reading| self.choose(reading)).collect()
    }

    /// Stands for an object that has no member.
    pub(crate) fn silence(&self) -> Member {
        let reading = Reading::missing(&self.type_);
        Member { reading, health: Health::Unknown, prefix: String::new(), inertia: Duration::ZERO }
    }

    fn choose(&self, reading: Reading) -> Option<Member> {
        let type_ = &reading.type_;
        let matches = self.suffixes.iter().filter(|(suffix, _)| type_.ends_with(*suffix));
        let matched = matches.max_by_key(|(suffix, _)| suffix.len());
        let polarity = self.declared.get(type_).or(matched.map(|(_, polarity)| polarity))?;
        let suffix = matched.map_or(&self.type_, |(suffix, _)| suffix);
        Some(Member {
            health: polarity.judge(reading.status),
            prefix: type_.strip_suffix(suffix).unwrap_or(type_).into(),
            inertia: *self.member_inertia.get(type_).unwrap_or(&self.inertia),
            reading,
        })
    }
}
