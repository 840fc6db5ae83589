//! Sums a pass up in the three conditions that kstatus, Flux and `kubectl wait` read.

use std::{borrow::Borrow, fmt::Display};

use crate::{ConditionLike, Conditions, Readiness, Report, State, Status, text};

const MOST_SHOWN: usize = 3;
const MOST_BYTES_EACH: usize = 320;

/// An error of a pass. [`Conditions::sum_up`] has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    message: String,
    is_permanent: bool,
}

impl Failure {
    /// A failure that may be gone at the next try.
    pub fn transient(error: impl Display) -> Self {
        Self { message: error.to_string(), is_permanent: false }
    }

    /// A failure that stays until someone changes something.
    pub fn permanent(error: impl Display) -> Self {
        Self { message: error.to_string(), is_permanent: true }
    }
}

/// Something that keeps the object from being ready.
struct Problem {
    state: State,
    /// An error comes before a child in the same state, since it may be the cause of that.
    is_of_a_child: bool,
    reason: String,
    message: String,
}

impl<C: ConditionLike> Conditions<'_, C> {
    /// Sets `Ready`, `Reconciling` and `Stalled` from how the children stand and what went wrong in the
    /// pass. They share one line, which names the worst problems first.
    ///
    /// | If | `Ready` | Also true |
    /// |---|---|---|
    /// | a failure is permanent, or a child has failed | False | `Stalled` |
    /// | a failure is transient, or a child is progressing or terminating | False | `Reconciling` |
    /// | a child is suspended | False | |
    /// | a child's state is unknown | Unknown | `Reconciling` |
    /// | all children are ready, or there are none | True | |
    ///
    /// The first row that fits decides. `Reconciling` and `Stalled` are removed while they are not true,
    /// as kstatus asks.
    ///
    /// ```
    /// use becalm_conditions::{Conditions, Failure, Status, readiness, status_of};
    /// use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
    ///
    /// let (mut list, children) = (Vec::<Condition>::new(), [readiness(&Secret::default())]);
    /// Conditions::new(&mut list, Some(1), Timestamp::now()).sum_up(&children, [Failure::permanent("no such size")]);
    /// assert_eq!((status_of(&list, "Ready"), status_of(&list, "Stalled")), (Status::False, Status::True));
    ///
    /// Conditions::new(&mut list, Some(2), Timestamp::now()).sum_up(&children, []);
    /// assert_eq!((list.len(), status_of(&list, "Ready")), (1, Status::True));
    /// ```
    pub fn sum_up(
        &mut self,
        children: impl IntoIterator<Item = impl Borrow<Readiness>>,
        failures: impl IntoIterator<Item = Failure>,
    ) -> &mut Self {
        let of_children =
            children.into_iter().filter_map(|child| Problem::of_child(child.borrow()));
        let mut problems: Vec<Problem> =
            failures.into_iter().map(Problem::of_failure).chain(of_children).collect();
        problems.sort_by_key(|it| (it.urgency(), it.is_of_a_child));
        let (ready, also) = match problems.first().map(|it| it.state) {
            None => (Status::True, None),
            Some(State::Failed) => (Status::False, Some("Stalled")),
            Some(State::Suspended) => (Status::False, None),
            Some(State::Unknown) => (Status::Unknown, Some("Reconciling")),
            Some(_) => (Status::False, Some("Reconciling")),
        };
        let reason = problems.first().map_or(text::AS_EXPECTED, |it| &it.reason);
        let report = |type_: &str, status| Report {
            type_: type_.into(),
            status,
            reason: reason.into(),
            message: line(&problems),
        };
        for type_ in ["Reconciling", "Stalled"] {
            match also == Some(type_) {
                true => self.set(report(type_, Status::True)),
                false => self.remove(type_),
            };
        }
        self.set(report("Ready", ready))
    }
}

impl Problem {
    fn of_failure(Failure { message, is_permanent }: Failure) -> Self {
        let (state, reason) = match is_permanent {
            true => (State::Failed, "ReconciliationFailed"),
            false => (State::Progressing, "ProgressingWithRetry"),
        };
        Self { state, is_of_a_child: false, reason: reason.into(), message }
    }

    fn of_child(child: &Readiness) -> Option<Self> {
        let separator = if child.object.is_empty() { "" } else { ": " };
        (!child.is_ready()).then(|| Self {
            state: child.state(),
            is_of_a_child: true,
            reason: child.reason().into(),
            message: format!("{}{separator}{}", child.object, child.message()),
        })
    }

    /// The order in which problems are named. A child that is progressing comes before a suspended
    /// one, which is the reverse of how one object is judged.
    fn urgency(&self) -> u8 {
        match self.state {
            State::Failed => 0,
            State::Progressing | State::Terminating => 1,
            State::Suspended => 2,
            State::Unknown | State::Ready => 3,
        }
    }
}

fn line(problems: &[Problem]) -> String {
    let flatten = |problem: &Problem| {
        let words = problem.message.split(|it: char| it.is_whitespace() || it.is_control());
        text::cut(&words.filter(|it| !it.is_empty()).collect::<Vec<_>>().join(" "), MOST_BYTES_EACH)
    };
    let mut parts: Vec<String> = problems.iter().take(MOST_SHOWN).map(flatten).collect();
    parts.extend(
        (problems.len() > MOST_SHOWN).then(|| format!("and {} more", problems.len() - MOST_SHOWN)),
    );
    parts.join("; ")
}
