//! Tells a loop from ordinary life. The README's table of thresholds follows the constants here.

use std::time::Duration;

use crate::{
    FightKind,
    fight::Key,
    history::{History, LONGEST_GAP, Series, Step, is_in_status, per_minute},
    nature::Nature,
    owners::{Writer, is_control_plane},
};

/// How often two writers must take a field from each other to be in a fight.
const HANDOVERS: usize = 5;
/// How often one writer must change a field to be in a loop, and at what rate a minute.
const QUICK_CHANGES: (usize, f64) = (8, 25.0);
/// So many changes are a loop at any rate, and even when they have ended.
pub(crate) const MANY_CHANGES: usize = 20;
const LONGEST_GAP_OF_ONE_WRITER: Duration = Duration::from_secs(6);
const RECREATIONS: usize = 4;
const LONGEST_GAP_OF_RECREATIONS: Duration = Duration::from_secs(30);
/// Fewer than [`MANY_CHANGES`] that were over sooner are a burst, as when an object first settles.
const SHORTEST_LOOP: Duration = Duration::from_secs(2);
/// A loop counts as going on for this long beyond three of its usual gaps.
const GRACE: Duration = Duration::from_secs(3);
/// No heartbeat is meant to be faster than this, a minute.
const FASTEST_HEARTBEAT: f64 = 150.0;

/// The steps that show one field, or one object, to be in a loop.
pub(crate) struct Evidence<'h> {
    pub(crate) kind: FightKind,
    pub(crate) path: Option<&'h str>,
    pub(crate) steps: Vec<&'h Step>,
    pub(crate) per_minute: f64,
}

/// The evidence of loops in an object's history. With no `now`, only those that have gone on for
/// long count.
pub(crate) fn evidence<'h>(
    key: &Key,
    history: &'h History,
    now: Option<Duration>,
) -> Vec<Evidence<'h>> {
    let mut all = Vec::new();
    let mut add = |path, series: &Series, found: Option<(FightKind, Vec<&'h Step>)>| {
        let lasting = found.filter(|(_, steps)| lasts(steps, now));
        let per_minute = series.per_minute();
        all.extend(lasting.map(|(kind, steps)| Evidence { kind, path, steps, per_minute }));
    };
    let recreations = latest(&history.recreations, LONGEST_GAP_OF_RECREATIONS);
    let is_recreated = recreations.len() >= RECREATIONS;
    add(None, &history.recreations, is_recreated.then_some((FightKind::Recreated, recreations)));

    let empty = latest(&history.empty_writes, LONGEST_GAP_OF_ONE_WRITER);
    let is_undone = is_often(&empty) && !is_by_the_control_plane(&empty);
    add(None, &history.empty_writes, is_undone.then_some((FightKind::DefaultOrWebhook, empty)));

    for (path, series) in history.fields.iter().filter(|(path, it)| !is_heartbeat(key, path, it)) {
        let since = history.spec_changed_at.filter(|_| is_in_status(path));
        let found =
            of_two_writers(key, path, series).or_else(|| of_one_writer(path, series, since));
        add(Some(path), series, found);
    }
    all
}

/// The latest steps, back to the first gap that is too long.
fn latest(series: &Series, longest_gap: Duration) -> Vec<&Step> {
    let mut steps: Vec<&Step> = series.steps.iter().collect();
    let gap = steps.windows(2).rposition(|it| it[1].at.saturating_sub(it[0].at) > longest_gap);
    steps.split_off(gap.map_or(0, |index| index + 1))
}

fn span(steps: &[&Step]) -> Duration {
    let ends = steps.first().zip(steps.last());
    ends.map_or(Duration::ZERO, |(first, last)| last.at.saturating_sub(first.at))
}

fn is_often(steps: &[&Step]) -> bool {
    let (count, rate) = QUICK_CHANGES;
    steps.len() >= MANY_CHANGES
        || (steps.len() >= count && per_minute(steps.len(), span(steps)) >= rate)
}

