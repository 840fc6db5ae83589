//! The operator behind its proxy for the length of one run: restarting it, and waiting for it.

use std::{
    collections::HashMap,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use becalm_testenv::{Held, Proxy};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::{
    Habits, Pace, Run, Stage,
    pace::{Signs, Verdict},
    traffic::{Traffic, Trap},
};
use crate::{
    Error,
    cluster::{Cluster, TICK},
    operator::{Operator, Output, Running},
    secrets::Secrets,
    state::{Key, State, is_terminating},
};

/// An undisturbed operator that exits this often is broken, and not unlucky.
const MOST_EXITS: u32 = 3;
const FIRST_RESTART_DELAY: Duration = Duration::from_millis(100);
/// An object's first few changes in a step are taken for progress, and the later ones are not.
const CHANGES_THAT_COUNT: usize = 5;
const SHOWN_LINES: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Waited {
    AtRest,
    Restless,
    /// The trap has just struck for the first time.
    Struck,
}

enum Process {
    /// The disturbance keeps the operator from running.
    Down,
    Up {
        running: Running,
        since: Instant,
    },
    /// The operator has exited by itself, and is restarted as a pod's container would be.
    Restarting {
        at: Instant,
    },
}

pub(super) struct Session<'a> {
    cluster: &'a Cluster,
    operator: &'a Operator,
    secrets: &'a Secrets,
    pace: Pace,
    process: Process,
    exits: u32,
    may_crash: bool,
    output: Output,
    pub(super) proxy: Proxy,
    traffic: Arc<Mutex<Traffic>>,
    held: Option<Held>,
    is_waiting_for_strike: bool,
    habits: Habits,
    silence: Duration,
}

/// Follows whether the cluster still gets anywhere, from the moment at which a wait began.
struct Progress {
    start: Instant,
    last: Instant,
    counts: HashMap<Key, usize>,
    changes_seen: usize,
}

impl<'a> Session<'a> {
    pub(super) async fn new(
        cluster: &'a Cluster,
        operator: &'a Operator,
        pace: Pace,
        secrets: &'a Secrets,
    ) -> Result<Self, Error> {
        let proxy = cluster.server.proxy(&cluster.user).await?;
        let traffic = Arc::new(Mutex::new(Traffic::default()));
        let for_requests = traffic.clone();
        let for_answers = traffic.clone();
        proxy.intercept(move |call| for_requests.lock().on_request(call));
        proxy.on_answer(move |call, code| for_answers.lock().on_answer(call, code));
        Ok(Self {
            cluster,
            operator,
            secrets,
            pace,
            process: Process::Down,
            exits: 0,
            may_crash: false,
            output: Output::new().map_err(Error::Start)?,
            proxy,
            traffic,
            held: None,
            is_waiting_for_strike: false,
            habits: Habits::default(),
            silence: Duration::ZERO,
        })
    }

    pub(super) fn start(&mut self) -> Result<(), Error> {
        self.traffic.lock().restart();
        let running = self.operator.start(&self.proxy, &self.output).map_err(Error::Start)?;
        self.process = Process::Up { running, since: Instant::now() };
        Ok(())
    }

    /// Kills the operator, and returns once nothing that it has sent can still be stored.
    pub(super) async fn kill(&mut self) -> Result<(), Error> {
        let deadline = Instant::now() + self.pace.limit;
        if let Process::Up { mut running, .. } = mem::replace(&mut self.process, Process::Down) {
            running.kill();
            while !running.has_ended() {
                if Instant::now() > deadline {
                    return Err(self.failure("blocks its thread, so it cannot be killed".into()));
                }
                sleep(TICK / 4).await;
            }
        }
        self.held = None;
        self.traffic.lock().trap = None;
        while self.traffic.lock().writes_under_way > 0 && Instant::now() < deadline {
            // A write that was held at the last moment would wait for ever.
            drop(timeout(TICK, self.proxy.held()).await);
        }
        if self.traffic.lock().uses_leases { self.cluster.release_leases().await } else { Ok(()) }
    }

    /// From now on, exiting is a way of dealing with the disturbance.
    pub(super) fn expect_crashes(&mut self) {
        self.may_crash = true;
    }

