//! What a user does to the cluster, step by step.

use std::{fmt, fs, io, path::Path};

use serde::Serialize;
use serde_json::Value;

use crate::{Error, manifests, state::text};

/// The steps that every run plays. Give the ordinary life of a resource: create it, change it, and
/// delete it.
///
/// ```
/// use becalm_chaos::Scenario;
/// use serde_json::json;
///
/// let site = |replicas: u32| {
///     json!({"apiVersion": "example.com/v1", "kind": "Site",
///         "metadata": {"name": "shop"}, "spec": {"replicas": replicas}})
/// };
/// let scenario = Scenario::new()
///     .apply("create", [site(1)])
///     .apply("scale", [site(3)])
///     .delete("delete", [site(3)]);
/// ```
///
/// An object without a namespace goes into `default`. A CRD in any step is installed once, before
/// the first run, and is never deleted.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Scenario {
    pub(crate) set_up: Vec<Step>,
    pub(crate) steps: Vec<Step>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Step {
    pub(crate) name: String,
    pub(crate) deletes: bool,
    pub(crate) objects: Vec<Value>,
}

impl Scenario {
    /// A scenario without steps.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes each `.yaml`, `.yml` and `.json` file of a folder as a step, in the order of their
    /// names. A file such as `3-site.delete.yaml` deletes its objects.
    ///
    /// ```no_run
    /// let scenario = becalm_chaos::Scenario::from_folder("tests/chaos")?;
    /// # Ok::<(), becalm_chaos::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the folder or one of these files cannot be read, or no step is left.
    pub fn from_folder(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = folder.as_ref();
        let unreadable = |problem: String| Error::Read { path: folder.into(), problem };
        let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = entries.map_err(|error| unreadable(error.to_string()))?;
        entries.sort_by_key(fs::DirEntry::file_name);

        let mut scenario = Self::new();
        for entry in entries {
            let name = entry.file_name().to_string_lossy().into_owned();
            let lower_case = name.to_lowercase();
            let Some((stem, "yaml" | "yml" | "json")) = lower_case.rsplit_once('.') else {
                continue;
            };
            // Editors and archivers leave hidden files beside the real ones.
            if !name.starts_with('.') {
                scenario.push(name, stem.ends_with(".delete"), manifests::read(entry.path())?);
            }
        }
        if scenario.steps.is_empty() {
            return Err(unreadable("it has no YAML or JSON file with anything but CRDs".into()));
        }
        Ok(scenario)
    }

    /// Creates objects once, before the operator first starts: its CRDs, its role, its settings.
    pub fn install(mut self, objects: impl IntoIterator<Item = impl Serialize>) -> Self {
        let step = Step { name: "the set-up".into(), deletes: false, objects: values(objects) };
        self.set_up.push(step);
        self
    }

    /// Adds a step that creates or changes objects, as `kubectl apply` does. A field that the
    /// object's last manifest had, and this one lacks, is removed.
    pub fn apply(mut self, name: &str, objects: impl IntoIterator<Item = impl Serialize>) -> Self {
        self.push(format!("the step {name}"), false, values(objects));
        self
    }

    /// Adds a step that deletes objects, as `kubectl delete` does.
    pub fn delete(mut self, name: &str, objects: impl IntoIterator<Item = impl Serialize>) -> Self {
        self.push(format!("the step {name}"), true, values(objects));
        self
    }

