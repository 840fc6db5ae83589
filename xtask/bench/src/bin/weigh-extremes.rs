//! `weigh-extremes`: for inputs that invite fast growth, prints how the time grows with ten times the
//! input, and all the memory that the larger one asks for. Each line is a name, a tab and the figures.

use std::{alloc::System, hint::black_box, iter, time::Instant};

use anyhow::{Result, ensure};
use becalm_affinity::{Nodes, Placement, label};
use becalm_conditions::{Conditions, Report};
use becalm_eq::{Comparer, compare};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
use serde_json::{Map, Value, json};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const ROUNDS: usize = 11;

type Work = Box<dyn Fn() -> Result<()>>;
/// It takes 10 for the size in its name, and 1 for a tenth of each number there.
type Prepare = fn(usize) -> Result<Work>;

fn main() -> Result<()> {
    let rows: [(&str, Prepare); 5] = [
        ("2,000 changes below a key of 20 kB", changes_below_a_long_key),
        ("100 ignored paths, each over 5,000 items", ignored_paths),
        ("1,000 conditions set", conditions),
        ("100 node requirements over 100 terms", requirements),
        ("a list that never ends, refused", |_| Ok(Box::new(endless_list))),
    ];
    for (name, prepare) in rows {
        let (small, _) = weigh(&prepare(1)?)?;
        let (large, bytes) = weigh(&prepare(10)?)?;
        let growth = large / small;
        let megabytes = bytes as f64 / 1e6;
        println!(
            "{name}\t{growth:.1} times a tenth's time ({:.1} ms); {megabytes:.1} MB",
            large * 1e3
        );
    }
    Ok(())
}

/// The median time in seconds, and the bytes that one run allocates.
fn weigh(work: &Work) -> Result<(f64, usize)> {
    let region = Region::new(ALLOCATOR);
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let began = Instant::now();
        work()?;
        times.push(began.elapsed());
    }
    times.sort();
    Ok((times[ROUNDS / 2].as_secs_f64(), region.change().bytes_allocated / ROUNDS))
}

fn changes_below_a_long_key(scale: usize) -> Result<Work> {
    let object = |value: u8| {
        let fields: Map<_, _> = (0..200 * scale).map(|n| (format!("f{n}"), json!(value))).collect();
        json!({"apiVersion": "a.example/v1", "kind": "A", "spec": {"k".repeat(2000 * scale): fields}})
    };
    let desired = object(1);
    let live = object(2);
    Ok(Box::new(move || {
        ensure!(compare(&desired, &live, "us")?.changes().len() == 200 * scale);
        Ok(())
    }))
}

fn ignored_paths(scale: usize) -> Result<Work> {
    let object = |value: &str| {
        let env: Value =
            (0..500 * scale).map(|n| json!({"name": format!("V{n}"), "value": value})).collect();
        json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "a", "env": env}]}})
    };
    let desired = object("1");
    let live = object("2");
    let mut paths = (0..10 * scale).map(|n| format!("spec.containers[*].env[name=V{n}].value"));
    let comparer = paths.try_fold(Comparer::new(), |comparer, path| comparer.ignore(&path))?;
    Ok(Box::new(move || {
        ensure!(comparer.equivalent(&desired, &live)?.changes().len() == 490 * scale);
        Ok(())
    }))
}

fn conditions(scale: usize) -> Result<Work> {
    Ok(Box::new(move || {
        let mut list = Vec::<Condition>::new();
        let mut conditions = Conditions::new(&mut list, Some(1), Timestamp::UNIX_EPOCH);
        for index in 0..100 * scale {
            conditions.set(Report::new(&format!("Part{index}"), true, "Fine")?);
        }
        Ok(())
    }))
}

fn requirements(scale: usize) -> Result<Work> {
    Ok(Box::new(move || {
        let terms = Nodes::any_of((0..10 * scale).map(|n| label(format!("t{n}")).exists()));
        let each = (0..10 * scale).map(|n| label(format!("r{n}")).exists());
        let placement = each.fold(Placement::new().require_nodes(terms), Placement::require_nodes);
        black_box(placement.affinity()?);
        Ok(())
    }))
}

fn endless_list() -> Result<()> {
    struct Endless;
    impl serde::Serialize for Endless {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(iter::repeat(0))
        }
    }
    ensure!(compare(&Endless, &json!({}), "us").is_err());
    Ok(())
}
