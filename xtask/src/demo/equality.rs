//! Applies each object, and asks three ways whether it needs applying again.

use anyhow::{Result, ensure};
use becalm_eq::{Comparer, Diff, Verdict};
use becalm_testenv::TestServer;
use becalm_tests::{Cluster, judge};
use serde_json::{Value, json};

const MANAGER: &str = "becalm-demo";
const EDITOR: &str = "kubectl-edit";
const CRD: &str = "CustomResourceDefinition";
const MOST_EDITS_TRIED: usize = 200;

struct Demo<'s> {
    server: &'s TestServer,
    cluster: Cluster,
    comparer: Comparer,
    disagreements: usize,
}

pub(super) async fn show(server: &TestServer, mut objects: Vec<Value>) -> Result<()> {
    let mut demo = Demo {
        server,
        cluster: Cluster::new(server.client()),
        comparer: Comparer::new(),
        disagreements: 0,
    };
    objects.sort_by_key(|object| match object["kind"].as_str() {
        Some(CRD | "Namespace" | "PriorityClass") => 0,
        // These could refuse the others.
        Some("LimitRange" | "ResourceQuota" | "ValidatingAdmissionPolicyBinding") => 2,
        _ => 1,
    });
    let width = objects.iter().map(|object| label(object).len()).max().unwrap_or(0).max(6);
    println!("Each object is applied once. Does it need applying again?\n");
    println!("{:width$}  {:9}  {:9}  SERVER DRY RUN", "OBJECT", "PLAIN ==", "BECALM");
    let mut applied = Vec::new();
    for mut object in objects {
        match demo.row(&mut object).await {
            Ok([plain, ours, servers]) => {
                println!("{:width$}  {plain:9}  {ours:9}  {servers}", label(&object));
                applied.push(object);
            }
            Err(error) => println!("{:width$}  {}", label(&object), explain(&object, &error)),
        }
    }
    demo.edit_one(&applied).await?;
    ensure!(demo.disagreements == 0, "becalm and the server disagree {} times", demo.disagreements);
    Ok(())
}

impl Demo<'_> {
    async fn row(&mut self, object: &mut Value) -> Result<[String; 3]> {
        self.prepare(object).await?;
        let live = self.cluster.apply(object, MANAGER).await?;
        if object["kind"] == CRD {
            self.server.install_crd(&serde_json::from_value(object.clone())?).await?;
            self.comparer = self.comparer.clone().crd(&live)?;
        }
        let plain = if without_bookkeeping(object) == without_bookkeeping(&live) {
            "same"
        } else {
            "differs"
        };
        Ok(match judge::apply(&self.cluster, object, MANAGER).await {
            Ok(ruling) => {
                let ours = self
                    .compare(object, &ruling)
                    .map_or_else(|error| format!("error: {error}"), |diff| word(diff.verdict()));
                [plain.into(), ours, word(ruling.verdict)]
            }
            Err(error) => [
                plain.into(),
                word(self.comparer.compare(object, &live, MANAGER)?.verdict()),
                explain(object, &error),
            ],
        })
    }

    /// Gives the object a namespace that exists, and takes out what would make the server dial.
    async fn prepare(&self, object: &mut Value) -> Result<()> {
        ensure!(object["metadata"]["name"].is_string(), "an apply needs metadata.name");
        ensure!(
            object["kind"] != "APIService" || object["spec"]["service"].is_null(),
            "the server would dial its Service"
        );
        if object["kind"] == CRD && object["spec"]["conversion"]["strategy"] == "Webhook" {
            object["spec"]["conversion"] = json!({"strategy": "None"});
        }
        if let Some(namespace) =
            object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty())
        {
            let namespace =
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
            self.cluster.apply(&namespace, "becalm-demo-setup").await?;
        }
        Ok(())
    }

    /// Unknown is no disagreement: it only costs a request.
    fn compare(
        &mut self,
        object: &Value,
        ruling: &judge::Ruling,
    ) -> Result<Diff, becalm_eq::Error> {
        let diff = self.comparer.compare(object, &ruling.live, MANAGER);
        let agrees = diff
            .as_ref()
            .is_ok_and(|diff| [ruling.verdict, Verdict::Unknown].contains(&diff.verdict()));
        self.disagreements += usize::from(!agrees);
        diff
    }

    async fn edit_one(&mut self, applied: &[Value]) -> Result<()> {
        let mut edits = Vec::new();
        for object in applied {
            let mut leaves = Vec::new();
            editable(object, String::new(), &mut leaves);
            edits.extend(leaves.into_iter().map(|(pointer, value)| (object, pointer, value)));
        }
        edits.sort_by_key(|(object, pointer, _)| {
            (!pointer.ends_with("/image"), object["kind"] == CRD)
        });
        for (object, pointer, value) in edits.into_iter().take(MOST_EDITS_TRIED) {
            let patch = json!([{"op": "add", "path": pointer, "value": value}]);
            if self.cluster.patch(object, &patch, EDITOR).await.is_ok()
                && let Ok(ruling) = judge::apply(&self.cluster, object, MANAGER).await
            {
                println!("\n{EDITOR} changes {pointer} of {}.", label(object));
                let diff = self.compare(object, &ruling)?;
                println!(
                    "The server's dry run says {}; becalm says {}:\n",
                    word(ruling.verdict),
                    word(diff.verdict())
                );
                diff.to_string().lines().for_each(|line| println!("  {line}"));
                return Ok(());
            }
        }
        println!("\nThere is no field that another manager could edit.");
        Ok(())
    }
}

