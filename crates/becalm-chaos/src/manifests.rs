//! Reads manifests as kubectl does.
//!
//! ```no_run
//! use becalm_chaos::{Scenario, manifests};
//!
//! let scenario = Scenario::new().install(manifests::read("deploy/rbac.yaml")?);
//! # Ok::<(), becalm_chaos::Error>(())
//! ```

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use serde_json::Value;

use crate::Error;

const MOST_BYTES: usize = 64 << 20;

type Problem = Box<dyn std::error::Error>;

/// The objects in a YAML file, or in a JSON file if its name says so. Lists are taken apart, and
/// empty documents are skipped.
///
/// # Errors
/// If the file is missing, malformed, not UTF-8, or larger than 64 MiB.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<Value>, Error> {
    let path = path.as_ref();
    load(path).map_err(|problem| Error::Read { path: path.into(), problem: problem.to_string() })
}

/// As [`read`], for a YAML text.
///
/// ```
/// let objects = becalm_chaos::manifests::parse("kind: A\n---\nkind: B\nmode: 0644")?;
/// assert_eq!(objects[1]["mode"], 420);
/// # Ok::<(), becalm_chaos::Error>(())
/// ```
///
/// # Errors
/// If the text is malformed.
pub fn parse(yaml: &str) -> Result<Vec<Value>, Error> {
    from_yaml(yaml)
        .map_err(|problem| Error::Read { path: "the text".into(), problem: problem.to_string() })
}

fn load(path: &Path) -> Result<Vec<Value>, Problem> {
    let text = io::read_to_string(File::open(path)?.take(MOST_BYTES as u64 + 1))?;
    if text.len() > MOST_BYTES {
        return Err("it is larger than 64 MiB".into());
    }
    let text = text.trim_start_matches('\u{feff}');
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        objects(serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>()?)
    } else {
        from_yaml(text)
    }
}

/// As for kubectl, `0644` is octal and `yes` is true.
fn from_yaml(text: &str) -> Result<Vec<Value>, Problem> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        // A snippet could show a Secret.
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_documents: 100_000,
            max_events: 20_000_000,
            max_nodes: 10_000_000,
            max_depth: 128,
        },
    };
    objects(serde_saphyr::from_multiple_with_options(text, options)?)
}

fn objects(documents: Vec<Value>) -> Result<Vec<Value>, Problem> {
    let mut objects = Vec::new();
    for (document, number) in documents.into_iter().filter(|it| !it.is_null()).zip(1..) {
        add(document, &mut objects)
            .ok_or_else(|| format!("document {number} is not a Kubernetes object"))?;
    }
    Ok(objects)
}

fn add(mut document: Value, objects: &mut Vec<Value>) -> Option<()> {
    if let Value::Array(items) = document {
        return items.into_iter().try_for_each(|item| add(item, objects));
    }
    let has_items = document.as_object()?.contains_key("items");
    let item_kind = document["kind"].as_str().and_then(|kind| kind.strip_suffix("List"));
    let Some(item_kind) = item_kind.filter(|kind| kind.is_empty() || has_items).map(String::from)
    else {
        objects.push(document);
        return Some(());
    };
    let Value::Array(items) = document["items"].take() else { return Some(()) };
    for mut item in items {
        // The server leaves the type off the items of a list of one kind.
        if let Some(members) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
            members.entry("apiVersion").or_insert_with(|| document["apiVersion"].clone());
            members.entry("kind").or_insert_with(|| item_kind.clone().into());
        }
        add(item, objects)?;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;

    use super::*;

    fn read_as(name: &str, content: impl AsRef<[u8]>) -> Result<Vec<Value>, Error> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(name), content).unwrap();
        read(folder.path().join(name))
    }

    #[test]
    fn every_way_of_saving_gives_the_same_objects() {
        let yaml = "kind: A\ntext: |\n  one\n  two\n---\nkind: B\nmode: 0644\n";
        let a = json!({"kind": "A", "text": "one\ntwo\n"});
        let b = json!({"kind": "B", "mode": 420});
        let list = json!({"kind": "List", "items": [a, b]});
        for (name, content) in [
            ("plain.yaml", yaml.to_owned()),
            ("windows.yaml", format!("\u{feff}{}", yaml.replace('\n', "\r\n"))),
            ("gaps.yaml", format!("---\n# nothing\n---\n{yaml}---\n")),
            ("list.yaml", format!("{list:#}")),
            ("list.json", format!("\u{feff}{list:#}").replace("  ", "\t")),
            ("stream.json", format!("{a}\r\n{b}\r\n")),
        ] {
            assert_eq!(read_as(name, content).unwrap(), [a.clone(), b.clone()], "{name}");
        }
    }

    #[test]
    fn a_broken_file_is_named_with_its_line() {
        for (name, content) in
            [("bad.yaml", "kind: A\nspec:\n  a: b: c\n"), ("bad.json", "{\n\"a\": 1,\n oops}")]
        {
            let error = format!("{:#}", read_as(name, content).unwrap_err());
            assert!(error.contains(name) && error.contains("line 3"), "{error}");
        }
        assert!(
            format!("{:#}", read_as("wide.yaml", b"\xff\xfek\0").unwrap_err()).contains("UTF-8")
        );
    }
}
