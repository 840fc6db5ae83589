//! Seeded histories of two parents and two processes, held against a model of the life of a child.
//!
//! `BECALM_SOAK_STEPS` and `BECALM_SEED` give a longer or another run.

mod operator;
mod rules;
mod spec;
mod world;

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    sync::{Arc, Mutex, atomic::Ordering::SeqCst},
    time::Duration,
};

use becalm_testenv::TestServer;
use becalm_tests::{Cluster, setting};
use fastrand::Rng;
use futures::StreamExt;
use k8s_openapi::api::batch::v1::Job;
use kube::{
    Api, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use operator::Process;
use serde_json::Value;
use spec::{SLOTS, Slot};
use world::World;

use crate::{Fixture, typed};

const MOST_EXTRA_STEPS: u64 = 20_000;
const MOST_TRIES: usize = 1500;
const CASES: [&str; 14] = [
    "changes of kinds",
    "creates",
    "deletes",
    "dropped passes",
    "edits",
    "imitations",
    "interruptions",
    "meddling",
    "new controllers",
    "parents collected",
    "parents taken down",
    "restores",
    "settled",
    "stale passes",
];

/// One pass, as far as it has come.
struct Pass<'p> {
    process: &'p Process,
    index: usize,
    parent: Value,
    /// No check can bind a write to the parent. So when the parent changes, one write may be under way,
    /// to any child that nobody has changed since.
    excused: BTreeSet<Slot>,
    was_interrupted: bool,
}

impl Pass<'_> {
    /// Holds what the process has written so far against the rules.
    async fn judge(&mut self, world: &mut World<'_>) {
        let index = self.index;
        let parent = &self.parent;
        let written = std::mem::take(&mut *self.process.written.lock().unwrap());
        let mut changes = Vec::new();
        for slot in SLOTS.into_iter().filter(|slot| written.contains(&slot.name(parent))) {
            changes.push((slot, world.read(index, slot).await));
        }
        // A pass applies before it prunes, so its creates are taken in first.
        changes.sort_by_key(|(_, after)| after.as_ref().is_none_or(|it| it.is_terminating));
        for (slot, after) in changes {
            let family = &world.families[index];
            let before = family.stored.get(&slot);
            let is_new =
                after.as_ref().is_some_and(|it| before.is_none_or(|old| old.uid != it.uid));
            if before != after.as_ref() {
                let is_current = spec::is_same_version(parent, &world.parents[index]);
                // A process with caches checks its parent once for all the creates of a pass.
                let is_follow_up = is_new && self.process.has_caches() && self.was_interrupted;
                let is_finalized = before.is_some_and(|it| it.is_terminating) && after.is_none();
                let may_write = is_current
                    || is_follow_up
                    || is_finalized
                    || std::mem::take(&mut self.excused).contains(&slot);
                let objection = match may_write {
                    true => family.objection(slot, after.as_ref(), parent),
                    false => Some("the parent has changed"),
                };
                if let Some(objection) = objection {
                    world.fail(index, &format!("{slot:?} became {after:?}, but {objection}"));
                }
                let what = if is_new {
                    "creates"
                } else if after.is_none() {
                    "deletes"
                } else {
                    "updates"
                };
                world.note(what, (index, slot));
            }
            world.store(index, slot, after.clone());
            if is_new || (after.is_some() && world.families[index].ours.contains_key(&slot)) {
                world.learn_set(index, slot).await;
            }
        }
    }
}

impl World<'_> {
    /// A write that was lost changes nothing that the model sees, and neither does a move between sets.
    /// So the set of a child is the one that the operator has put into its labels.
    async fn learn_set(&mut self, index: usize, slot: Slot) {
        let named = slot.named(&self.parents[index], self.version);
        if let Ok(child) = self.fixture.cluster.get(&named).await {
            let set = child["metadata"]["labels"]["set"].as_str().unwrap_or_default();
            self.families[index].ours.insert(slot, set.into());
        }
    }
}

struct History<'s> {
    world: World<'s>,
    processes: [Process; 2],
}

/// Runs a pass that nothing interrupts, and returns whether it has finished.
async fn calm_pass(world: &mut World<'_>, process: &Process, index: usize, parent: Value) -> bool {
    let is_finished = process.pass(&parent, world.version).await;
    Pass { process, index, parent, excused: BTreeSet::new(), was_interrupted: false }
        .judge(world)
        .await;
    is_finished
}

