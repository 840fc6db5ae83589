//! Reads manifest files.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const MAX_FILE_BYTES: u64 = 64 << 20;

/// The objects in a YAML file, or in a JSON file if its name says so. Lists are taken apart.
pub fn read(path: &Path) -> Result<Vec<Value>> {
    let load = || {
        ensure!(fs::metadata(path)?.len() <= MAX_FILE_BYTES, "it is larger than 64 MiB");
        let text = fs::read_to_string(path)?;
        let text = text.trim_start_matches('\u{feff}');
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
            objects(serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>()?)
        } else {
            from_yaml(text)
        }
    };
    load().with_context(|| format!("cannot read {}", path.display()))
}

/// The objects in a YAML text, read as kubectl does: `0644` is octal and `yes` is true.
pub fn from_yaml(text: &str) -> Result<Vec<Value>> {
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

fn objects(documents: Vec<Value>) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for (document, number) in documents.into_iter().filter(|document| !document.is_null()).zip(1..)
    {
        add(document, &mut objects).with_context(|| format!("in document {number}"))?;
    }
    Ok(objects)
}

fn add(mut document: Value, objects: &mut Vec<Value>) -> Result<()> {
    if let Value::Array(items) = document {
        return items.into_iter().try_for_each(|item| add(item, objects));
    }
    ensure!(document.is_object(), "this is not a Kubernetes object");
    let item_kind =
        document["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(String::from);
    let Some(item_kind) =
        item_kind.filter(|kind| kind.is_empty() || document.get("items").is_some())
    else {
        objects.push(document);
        return Ok(());
    };
    let Value::Array(items) = document["items"].take() else { return Ok(()) };
    for mut item in items {
        // The server leaves the type off the items of a list of one kind.
        if let Some(members) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
            members.entry("apiVersion").or_insert_with(|| document["apiVersion"].clone());
            members.entry("kind").or_insert_with(|| item_kind.clone().into());
        }
        add(item, objects)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read_as(name: &str, content: impl AsRef<[u8]>) -> Result<Vec<Value>> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(name), content).unwrap();
        read(&folder.path().join(name))
    }

    #[test]
    fn every_way_of_saving_gives_the_same_objects() {
        let yaml = "kind: A\ntext: |\n  one\n  two\n---\nkind: B\nmode: 0644\n";
        let (a, b) =
            (json!({"kind": "A", "text": "one\ntwo\n"}), json!({"kind": "B", "mode": 420}));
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