/// The scalars of an object, apart from its identity and status, each with another value.
fn editable(value: &Value, pointer: String, found: &mut Vec<(String, Value)>) {
    let is_identity = matches!(
        pointer.as_str(),
        "/apiVersion" | "/kind" | "/status" | "/metadata/name" | "/metadata/namespace"
    );
    match value {
        _ if is_identity => {}
        Value::Object(members) => members.iter().for_each(|(key, member)| {
            editable(
                member,
                format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")),
                found,
            );
        }),
        Value::Array(items) => items
            .iter()
            .zip(0..)
            .for_each(|(item, index)| editable(item, format!("{pointer}/{index}"), found)),
        // Such text is also valid base64.
        Value::String(_) if pointer.starts_with("/data/") => {
            found.push((pointer, "editedAA".into()))
        }
        Value::String(_) if pointer.starts_with("/stringData/") => {
            found.push((pointer.replacen("/stringData/", "/data/", 1), "editedAA".into()))
        }
        Value::String(text) => found.push((pointer, format!("{text}-edited").into())),
        Value::Number(number) => {
            found.push((pointer, number.as_i64().unwrap_or(0).saturating_add(1).into()))
        }
        Value::Bool(flag) => found.push((pointer, (!flag).into())),
        Value::Null => {}
    }
}

/// Plain equality at its best: with the fields that no one expects to match taken out.
fn without_bookkeeping(object: &Value) -> Value {
    let mut object = judge::content(object);
    object["status"].take();
    for field in ["creationTimestamp", "namespace", "uid"] {
        object["metadata"][field].take();
    }
    object
}

fn label(object: &Value) -> String {
    let [kind, name] =
        [&object["kind"], &object["metadata"]["name"]].map(|text| text.as_str().unwrap_or("?"));
    format!("{kind}/{name}")
}

fn word(verdict: Verdict) -> String {
    if verdict == Verdict::OwnershipOnly {
        "ownership".into()
    } else {
        format!("{verdict:?}").to_lowercase()
    }
}

fn explain(object: &Value, error: &anyhow::Error) -> String {
    match error.downcast_ref::<kube::Error>() {
        // The server may echo a Secret's values.
        Some(kube::Error::Api(status)) if object["kind"] == "Secret" => {
            format!("refused: {} {}", status.code, status.reason)
        }
        Some(kube::Error::Api(status)) if error.chain().count() <= 2 => {
            format!("refused: {:.300}", status.message.replace('\n', " "))
        }
        _ => format!("skipped: {error}"),
    }
}
