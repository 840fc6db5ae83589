//! The cluster as the model sees it, and what people do to it.

use std::{collections::BTreeMap, time::Duration};

use becalm_tests::{Cluster, eventually};
use fastrand::Rng;
use serde_json::{Value, json};

use super::super::changed;
use super::{
    rules::{Child, Family},
    spec::{self, SETS, SLOTS, Slot, Want},
};
use crate::{Fixture, typed};

pub(super) struct World<'s> {
    pub(super) fixture: Fixture<'s>,
    pub(super) rng: Rng,
    /// The current copy of each parent, and an earlier one.
    pub(super) parents: [Value; 2],
    pub(super) earlier: [Value; 2],
    pub(super) families: [Family; 2],
    /// The version in which Gadgets are served, or were.
    pub(super) version: &'static str,
    pub(super) has_gadgets: bool,
    pub(super) runs: u32,
    pub(super) history: Vec<String>,
    pub(super) tally: BTreeMap<&'static str, usize>,
}

pub(super) fn new_parent(index: usize, run: u32) -> Value {
    let (kind, name, namespace) = [("Family", "a", Some("default")), ("Clan", "b", None)][index];
    json!({"apiVersion": "life.example/v1", "kind": kind, "spec": {"run": run.to_string()},
        "metadata": {"name": name, "namespace": namespace, "finalizers": ["life.example/children"]}})
}