    fn push(&mut self, name: String, deletes: bool, objects: Vec<Value>) {
        let (crds, objects): (Vec<Value>, Vec<Value>) = objects.into_iter().partition(is_crd);
        if !deletes && !crds.is_empty() {
            self.set_up.push(Step { name: name.clone(), deletes, objects: crds });
        }
        if !objects.is_empty() {
            self.steps.push(Step { name, deletes, objects });
        }
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = &Value> {
        self.set_up.iter().chain(&self.steps).flat_map(|step| &step.objects)
    }

    /// Finds the mistakes that need no server, so that they are reported at once.
    pub(crate) fn check(&self) -> Result<(), Error> {
        for step in self.set_up.iter().chain(&self.steps) {
            for (object, number) in step.objects.iter().zip(1..) {
                let is_missing = |field: &&str| {
                    text(field.split('.').fold(object, |value, name| &value[name])).is_empty()
                };
                if let Some(field) =
                    ["apiVersion", "kind", "metadata.name"].into_iter().find(is_missing)
                {
                    return Err(Error::Step {
                        step: step.name.clone(),
                        object: format!("object {number}"),
                        problem: format!("it needs a text as its {field}"),
                    });
                }
            }
        }
        if self.steps.is_empty() { Err(Error::NoSteps) } else { Ok(()) }
    }

    /// What an operator may have seen of this scenario, if the step after `index` came too early:
    /// nothing of the step, or only the objects that the next step does not replace.
    pub(crate) fn without_step(&self, index: usize) -> Vec<Self> {
        let Some([step, next]) = self.steps.get(index..index + 2) else { return Vec::new() };
        let is_replaced = |object: &Value| next.objects.iter().any(|it| is_same(it, object));
        let kept: Vec<Value> = step.objects.iter().filter(|it| !is_replaced(it)).cloned().collect();
        let is_partial = !kept.is_empty() && kept.len() < step.objects.len();
        let with = |objects: Vec<Value>| {
            let mut variant = self.clone();
            variant.steps[index].objects = objects;
            variant
        };
        [Vec::new()].into_iter().chain(is_partial.then_some(kept)).map(with).collect()
    }
}

/// A value that cannot be serialised becomes null, which [`Scenario::check`] reports.
fn values(objects: impl IntoIterator<Item = impl Serialize>) -> Vec<Value> {
    objects.into_iter().map(|object| serde_json::to_value(object).unwrap_or_default()).collect()
}

pub(crate) fn is_crd(object: &Value) -> bool {
    object["kind"] == "CustomResourceDefinition" && group_of(object) == "apiextensions.k8s.io"
}

pub(crate) fn group_of(object: &Value) -> &str {
    text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group)
}

/// Whether two manifests, or a manifest and a stored object, name the same object.
pub(crate) fn is_same(one: &Value, other: &Value) -> bool {
    fn identity(object: &Value) -> [&str; 4] {
        let namespace = object["metadata"]["namespace"].as_str().filter(|it| !it.is_empty());
        let name = text(&object["metadata"]["name"]);
        [group_of(object), text(&object["kind"]), namespace.unwrap_or("default"), name]
    }
    identity(one) == identity(other)
}

/// The objects are left out, since one may be a Secret.
impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Step").field("name", &self.name).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn map(name: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
    }

    #[test]
    fn a_folder_gives_its_manifests_in_order_and_its_crds_as_the_set_up() {
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition", "metadata": {"name": "as.example.com"}});
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in [
            ("3-all.DELETE.yml", format!("{crd}\n---\n{}", map("a"))),
            ("0-crd.yaml", crd.to_string()),
            ("1-a.json", map("a").to_string()),
            ("2-nothing.yaml", "# nothing yet\n".into()),
            ("._1-a.yaml", "\0\u{5}".into()),
            ("operator.py", "print(".into()),
        ] {
            fs::write(folder.path().join(name), content).unwrap();
        }
        let scenario = Scenario::from_folder(folder.path()).unwrap();
        let steps: Vec<_> = scenario.steps.iter().map(|it| (&*it.name, it.deletes)).collect();
        assert_eq!(steps, [("1-a.json", false), ("3-all.DELETE.yml", true)]);
        assert_eq!(scenario.objects().filter(|it| is_crd(it)).count(), 1);
    }

    #[test]
    fn an_object_without_a_name_is_reported_with_its_step() {
        let scenario = Scenario::new().apply("second", [map("a"), map("")]);
        assert_eq!(
            scenario.check().unwrap_err().to_string(),
            "in the step second, cannot use object 2: it needs a text as its metadata.name"
        );
    }

    #[test]
    fn a_step_is_left_out_whole_and_also_as_far_as_the_next_replaces_it() {
        let scenario = Scenario::new().apply("1", [map("a"), map("b")]).delete("2", [map("b")]);
        let variants = scenario.without_step(0);
        let left: Vec<_> = variants.iter().map(|it| it.steps[0].objects.clone()).collect();
        assert_eq!(left, [vec![], vec![map("a")]]);
        assert!(scenario.without_step(1).is_empty());
    }
}