impl History<'_> {
    async fn step(&mut self) {
        let world = &mut self.world;
        let index = world.rng.usize(..2);
        let which = world.rng.usize(..2);
        match world.rng.u16(..1000) {
            0..400 => world.edit_parent(index).await,
            400..540 => {
                let slot = world.rng.choice(SLOTS).unwrap();
                world.meddle(index, slot).await;
            }
            540..560 => self.rebuild(which).await,
            560..563 => world.change_gadgets().await,
            563..573 => world.restore(index).await,
            573..581 => self.delete_parent(which, index).await,
            581..620 => self.settle(which, index).await,
            620..680 => {
                let stale = world.earlier[index].clone();
                world.note("stale passes", (which, index));
                calm_pass(world, &self.processes[which], index, stale).await;
            }
            _ => self.rough_pass(which, index).await,
        }
    }

    async fn rebuild(&mut self, which: usize) {
        let process = &mut self.processes[which];
        let rng = &mut self.world.rng;
        process.stop_controllers().await;
        let forgets = rng.bool();
        if forgets {
            process.restart(rng.bool());
        }
        if rng.u8(..4) > 0 {
            process.start_controllers();
        }
        self.world.note("new controllers", (which, forgets, process.has_caches()));
    }

    /// A pass with faults. At a held request it is dropped, or others act before it goes on.
    async fn rough_pass(&mut self, which: usize, index: usize) {
        let Self { world, processes } = self;
        let process = &processes[which];
        let other = &processes[1 - which];
        if world.rng.bool() {
            world.replace_parent(index, world.fixture.get(&world.parents[index]).await);
        }
        let parent = world.parents[index].clone();
        let version = world.version;
        let mut pass = Pass {
            process,
            index,
            parent: parent.clone(),
            excused: BTreeSet::new(),
            was_interrupted: false,
        };
        world.note("passes", (which, index, process.has_caches()));
        process.has_faults.store(world.rng.bool(), SeqCst);
        let mut running = Box::pin(process.pass(&parent, version));
        let is_finished = loop {
            let held = tokio::select! {
                is_finished = &mut running => break is_finished,
                held = process.proxy.held() => held,
            };
            if world.rng.u8(..4) == 0 || pass.was_interrupted {
                world.note("dropped passes", held.call().path());
                break false;
            }
            pass.judge(world).await;
            world.note("interruptions", (held.call().verb(), held.call().path()));
            let is_about = |slot: &Slot| held.call().name() == Some(&slot.name(&parent));
            let slot = SLOTS.into_iter().find(is_about);
            let before = world.families[index].stored.clone();
            match slot.filter(|_| world.rng.bool()) {
                Some(slot) => world.meddle(index, slot).await,
                None => world.edit_parent(index).await,
            }
            if world.rng.bool() {
                calm_pass(world, other, index, world.parents[index].clone()).await;
            }
            let now = &world.families[index].stored;
            // A create is bound only to the name being free.
            let is_as_read = |it: &Slot| before.get(it) == now.get(it) || !now.contains_key(it);
            pass.excused = SLOTS.into_iter().filter(is_as_read).collect();
            process.written.lock().unwrap().extend(held.call().name().map(String::from));
            pass.was_interrupted = true;
            held.resume();
        };
        drop(running);
        process.has_faults.store(false, SeqCst);
        pass.judge(world).await;
        // A cache may not have heard yet of what the other process has made.
        if is_finished && !pass.was_interrupted && !process.has_caches() {
            world.families[index].leftover(&parent).inspect(|slot| {
                world.fail(index, &format!("the prune is finished, and {slot:?} is left"))
            });
        }
    }

    /// Repeats the current parent's pass until the model misses nothing.
    async fn settle(&mut self, which: usize, index: usize) {
        let world = &mut self.world;
        let before = world.families[index].stored.clone();
        world.refresh(index).await;
        for (slot, child) in before.iter().filter(|(_, child)| !child.is_terminating) {
            if world.families[index].stored.get(slot) != Some(child) {
                world.fail(index, &format!("{slot:?} has changed by itself"));
            }
        }
        world.note("settled", (which, index, self.processes[which].has_caches()));
        for tries in 1.. {
            world.replace_parent(index, world.fixture.get(&world.parents[index]).await);
            calm_pass(world, &self.processes[which], index, world.parents[index].clone()).await;
            match world.families[index].shortfall(&world.parents[index], world.has_gadgets) {
                None => return,
                Some(problem) if tries == MOST_TRIES => world.fail(index, &problem),
                Some(_) => pause(world, index, tries).await,
            }
        }
    }

    /// Deletes a parent, with or without its finalizer, and makes a new one of that name.
    async fn delete_parent(&mut self, which: usize, index: usize) {
        let is_collected = index == 0 && self.world.rng.bool();
        if is_collected {
            self.settle(which, index).await;
        }
        let world = &mut self.world;
        world.note(if is_collected { "parents collected" } else { "parents taken down" }, index);
        if !is_collected {
            world.replace_parent(
                index,
                world.fixture.delete(&world.parents[index], "Background").await,
            );
            let parent = world.parents[index].clone();
            let mut tries = 0;
            while !calm_pass(world, &self.processes[which], index, parent.clone()).await {
                tries += 1;
                if tries == MOST_TRIES {
                    world.fail(index, "the sets are never taken down");
                }
                pause(world, index, tries).await;
            }
            world.refresh(index).await;
            let family = &world.families[index];
            for slot in family.ours.keys() {
                let is_spared = family.must_be_spared(*slot, &parent) || family.may_stay(*slot);
                if !is_spared || !family.stored[slot].controller.is_null() {
                    world
                        .fail(index, &format!("the sets are down, and {slot:?} is left to chance"));
                }
            }
        }
        world.let_parent_go(index, "Background").await;
        world.families[index].inherited = world.families[index].ours.keys().copied().collect();
        world.runs += 1;
        world.create_parent(index, &world::new_parent(index, world.runs)).await;
        let earlier = world.earlier[index].clone();
        calm_pass(world, &self.processes[1 - which], index, earlier).await;
    }
}