fn lasts(steps: &[&Step], now: Option<Duration>) -> bool {
    let goes_on = |(now, last): (Duration, &&Step)| {
        let usual_gap = span(steps).div_f64(steps.len() as f64);
        now.saturating_sub(last.at) <= usual_gap.saturating_mul(3).saturating_add(GRACE)
    };
    steps.len() >= MANY_CHANGES
        || (span(steps) >= SHORTEST_LOOP && now.zip(steps.last()).is_some_and(goes_on))
}

fn is_by_the_control_plane(steps: &[&Step]) -> bool {
    let mut names = steps.iter().filter_map(|step| step.writer.name()).peekable();
    names.peek().is_some() && names.all(is_control_plane)
}

fn is_heartbeat(key: &Key, path: &str, series: &Series) -> bool {
    let path = path.to_lowercase();
    let name = path.rsplit(['.', '[']).next().unwrap_or_default();
    let beats = ["heartbeat", "renewtime", "lastprobetime"].iter().any(|it| name.contains(it));
    let is_slow = key.resource == "nodes" || series.per_minute() <= FASTEST_HEARTBEAT;
    (beats && is_slow) || path.contains("control-plane.alpha.kubernetes.io/leader")
}

fn of_two_writers<'h>(
    key: &Key,
    path: &str,
    series: &'h Series,
) -> Option<(FightKind, Vec<&'h Step>)> {
    let steps = latest(series, LONGEST_GAP);
    // A status and an Endpoints object have one writer, so a removal there is that writer's own
    // doing.
    let has_one_writer = is_in_status(path) || key.resource.starts_with("endpoint");
    let is_handover = |pair: &&[&Step]| {
        pair[0].writer != pair[1].writer
            && !(has_one_writer && pair.iter().any(|it| it.writer == Writer::Unknown))
    };
    let is_known = |step: &&Step| step.writer != Writer::Unknown;
    if steps.windows(2).filter(is_handover).count() < HANDOVERS
        || steps.iter().filter(|step| step.is_return).count() * 3 < steps.len()
        || (steps.iter().all(is_known) && is_by_the_control_plane(&steps))
    {
        return None;
    }
    let kind = if most(&steps, |it| it.nature == Nature::Order) {
        FightKind::Order
    } else if steps.iter().filter(|it| it.writer == Writer::Server).count() * 4 > steps.len() {
        FightKind::DefaultOrWebhook
    } else {
        FightKind::TwoWriters
    };
    Some((kind, steps))
}

/// The evidence of a loop that has one writer. Only the changes from `since` on count.
fn of_one_writer<'h>(
    path: &str,
    series: &'h Series,
    since: Option<Duration>,
) -> Option<(FightKind, Vec<&'h Step>)> {
    let mut steps = latest(series, LONGEST_GAP_OF_ONE_WRITER);
    steps.retain(|step| Some(step.at) >= since);
    let kind = if most(&steps, |it| it.nature == Nature::Order) {
        FightKind::Order
    } else if most(&steps, |it| it.is_return) {
        FightKind::Flapping
    } else if most(&steps, |it| it.nature == Nature::Time) {
        FightKind::Time
    } else if most(&steps, |it| it.nature == Nature::Counter) {
        FightKind::Counter
    } else {
        FightKind::NewValues
    };
    steps.retain(|step| match kind {
        // A spec that goes back and forth makes no progress, even in its replicas or its image.
        FightKind::Flapping => !step.write_has_progress || !is_in_status(path),
        FightKind::NewValues => !step.write_has_progress,
        _ => step.write_is_idle,
    });
    if !is_often(&steps) || is_by_the_control_plane(&steps) {
        return None;
    }
    let is_by_server = most(&steps, |it| it.writer == Writer::Server);
    Some((if is_by_server { FightKind::DefaultOrWebhook } else { kind }, steps))
}

/// Whether two thirds of the steps pass the test.
fn most(steps: &[&Step], test: impl Fn(&Step) -> bool) -> bool {
    steps.iter().filter(|step| test(step)).count() * 3 >= steps.len() * 2
}
