//! Edits one object's list.

use std::{borrow::Borrow, collections::BTreeMap, time::Duration};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};

use crate::{
    ConditionLike, Entry, Error, Folded, Readiness, Report, Rule, Source,
    fold::{self, Named},
    get,
    keeping::Keeping,
    source::Reading,
    text::{self, MAX_MESSAGE, MAX_REASON},
};

/// The most for all messages of a list together. etcd takes 1.5 MiB for a whole object.
const MOST_MESSAGES: usize = 512 << 10;

/// One pass over an object's conditions. It edits the list in place, and judges every change
/// against the list as it was stored, so a pass that ends where it began changes nothing.
///
/// Each type appears once. The list is sorted by type whenever a type comes or goes; until then it
/// keeps its stored order. In a reconciler, get it from a [`Pass`](crate::Pass).
///
/// ```
/// use becalm_conditions::{Conditions, Report, Rule, Status, status_of};
/// use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
///
/// let mut list = Vec::<Condition>::new();
/// let mut conditions = Conditions::new(&mut list, Some(1), Timestamp::now());
/// conditions.set(Report::new("CacheAvailable", false, "Warming")?.message("4 of 9 shards are loaded"));
/// conditions.remove("Obsolete").fold(&Rule::available());
/// assert!(conditions.changed());
/// assert_eq!(status_of(&list, "Available"), Status::False);
/// # Ok::<(), becalm_conditions::Error>(())
/// ```
#[derive(Debug)]
pub struct Conditions<'l, C = Condition> {
    list: &'l mut Vec<C>,
    stored: Vec<C>,
    generation: Option<i64>,
    now: Timestamp,
    /// The place in `stored` of each type's last condition.
    places: BTreeMap<String, usize>,
    order: Order,
    /// The messages of this pass that are long enough to be cut if the list grows.
    long_messages: BTreeMap<String, (Report, Timestamp)>,
    /// Whether the status's own `observedGeneration` has changed.
    pub(crate) has_new_generation: bool,
    pub(crate) keeps_messages: Keeping,
    /// When the first of the messages that were held back may be written.
    recheck_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Order {
    /// The list is in the order in which it was stored, and may have duplicates.
    Unknown,
    AsStored,
    ByType,
}

impl<'l, C: ConditionLike> Conditions<'l, C> {
    /// Starts a pass over the list as the server has it. `generation` is the `metadata.generation`
    /// that your controller acted on; it becomes each report's `observedGeneration`.
    pub fn new(list: &'l mut Vec<C>, generation: Option<i64>, now: Timestamp) -> Self {
        let generation = generation.filter(|generation| *generation >= 0);
        Self {
            places: list.iter().map(|condition| condition.type_().to_owned()).zip(0..).collect(),
            stored: list.clone(),
            list,
            generation,
            now,
            order: Order::Unknown,
            long_messages: BTreeMap::new(),
            has_new_generation: false,
            keeps_messages: Keeping::default(),
            recheck_after: None,
        }
    }

    /// Whether the list now differs from the stored one. If not, there is nothing to write.
    #[must_use]
    pub fn changed(&self) -> bool {
        *self.list != self.stored || self.has_new_generation
    }

