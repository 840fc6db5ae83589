//! Finds out what each field does when it is left out, and when it is zero.
//!
//! kubectl-convert decodes, defaults and re-encodes without validating, so it can be given each
//! struct empty and each field zero. The kinds that it lacks are asked by dry runs, as edits of a
//! valid object: there a refused zero must have been kept, since the object is valid without it.

use std::{collections::HashMap, process::Command};

use anyhow::{Context, Result, ensure};
use becalm_testenv::{Program, locate};
use becalm_tests::Cluster;
use serde_json::{Value, json};

use super::{
    document::Scalar,
    seeds,
    shape::{Kind, Shape},
};

/// Rounded to `1m` where the server rounds to milli-units.
const TINY_QUANTITY: &str = "0.0001";

/// What is at this JSON pointer after sending this value there, or nothing?
type Question = (String, Option<Value>);
/// `Some(None)` is a field that is absent; `None` is a refusal.
type Answer = Option<Option<Value>>;

pub(super) async fn probe(cluster: &Cluster, kind: &mut Kind) -> Result<()> {
    let mut questions = Vec::new();
    visit(&mut kind.shape, "", &mut |question| {
        questions.push(question);
        None
    });
    let mut answers = HashMap::new();
    match seeds::for_kind(&kind.name) {
        None => answers.extend(convert(&kind.api_version, &kind.name, questions)?),
        Some(seeds) => {
            // A dry run would show the metadata that the server assigns. Any kind has the same type.
            let (metadata, rest) =
                questions.into_iter().partition(|(at, _)| at.starts_with("/metadata"));
            answers.extend(convert("v1", "ConfigMap", metadata)?);
            answers.extend(dry_runs(cluster, &seeds, rest).await?);
        }
    }
    visit(&mut kind.shape, "", &mut |question| answers.get(&question).cloned().flatten());
    Ok(())
}

/// Asks about everything in the shape, and records the answers in it.
fn visit(shape: &mut Shape, at: &str, ask: &mut impl FnMut(Question) -> Answer) {
    match shape {
        Shape::Scalar(scalar @ Scalar::Quantity) => {
            if ask((at.into(), Some(json!(TINY_QUANTITY)))) == Some(Some(json!("1m"))) {
                *scalar = Scalar::MilliQuantity;
            }
        }
        Shape::List { item, .. } => visit(item, &format!("{at}/0"), ask),
        Shape::Map { value, .. } => visit(value, &format!("{at}/key"), ask),
        Shape::Struct { fields, .. } => {
            for field in fields {
                if at.is_empty() && matches!(field.name.as_str(), "apiVersion" | "kind" | "status")
                {
                    continue;
                }
                let at = format!("{at}/{}", field.name);
                field.fill = ask((at.clone(), None)).flatten();
                if let Some(zero) = field.shape.zero() {
                    let answer = ask((at.clone(), Some(zero.clone())));
                    field.drops_zero = answer.is_some_and(|stored| stored != Some(zero));
                }
                match field.shape {
                    // Storage cannot tell an empty collection from none.
                    Shape::List { .. } | Shape::Map { .. } => field.drops_zero = true,
                    Shape::Struct { .. } => {
                        let from_empty = ask((at.clone(), Some(json!({})))).flatten();
                        if field.fill.is_some() && field.fill == from_empty {
                            field.fill = Some(json!({}));
                        }
                    }
                    // A time that appears by itself is the clock's.
                    Shape::Scalar(Scalar::Time) => {
                        field.fill = field.fill.take().filter(Value::is_null)
                    }
                    _ => {}
                }
                visit(&mut field.shape, &at, ask);
            }
        }
        Shape::Scalar(_) | Shape::Opaque | Shape::Free | Shape::Recursion { .. } => {}
    }
}

/// Sets or removes the value at a pointer, making its parents.
fn put(object: &mut Value, (pointer, value): &Question) {
    let mut steps: Vec<&str> = pointer.split('/').skip(1).collect();
    let last = steps.pop().unwrap_or_default();
    let parent = steps.into_iter().fold(object, descend);
    match value {
        Some(value) => *descend(parent, last) = value.clone(),
        None if parent.is_null() => *parent = json!({}),
        None => drop(parent.as_object_mut().and_then(|members| members.remove(last))),
    }
}

fn descend<'v>(value: &'v mut Value, step: &str) -> &'v mut Value {
    if step != "0" {
        return &mut value[step];
    }
    if value.is_null() {
        *value = json!([null]);
    }
    &mut value[0]
}

fn convert(
    api_version: &str,
    kind: &str,
    questions: Vec<Question>,
) -> Result<Vec<(Question, Answer)>> {
    let mut distinct = HashMap::<String, usize>::new();
    let mut items = Vec::new();
    let mut places = Vec::new();
    for question in &questions {
        let mut object = json!({"apiVersion": api_version, "kind": kind});
        put(&mut object, question);
        places.push(*distinct.entry(object.to_string()).or_insert_with(|| {
            items.push(object);
            items.len() - 1
        }));
    }
    let file = tempfile::NamedTempFile::with_suffix(".json")?;
    std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())?;
    let output = Command::new(locate(Program::KubectlConvert)?)
        .args(["--local", "--validate=false", "--kubeconfig", "/dev/null", "-o", "json"])
        .args(["--show-managed-fields", "--output-version", api_version, "-f"])
        .arg(file.path())
        .output()?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "kubectl-convert failed on {kind}: {log}");
    let converted: Value = serde_json::from_slice(&output.stdout)?;
    let converted = converted["items"].as_array().context("kubectl-convert gave no list")?;
    ensure!(converted.len() == items.len(), "kubectl-convert lost some of {kind}: {log}");
    let answer = |(question, place): (Question, usize)| {
        let stored = converted[place].pointer(&question.0).cloned();
        (question, Some(stored))
    };
    Ok(questions.into_iter().zip(places).map(answer).collect())
}

async fn dry_runs(
    cluster: &Cluster,
    seeds: &[Value],
    questions: Vec<Question>,
) -> Result<Vec<(Question, Answer)>> {
    for seed in seeds {
        cluster.dry_run_create(seed).await.context("a seed is not valid")?;
    }
    let mut answers = Vec::new();
    for question in questions {
        let pointer = &question.0;
        let parent = pointer.rsplit_once('/').map_or("", |(parent, _)| parent);
        let mut answer = None;
        for seed in seeds.iter().filter(|seed| seed.pointer(parent).is_some()) {
            let mut object = seed.clone();
            put(&mut object, &question);
            if let Ok(stored) = cluster.dry_run_create(&object).await {
                answer = Some(stored.pointer(pointer).cloned());
                break;
            }
        }
        answers.push((question, answer));
    }
    Ok(answers)
}
