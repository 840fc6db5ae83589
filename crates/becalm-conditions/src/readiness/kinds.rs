//! What a CRD tells of how its objects report.

use serde_json::Value;

use super::json::{items, text_of};

/// One version of a kind.
#[derive(Clone, Debug, Default)]
pub(super) struct Hints {
    /// Whether its objects have nothing to wait for while they have no status.
    pub(super) needs_no_status: bool,
    /// The types of the conditions that its printer columns show.
    pub(super) conditions: Vec<String>,
    /// The JSON pointers of the phases that they show.
    pub(super) phases: Vec<String>,
}

/// The API version, the kind and the hints of each version. It is `None` for what is no CRD.
pub(super) fn read(crd: &Value) -> Option<Vec<(String, String, Hints)>> {
    let spec = &crd["spec"];
    let group = spec["group"].as_str()?;
    let kind = spec["names"]["kind"].as_str()?;
    let version =
        |it: &Value| Some((format!("{group}/{}", it["name"].as_str()?), kind.into(), hints(it)));
    spec["versions"].as_array()?.iter().map(version).collect()
}

fn hints(version: &Value) -> Hints {
    let columns = || items(&version["additionalPrinterColumns"]);
    let path =
        |column: &Value| text_of(&column["jsonPath"]).strip_prefix(".status.").map(String::from);
    let is_a_phase = |column: &&Value| {
        let name = text_of(&column["name"]).to_lowercase();
        ["health", "phase", "ready", "state", "status"].iter().any(|it| name.ends_with(it))
    };
    let phases =
        columns().filter(is_a_phase).filter_map(path).filter(|it| !it.contains(['[', '/', '\\']));
    Hints {
        needs_no_status: !has_a_status_of_its_own(version)
            && columns().all(|it| path(it).is_none()),
        conditions: columns().filter_map(|it| condition_in(&path(it)?)).collect(),
        phases: phases.map(|path| format!("/status/{}", path.replace('.', "/"))).collect(),
    }
}

/// The type in a path such as `conditions[?(@.type=="Ready")].status`.
fn condition_in(path: &str) -> Option<String> {
    let (_, value) =
        path.strip_prefix("conditions[?(@.type")?.strip_suffix(")].status")?.split_once("==")?;
    Some(value.trim().trim_matches(['"', '\'']).into())
}

/// A status that has only optional lists, none of them of conditions, lists those who use the object. It
/// stays empty while nobody does.
fn has_a_status_of_its_own(version: &Value) -> bool {
    let root = &version["schema"]["openAPIV3Schema"];
    let is_open = |schema: &Value| schema["x-kubernetes-preserve-unknown-fields"] == true;
    let Some(status) = root["properties"].get("status") else {
        return is_open(root) || root.is_null();
    };
    let mut members = status["properties"].as_object().into_iter().flatten();
    is_open(status)
        || !status["additionalProperties"].is_null()
        || status["required"][0].is_string()
        || members.any(|(name, schema)| {
            schema["type"] != "array" || name.to_lowercase().ends_with("conditions")
        })
}