    pub(super) fn set_trap(&mut self, trap: Trap) {
        self.traffic.lock().trap = Some(trap);
        self.is_waiting_for_strike = true;
    }

    /// Waits until the server has stored the write that the trap holds.
    pub(super) async fn take_held(&mut self) {
        self.held = timeout(self.pace.limit, self.proxy.held()).await.ok();
    }

    pub(super) fn end_disturbance(&mut self) -> Result<(), Error> {
        if !self.is_waiting_for_strike {
            self.traffic.lock().trap = None;
        }
        self.proxy.release_watches();
        self.held.take().into_iter().for_each(Held::resume);
        if matches!(self.process, Process::Down) { self.start() } else { Ok(()) }
    }

    /// Lets a moment pass, and restarts an operator that has exited.
    pub(super) async fn tick(&mut self) -> Result<(), Error> {
        sleep(TICK).await;
        let is_mute = self.traffic.lock().reads.is_empty();
        match &mut self.process {
            Process::Restarting { at } if *at <= Instant::now() => self.start(),
            Process::Up { running, since } => {
                let age = since.elapsed();
                if running.has_ended() {
                    self.on_exit().await
                } else if is_mute && age > self.pace.limit {
                    Err(self
                        .failure(format!("read nothing from the server in {:?}", self.pace.limit)))
                } else {
                    Ok(())
                }
            }
            Process::Down | Process::Restarting { .. } => Ok(()),
        }
    }

    async fn on_exit(&mut self) -> Result<(), Error> {
        self.exits += 1;
        if !self.may_crash && self.exits >= MOST_EXITS {
            return Err(
                self.failure(format!("ended {MOST_EXITS} times, though nothing disturbed it"))
            );
        }
        if self.traffic.lock().uses_leases {
            self.cluster.release_leases().await?;
        }
        let delay = FIRST_RESTART_DELAY * 2_u32.pow(self.exits.min(5));
        self.process = Process::Restarting { at: Instant::now() + delay };
        Ok(())
    }

    fn failure(&mut self, problem: String) -> Error {
        self.process = Process::Down;
        self.learn_secrets();
        let output = self.output.read().unwrap_or_else(|error| error.to_string());
        let output = self.secrets.withhold(&output);
        let lines: Vec<&str> = output.lines().collect();
        let output = lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n");
        Error::Operator { problem, output }
    }

    fn learn_secrets(&self) {
        for change in &self.cluster.mirror.seen().changes {
            change.after.iter().for_each(|object| self.secrets.learn(object));
        }
    }

    /// Waits for rest, which comes sooner once the state `looks_right`.
    pub(super) async fn rest(
        &mut self,
        looks_right: impl Fn(&State) -> bool,
    ) -> Result<Waited, Error> {
        let mut progress = self.progress();
        let mut judged_changes = None;
        loop {
            self.tick().await?;
            if self.is_waiting_for_strike && self.traffic.lock().first_strike.is_some() {
                self.is_waiting_for_strike = false;
                return Ok(Waited::Struck);
            }
            let signs = self.signs(&mut progress);
            if signs.silence < self.silence {
                self.habits.pause = self.habits.pause.max(self.silence);
            }
            self.silence = signs.silence;
            let waited = match self.pace.judge(&signs) {
                Verdict::Restless => Waited::Restless,
                Verdict::AtRest => Waited::AtRest,
                Verdict::Paused if judged_changes != Some(progress.changes_seen) => {
                    judged_changes = Some(progress.changes_seen);
                    let state = self.cluster.mirror.seen().state.clone();
                    if looks_right(&state) { Waited::AtRest } else { continue }
                }
                Verdict::Paused | Verdict::Busy => continue,
            };
            let mut traffic = self.traffic.lock();
            let first_write = traffic.write_times.iter().find(|time| **time > progress.start);
            let reaction = first_write.map(|time| *time - progress.start);
            self.habits.reaction = self.habits.reaction.max(reaction.unwrap_or_default());
            // A trap that has not struck by now must not strike in a later step.
            traffic.trap = None;
            if mem::take(&mut self.is_waiting_for_strike) && traffic.first_strike.is_some() {
                return Ok(Waited::Struck);
            }
            return Ok(waited);
        }
    }