impl World<'_> {
    pub(super) fn note(&mut self, what: &'static str, detail: impl std::fmt::Debug) {
        *self.tally.entry(what).or_default() += 1;
        self.history.push(format!("{what}: {detail:?}"));
        self.history.drain(..self.history.len().saturating_sub(40));
    }

    #[track_caller]
    pub(super) fn fail(&self, index: usize, problem: &str) -> ! {
        let history = self.history.join("\n");
        let family = &self.families[index];
        panic!("{problem}\n\n{history}\n\n{}\n\n{family:?}", self.parents[index]);
    }

    fn cluster(&self) -> &Cluster {
        &self.fixture.cluster
    }

    fn named(&self, index: usize, slot: Slot) -> Value {
        slot.named(&self.parents[index], self.version)
    }

    pub(super) async fn read(&self, index: usize, slot: Slot) -> Option<Child> {
        self.cluster().get(&self.named(index, slot)).await.ok().map(|it| Child::of(&it))
    }

    pub(super) fn store(&mut self, index: usize, slot: Slot, child: Option<Child>) {
        let family = &mut self.families[index];
        match child {
            Some(child) => drop(family.stored.insert(slot, child)),
            None => {
                family.stored.remove(&slot);
                family.ours.remove(&slot);
                family.inherited.remove(&slot);
            }
        }
    }

    /// Takes in what the collector and the other controllers have done.
    pub(super) async fn refresh(&mut self, index: usize) {
        for slot in SLOTS {
            self.store(index, slot, self.read(index, slot).await);
        }
    }

    pub(super) fn replace_parent(&mut self, index: usize, new: Value) {
        let old = std::mem::replace(&mut self.parents[index], new);
        if !spec::is_same_version(&old, &self.parents[index]) {
            self.earlier[index] = old;
        }
    }

    pub(super) async fn edit_parent(&mut self, index: usize) {
        let rng = &mut self.rng;
        let parent = &self.parents[index];
        let slot = rng.choice(SLOTS).unwrap();
        let mode = match rng.u8(..20) {
            0..4 => "wait",
            4..6 if matches!(slot.kind, "Secret" | "PersistentVolumeClaim") => "keep",
            6 if slot.kind != "Gadget" => "invalid",
            7 | 8 => "outlive",
            _ => "apply",
        };
        let set = rng.choice(SETS).unwrap().into();
        let value = rng.u8(..3).to_string();
        let want = Some(Want { set, mode: mode.into(), value }).filter(|_| rng.u8(..5) < 3);
        let patch = match rng.u8(..60) {
            _ if parent["spec"]["paused"] == true && rng.bool() => {
                json!({"spec": {"paused": false}})
            }
            0 | 1 => json!({"spec": {"paused": true}}),
            2 | 3 => json!({"spec": {"losesData": parent["spec"]["losesData"] != true}}),
            4 => {
                // Half of the changes go back to the value before.
                let back =
                    Some(&parent["spec"]["ranBefore"]).filter(|it| it.is_string() && rng.bool());
                self.runs += 1;
                let run = back.cloned().unwrap_or(json!(self.runs.to_string()));
                json!({"spec": {"run": run, "ranBefore": parent["spec"]["run"]}})
            }
            _ => spec::patch(slot, want),
        };
        let new = self.fixture.patch(parent, patch.clone()).await;
        self.replace_parent(index, new);
        self.note("edits", (index, patch.to_string()));
    }

    /// Someone edits, deletes, takes or imitates a child.
    pub(super) async fn meddle(&mut self, index: usize, slot: Slot) {
        let named = self.named(index, slot);
        let family = &self.families[index];
        let child = family.stored.get(&slot);
        let is_ours = family.ours.contains_key(&slot);
        if child.is_some_and(|it| it.is_terminating) || (slot.kind == "Gadget" && !self.has_gadgets)
        {
            return;
        }
        let roll = self.rng.u8(..8);
        let patch = match roll {
            _ if child.is_none() => return,
            _ if !is_ours => None,
            0 | 1 => Some(json!({"labels": {"value": "meddled"}})),
            2 => Some(
                json!({"annotations": {"becalm.rs/keep": (!child.unwrap().is_kept).then_some("")}}),
            ),
            3 => Some(json!({"ownerReferences": null})),
            4 => {
                let rival = self.cluster().get_path("/api/v1/namespaces/default").await.unwrap();
                let uid = &rival["metadata"]["uid"];
                self.families[index].ours.remove(&slot);
                Some(json!({"ownerReferences":
                    [{"apiVersion": "v1", "kind": "Namespace", "name": "default", "uid": uid, "controller": true}]}))
            }
            _ => None,
        };
        if let Some(metadata) = patch {
            self.fixture.patch(&named, json!({"metadata": metadata})).await;
        } else {
            let mut copy = self.fixture.get(&named).await;
            self.fixture.delete(&named, "Background").await;
            if slot.is_data() {
                self.fixture.until_gone(&named).await;
            }
            self.store(index, slot, None);
            if roll == 5 && is_ours && !slot.is_data() {
                let lost = json!({"uid": null, "resourceVersion": null, "managedFields": null, "ownerReferences": null});
                copy = changed(copy, json!({"metadata": lost}));
                self.cluster().create(&copy, "imitator").await.unwrap();
                self.note("imitations", slot);
            }
        }
        self.store(index, slot, self.read(index, slot).await);
        self.note("meddling", (index, slot, roll));
    }

    pub(super) async fn change_gadgets(&mut self) {
        let other = if self.version == "v1" { "v2" } else { "v1" };
        let crd = spec::crd("gadgets.example", "Gadget", "Namespaced", other);
        if self.has_gadgets && self.rng.u8(..3) == 0 {
            self.fixture.delete(&crd, "Background").await;
            self.fixture.until_gone(&crd).await;
            self.has_gadgets = false;
        } else {
            self.fixture.server.install_crd(&typed(crd)).await.unwrap();
            self.version = other;
            self.has_gadgets = true;
        }
        for index in 0..2 {
            self.refresh(index).await;
        }
        self.note("changes of kinds", (self.version, self.has_gadgets));
    }

    pub(super) async fn let_parent_go(&mut self, index: usize, policy: &str) {
        let parent = &self.parents[index];
        let owned: Vec<Slot> = (self.families[index].stored.iter())
            .filter(|(_, child)| child.controller == parent["metadata"]["uid"])
            .map(|(slot, _)| *slot)
            .collect();
        if policy == "Orphan" {
            // The collector orphans only the children that it has heard of, so each is released here.
            let children = owned.iter().map(|slot| self.named(index, *slot));
            for child in children.chain([spec::job(parent)]) {
                let patch = json!({"metadata": {"ownerReferences": null}});
                drop(self.cluster().patch(&child, &patch, "collector").await);
            }
        }
        self.fixture.patch(parent, json!({"metadata": {"finalizers": null}})).await;
        drop(self.cluster().delete(parent).await);
        for slot in owned.into_iter().filter(|_| policy != "Orphan") {
            let is_gone = async || Ok(self.read(index, slot).await.is_none().then_some(()));
            eventually("the collector has taken a child", is_gone).await.unwrap();
        }
        self.refresh(index).await;
    }

    pub(super) async fn create_parent(&mut self, index: usize, parent: &Value) {
        let new = self.cluster().create(parent, "user").await.unwrap();
        self.replace_parent(index, new);
    }

    /// The parent gets a new uid, and its children lose their references.
    pub(super) async fn restore(&mut self, index: usize) {
        let backup = self.fixture.get(&self.parents[index]).await;
        self.let_parent_go(index, "Orphan").await;
        let lost = json!({"uid": null, "resourceVersion": null, "managedFields": null});
        self.create_parent(index, &changed(backup, json!({"metadata": lost}))).await;
        self.note("restores", index);
    }
}

/// Lets the watches' pauses, and what is remembered of absent kinds, run out.
pub(super) async fn let_time_pass() {
    becalm_tests::skip_time(Duration::from_secs(16)).await;
}
