//! Two parents with two sets each, while answers get lost, parents change, and a stranger copies labels.
//!
//! `BECALM_SOAK_STEPS` and `BECALM_SEED` give a longer or another run.

use std::collections::BTreeSet;

use becalm_apply::{Applier, Conflicts};
use becalm_testenv::Fault;
use becalm_tests::setting;
use fastrand::Rng;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::json;

use super::{US, changed, scene::Scene};
use crate::typed;

const SETS: [&str; 2] = ["x", "y"];

/// A parent's data lists its children, as `PARENT-SET-NUMBER`.
fn wanted(parent: &ConfigMap) -> BTreeSet<String> {
    parent.data.iter().flat_map(|data| data.keys().cloned()).collect()
}

/// Returns whether nothing failed.
async fn pass(scene: &Scene, applier: &Applier, parent: &ConfigMap) -> bool {
    let mut is_complete = true;
    for set in SETS {
        let children = applier.children(parent).named(set).kind::<Secret>();
        for name in wanted(parent).iter().filter(|name| name.split('-').nth(1) == Some(set)) {
            let secret: Secret = typed(scene.lab.object("v1", "Secret", name));
            is_complete &= children.apply(&secret).await.is_ok();
        }
        is_complete &= children.prune().await.is_finished();
    }
    is_complete
}

async fn stored(scene: &Scene) -> BTreeSet<String> {
    scene.lab.list("secrets").await.iter().map(|it| typed(it["metadata"]["name"].clone())).collect()
}

#[tokio::test]
async fn a_prune_never_takes_a_wanted_or_foreign_object_and_leaves_no_other() {
    let (scene, mut rng) = (Scene::new().await, Rng::with_seed(setting("BECALM_SEED", 1)));
    let mut dice = rng.fork();
    let faulty = scene.server.proxy(&scene.user).await.unwrap();
    faulty.intercept(move |_| {
        let fault = dice.choice([Fault::status(504), Fault::reset(), Fault::hold()])?;
        let fault = dice.choice([fault, fault.after_commit()])?;
        (dice.u8(..15) == 0).then_some(fault)
    });
    let start = || Applier::new(faulty.client(), US, Conflicts::Force);
    let (mut applier, mut parents) = (start(), [scene.parent("a").await, scene.parent("b").await]);
    let (mut earlier, mut decoys, mut deleted) = (parents.clone(), BTreeSet::new(), 0);
    for _ in 0..setting("BECALM_SOAK_STEPS", 1000) / 4 {
        let (index, before) = (rng.usize(..2), stored(&scene).await);
        let prefix = format!("{}-", ["a", "b"][index]);
        match rng.u8(..20) {
            0..7 => {
                let name = format!("{prefix}{}-{}", rng.choice(SETS).unwrap(), rng.u8(..2));
                let value = (!wanted(&parents[index]).contains(&name)).then_some("");
                let new =
                    typed(scene.edit(&json!(parents[index]), json!({"data": {name: value}})).await);
                earlier[index] = std::mem::replace(&mut parents[index], new);
            }
            7 => applier = if rng.bool() { start().stamp() } else { start() },
            8 => {
                let Some(name) = rng.choice(&before) else { continue };
                let marks =
                    scene.live(&scene.lab.object("v1", "Secret", name)).await["metadata"].take();
                let copied = json!({"labels": marks["labels"], "annotations": marks["annotations"], "ownerReferences": marks["ownerReferences"]});
                let decoy = format!("decoy-{}", decoys.len() % 8);
                scene
                    .lab
                    .put(&changed(
                        scene.lab.object("v1", "Secret", &decoy),
                        json!({"metadata": copied}),
                    ))
                    .await;
                decoys.insert(decoy);
            }
            roll => {
                let parent = if roll < 12 { &earlier[index] } else { &parents[index] };
                let is_complete = faulty.unless_held(pass(&scene, &applier, parent)).await;
                let (after, now_wanted) = (stored(&scene).await, wanted(&parents[index]));
                for name in before.difference(&after) {
                    assert!(
                        name.starts_with(&prefix) && !now_wanted.contains(name),
                        "{name} was deleted"
                    );
                    deleted += 1;
                }
                if is_complete == Some(true) && *parent == parents[index] {
                    assert!(after.iter().filter(|name| name.starts_with(&prefix)).eq(&now_wanted));
                }
            }
        }
    }
    for parent in &parents {
        assert!(pass(&scene, &scene.applier, parent).await);
    }
    assert!(deleted > 5 && !decoys.is_empty(), "the run did not meet every case");
    assert_eq!(stored(&scene).await, parents.iter().flat_map(wanted).chain(decoys).collect());
}