    /// Waits for a short silence. An operator that keeps writing is left to a later wait.
    pub(super) async fn settle(&mut self) -> Result<(), Error> {
        let mut progress = self.progress();
        loop {
            self.tick().await?;
            let signs = self.signs(&mut progress);
            let is_overdue = signs.elapsed > self.pace.quiet && signs.writes > 0;
            if signs.silence >= self.pace.glance
                || is_overdue
                || signs.elapsed > self.pace.limit * 2
            {
                return Ok(());
            }
        }
    }

    /// Lets the refusals go on for a while, and returns the states of the second half of it.
    pub(super) async fn watch_refusals(&mut self) -> Result<Vec<State>, Error> {
        let start = Instant::now();
        let mut states = Vec::new();
        for eighths in 4..=8 {
            while start.elapsed() < self.pace.quiet * eighths / 8 {
                self.tick().await?;
            }
            states.push(self.cluster.mirror.seen().state.clone());
        }
        Ok(states)
    }

    fn progress(&mut self) -> Progress {
        self.silence = Duration::ZERO;
        let now = Instant::now();
        let changes_seen = self.cluster.mirror.seen().changes.len();
        Progress { start: now, last: now, counts: HashMap::new(), changes_seen }
    }

    fn signs(&self, progress: &mut Progress) -> Signs {
        let seen = self.cluster.mirror.seen();
        let traffic = self.traffic.lock();
        let now = Instant::now();
        for change in &seen.changes[progress.changes_seen..] {
            let count = progress.counts.entry(change.key.clone()).or_default();
            *count += 1;
            if *count <= CHANGES_THAT_COUNT {
                progress.last = now;
            }
        }
        progress.changes_seen = seen.changes.len();

        let is_starting = match self.process {
            // A busy machine can keep an operator silent for seconds between its login and its watches.
            Process::Up { since, .. } => {
                let lacks_watches = traffic.watches_of_this_start < self.pace.first_watches;
                traffic.reads.is_empty() || (lacks_watches && since.elapsed() < self.pace.limit / 4)
            }
            Process::Restarting { .. } => true,
            Process::Down => false,
        };
        let mut silent_since = progress.start.max(seen.last_change);
        silent_since = silent_since.max(traffic.last_activity.unwrap_or(silent_since));
        if is_starting || traffic.writes_under_way > 0 {
            silent_since = now;
        }
        let writes_since =
            |start: Instant| traffic.write_times.iter().rev().take_while(|it| **it > start).count();
        let mut namespaces =
            seen.state.objects.iter().filter(|(key, _)| key.resource == "namespaces");
        Signs {
            elapsed: now - progress.start,
            silence: now - silent_since,
            polls: traffic.polls_since(silent_since),
            has_failed: !traffic.failed.is_empty(),
            is_deleting_a_namespace: namespaces.any(|(_, it)| is_terminating(it)),
            writes: writes_since(progress.start),
            idle_writes: writes_since(progress.last),
            idle_time: traffic.write_times.last().map_or(Duration::ZERO, |it| *it - progress.last),
        }
    }

    /// Moves what has happened since the last stage into this one.
    pub(super) fn close(&mut self, stage: &mut Stage) {
        self.learn_secrets();
        let mut seen = self.cluster.mirror.seen();
        let mut traffic = self.traffic.lock();
        stage.state = seen.state.clone();
        stage.changes = mem::take(&mut seen.changes);
        stage.requests = mem::take(&mut traffic.requests);
        stage.silence = self.silence;
        traffic.write_times.clear();
        traffic.failed.clear();
    }

    /// Kills the operator, and returns what is known of the whole run.
    pub(super) async fn finish(&mut self) -> Result<Run, Error> {
        self.kill().await?;
        let watched = mem::take(&mut self.traffic.lock().watched);
        self.habits.first_watches = self.traffic.lock().first_watches.unwrap_or_default();
        let output = self.output.read().map_err(Error::Start)?;
        Ok(Run { watched, habits: self.habits, output, ..Run::default() })
    }
}