    /// When a message that was [held back](crate::Pass::keep_messages) may be written, if one was.
    pub fn recheck_after(&self) -> Option<Duration> {
        self.recheck_after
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
        self.long_messages.remove(type_);
        self.order = Order::Unknown;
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

    /// Sets `Ready`: true if all of these are ready, and else naming those that are not. With none, it is
    /// Unknown. For another type, give [`fold_objects`](Self::fold_objects) a [`Source`] of each.
    ///
    /// ```
    /// # use becalm_conditions::{Conditions, readiness};
    /// # use k8s_openapi::{api::{apps::v1::Deployment, core::v1::Secret}, apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
    /// # let (mut list, mut web, login) = (Vec::<Condition>::new(), Deployment::default(), Secret::default());
    /// # web.metadata.name = Some("web".into());
    /// # let mut conditions = Conditions::new(&mut list, Some(1), Timestamp::now());
    /// conditions.ready_when([readiness(&web), readiness(&login)]);
    /// assert_eq!(list[0].message, "Deployment/web: its controller has not seen it yet");
    /// ```
    pub fn ready_when(
        &mut self,
        children: impl IntoIterator<Item = impl Borrow<Readiness>>,
    ) -> Folded {
        let named = |child: &Readiness| (child.object.clone(), Source::from(child));
        self.fold_objects(&Rule::ready(), children.into_iter().map(|child| named(child.borrow())))
    }

    fn conclude(&mut self, rule: &Rule, members: &[Named<'_>]) -> Folded {
        let (report, folded) =
            fold::fold(rule, members, self.stored(&rule.type_).map(C::status), self.now);
        self.set(report);
        folded
    }

    fn stored(&self, type_: &str) -> Option<&C> {
        self.stored.get(*self.places.get(type_)?)
    }

    fn set_since(&mut self, report: Report, since: Timestamp) -> &mut Self {
        if self.order == Order::Unknown {
            self.arrange();
        }
        if report.message.len() > text::NOTE_ROOM {
            self.long_messages.insert(report.type_.clone(), (report.clone(), since));
        } else {
            self.long_messages.remove(&report.type_);
        }
        let room = self.room();
        self.put(report, since);
        // The room depends only on the number of conditions, so that the next pass cuts alike.
        if self.room() < room {
            self.long_messages
                .clone()
                .into_values()
                .for_each(|(report, since)| self.put(report, since));
        }
        self
    }

    /// The most bytes for one message.
    fn room(&self) -> usize {
        (MOST_MESSAGES / self.list.len().next_power_of_two()).clamp(text::NOTE_ROOM, MAX_MESSAGE)
    }

    fn put(&mut self, Report { type_, status, reason, message }: Report, since: Timestamp) {
        let stored = self.places.get(&type_).and_then(|place| self.stored.get(*place));
        let unmoved = stored.filter(|stored| stored.status() == status);
        let mut message = text::cut(&message, self.room());
        let time_left = self.keeps_messages.time_left(&type_);
        let is_kept = |stored: &&C| {
            !time_left.is_zero()
                && (stored.reason(), stored.observed_generation().or(self.generation))
                    == (&*reason, self.generation)
                && stored.message().len() <= self.room()
        };
        if let Some(kept) = unmoved.filter(is_kept).map(C::message).filter(|kept| *kept != message)
        {
            message = kept.into();
            self.recheck_after = Some(self.recheck_after.map_or(time_left, |it| it.min(time_left)));
        }
        // The server stores whole seconds, so anything finer would differ from its own round trip.
        let whole = Timestamp::from_second(since.as_second()).unwrap_or(since);
        let last_transition_time = unmoved.and_then(C::last_transition_time).unwrap_or(whole);
        let found = match (self.order, self.places.get(&type_)) {
            (Order::AsStored, None) => Err(0),
            (Order::AsStored, place) => {
                self.list.binary_search_by_key(&place, |it| self.places.get(it.type_()))
            }
            _ => self.list.binary_search_by(|it| it.type_().cmp(&type_)),
        };
        let previous = found.ok().and_then(|index| self.list.get(index)).or(stored);
        let observed_generation = self.generation;
        let entry =
            Entry { type_, status, reason, message, last_transition_time, observed_generation };
        let condition = C::from_entry(entry, previous);
        match found {
            Ok(index) => self.list[index] = condition,
            Err(index) => {
                self.list.insert(index, condition);
                if self.order == Order::AsStored || self.list.len() == self.places.len() {
                    self.arrange();
                }
            }
        }
    }

    fn arrange(&mut self) {
        let mut by_type = BTreeMap::new();
        for condition in self.list.drain(..) {
            by_type.insert(condition.type_().to_owned(), condition);
        }
        self.order =
            if by_type.keys().eq(self.places.keys()) { Order::AsStored } else { Order::ByType };
        self.list.extend(by_type.into_values());
        if self.order == Order::AsStored {
            self.list.sort_by_key(|condition| self.places.get(condition.type_()).copied());
        }
    }
}