async fn pause(world: &mut World<'_>, index: usize, tries: usize) {
    tokio::time::sleep(Duration::from_millis(20)).await;
    if tries.is_multiple_of(5) {
        world::let_time_pass().await;
    }
    let going = world.families[index].stored.iter().filter(|(_, child)| child.is_terminating);
    for slot in going.map(|(slot, _)| *slot).collect::<Vec<_>>() {
        world.store(index, slot, world.read(index, slot).await);
    }
}

/// The uids of the Jobs that were ever made for each value.
fn watch_runs(server: &TestServer) -> Arc<Mutex<BTreeMap<String, BTreeSet<Option<String>>>>> {
    let runs = Arc::<Mutex<BTreeMap<_, BTreeSet<_>>>>::default();
    let jobs = Api::<Job>::all(server.client());
    let seen = runs.clone();
    tokio::spawn(async move {
        let mut jobs = pin!(watcher(jobs, Default::default()).default_backoff().touched_objects());
        while let Some(job) = jobs.next().await {
            let Ok(job) = job else { continue };
            seen.lock().unwrap().entry(job.labels()["run"].clone()).or_default().insert(job.uid());
        }
    });
    runs
}

#[tokio::test]
async fn no_child_is_lost_or_leaked_in_any_history() {
    let server =
        TestServer::builder().with_controllers().with_fake_kubelet().start().await.unwrap();
    let mut rng = Rng::with_seed(setting("BECALM_SEED", 1));
    let cluster = Cluster::new(server.client());
    let mut parents = [Value::Null, Value::Null];
    for (index, (kind, scope)) in [("Family", "Namespaced"), ("Clan", "Cluster")].iter().enumerate()
    {
        server.install_crd(&typed(spec::crd("life.example", kind, scope, "v1"))).await.unwrap();
        parents[index] =
            cluster.create(&world::new_parent(index, index as u32), "user").await.unwrap();
    }
    let processes = [
        Process::start(&server, "p", rng.fork()).await,
        Process::start(&server, "q", rng.fork()).await,
    ];
    let mut world = World {
        fixture: Fixture::in_namespace(&server, "default").await,
        rng,
        earlier: parents.clone(),
        parents,
        families: Default::default(),
        version: "v2",
        has_gadgets: false,
        runs: 1,
        history: Vec::new(),
        tally: BTreeMap::new(),
    };
    world.change_gadgets().await;
    let runs = watch_runs(&server);
    let mut history = History { world, processes };
    history.processes[0].start_controllers();

    // The controllers' timing shifts the dice, so the run goes on until it has met every case.
    let has_met_all = |world: &World<'_>| CASES.iter().all(|case| world.tally.contains_key(case));
    let steps = setting("BECALM_SOAK_STEPS", 1000);
    for step in 0..steps + MOST_EXTRA_STEPS {
        if step >= steps && has_met_all(&history.world) {
            break;
        }
        history.step().await;
        if let Some((value, _)) = runs.lock().unwrap().iter().find(|(_, jobs)| jobs.len() > 1) {
            history.world.fail(0, &format!("the Job for {value} ran twice"));
        }
    }
    for index in 0..2 {
        history.settle(index, index).await;
    }
    println!("{:?}, {} runs", history.world.tally, runs.lock().unwrap().len());
    assert!(has_met_all(&history.world) && runs.lock().unwrap().len() > 1);
}
