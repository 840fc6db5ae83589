//! Edits one object's list.

use std::collections::BTreeMap;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};

use crate::{
    ConditionLike, Entry, Error, Folded, Report, Rule, Source,
    fold::{self, Named},
    get,
    source::Reading,
    text::{self, MAX_REASON},
};

/// One pass over an object's conditions. It edits the list in place, and judges every change
/// against the list as it was stored, so a pass that ends where it began changes nothing.
///
/// Each type appears once. The list is sorted by type whenever a type comes or goes; until then it
/// keeps its stored order.
#[derive(Debug)]
pub struct Conditions<'l, C = Condition> {
    list: &'l mut Vec<C>,
    stored: Vec<C>,
    generation: Option<i64>,
    now: Timestamp,
}

impl<'l, C: ConditionLike> Conditions<'l, C> {
    /// Starts a pass over the list as the server has it. `generation` is the `metadata.generation`
    /// that your controller acted on; it becomes each report's `observedGeneration`.
    pub fn new(list: &'l mut Vec<C>, generation: Option<i64>, now: Timestamp) -> Self {
        let generation = generation.filter(|generation| *generation >= 0);
        Self { stored: list.clone(), list, generation, now }
    }

    /// Whether the list now differs from the stored one. If not, there is nothing to write.
    #[must_use]
    pub fn changed(&self) -> bool {
        *self.list != self.stored
    }

    /// The condition of this type, as it stands now.
    pub fn get(&self, type_: &str) -> Option<&C> {
        get(self.list, type_)
    }

    /// Sets a condition. Its transition time moves only if its status differs from the stored one.
    pub fn set(&mut self, report: Report) -> &mut Self {
        self.set_since(report, self.now)
    }

    /// Removes a condition, if it is there.
    pub fn remove(&mut self, type_: &str) -> &mut Self {
        self.list.retain(|condition| condition.type_() != type_);
        self
    }

    /// Copies these types from another object, under its [prefix](Source::prefix). One that is
    /// missing or stale there becomes Unknown here. A new status brings its time along.
    ///
    /// # Errors
    /// If the prefix and a type make no valid type. Nothing is copied then.
    pub fn mirror(&mut self, source: &Source, types: &[&str]) -> Result<&mut Self, Error> {
        let copy = |type_: &&str| {
            let Reading { status, reason, message, since, .. } = source.get(type_);
            let reason = text::to_reason(&reason, MAX_REASON);
            let reason = if reason.is_empty() { "NoReason" } else { &reason };
            let report = Report::new(&format!("{}{type_}", source.prefix), status, reason)?;
            Ok((report.message(message), since))
        };
        for (report, since) in types.iter().map(copy).collect::<Result<Vec<_>, Error>>()? {
            let is_plausible =
                |since: &Timestamp| (Timestamp::UNIX_EPOCH..self.now).contains(since);
            self.set_since(report, since.filter(is_plausible).unwrap_or(self.now));
        }
        Ok(self)
    }

    /// Folds this list's members, and sets the result. The earlier result is never a member.
    pub fn fold(&mut self, rule: &Rule) -> Folded {
        self.fold_with(rule, [])
    }

    /// As [`fold`](Self::fold), with the members of other objects too.
    pub fn fold_with<'s>(
        &mut self,
        rule: &Rule,
        others: impl IntoIterator<Item = &'s Source>,
    ) -> Folded {
        // Setting the result drops duplicates, so they must not count now either.
        self.arrange();
        let mut readings = Source::new(self.list, self.generation).readings;
        rule.drop_results(&mut readings);
        readings.extend(others.into_iter().flat_map(Source::prefixed));
        let members: Vec<_> =
            rule.members(readings).into_iter().map(|member| (None, member)).collect();
        self.conclude(rule, &members)
    }

    /// Folds the members of many named objects, and sets the result. An object without any is
    /// Unknown. Equal messages are grouped: the ten worst and largest groups are shown, with three
    /// names each, and the rest are counted.
    ///
    /// ```
    /// # use becalm_conditions::{Conditions, Polarity::TrueIsHealthy, Rule, Source};
    /// # use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
    /// # let (mut list, silent) = (Vec::<Condition>::new(), Vec::<Condition>::new());
    /// let rule = Rule::new("WorkersReady", TrueIsHealthy)?.member("Ready", TrueIsHealthy);
    /// let workers = ["a", "b", "c", "d", "e"].map(|name| (name, Source::new(&silent, Some(1))));
    ///
    /// Conditions::new(&mut list, Some(1), Timestamp::now()).fold_objects(&rule, workers);
    /// assert_eq!(list[0].message, "a, b, c and 2 more: not yet reported");
    /// # Ok::<(), becalm_conditions::Error>(())
    /// ```
    pub fn fold_objects(
        &mut self,
        rule: &Rule,
        objects: impl IntoIterator<Item = (impl AsRef<str>, Source)>,
    ) -> Folded {
        let objects: Vec<_> = objects.into_iter().collect();
        let mut members = Vec::new();
        for (name, source) in &objects {
            let mut own = rule.members(source.prefixed().collect());
            if own.is_empty() {
                own.push(rule.silence());
            }
            for mut member in own {
                // The objects are told apart by name.
                member.prefix.clear();
                members.push((Some(name.as_ref()), member));
            }
        }
        self.conclude(rule, &members)
    }

    fn conclude(&mut self, rule: &Rule, members: &[Named<'_>]) -> Folded {
        let (report, folded) = fold::fold(rule, members, self.now);
        self.set(report);
        folded
    }

    fn set_since(&mut self, report: Report, since: Timestamp) -> &mut Self {
        let Report { type_, status, reason, message } = report;
        let stored = get(&self.stored, &type_);
        let unmoved = stored.filter(|stored| stored.status() == status);
        // The server stores whole seconds, so anything finer would differ from its own round trip.
        let whole = Timestamp::from_second(since.as_second()).unwrap_or(since);
        let last_transition_time = unmoved.and_then(C::last_transition_time).unwrap_or(whole);
        let previous = get(self.list, &type_).or(stored);
        let observed_generation = self.generation;
        let entry =
            Entry { type_, status, reason, message, last_transition_time, observed_generation };
        let condition = C::from_entry(entry, previous);
        self.list.push(condition);
        self.arrange();
        self
    }

    fn arrange(&mut self) {
        let mut by_type = BTreeMap::new();
        for condition in self.list.drain(..) {
            by_type.insert(condition.type_().to_owned(), condition);
        }
        let stored: BTreeMap<&str, usize> = self.stored.iter().map(C::type_).zip(0..).collect();
        let same_types = by_type.keys().eq(stored.keys());
        self.list.extend(by_type.into_values());
        if same_types {
            self.list.sort_by_key(|condition| stored.get(condition.type_()).copied());
        }
    }
}
