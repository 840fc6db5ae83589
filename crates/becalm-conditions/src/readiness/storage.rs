//! Claims and volumes.

use serde_json::Value;

use super::{
    Readiness, State, failed,
    json::{Condition, text_of},
    progressing, ready, unknown,
};

pub(super) fn claim(object: &Value) -> Readiness {
    let spec = &object["spec"];
    let status = &object["status"];
    match text_of(&status["phase"]) {
        "Bound" => {}
        "Lost" => return failed("Lost", "its volume has gone"),
        _ => {
            return progressing(
                "Pending",
                "it is not bound yet; it may be waiting for its first pod",
            );
        }
    }
    let steps =
        [&status["allocatedResourceStatuses"]["storage"], &status["modifyVolumeStatus"]["status"]]
            .map(text_of);
    if let Some(step) =
        steps.iter().find(|step| step.ends_with("Infeasible") || step.ends_with("Failed"))
    {
        return failed(step, "its volume cannot be changed as asked");
    }
    let resizing = ["FileSystemResizePending", "Resizing", "ModifyingVolume"]
        .map(|type_| Condition::of(object, type_));
    if let Some(condition) = resizing.into_iter().find(|condition| condition.is(true)) {
        return condition.says(State::Progressing, "its volume is being changed");
    }
    let asked = &spec["resources"]["requests"]["storage"];
    let given = &status["capacity"]["storage"];
    let class = &spec["volumeAttributesClassName"];
    match bytes(asked).zip(bytes(given)) {
        Some((wanted, size)) if size < wanted && may_be_growing(object) => {
            progressing("Resizing", format!("it has {} of {}", text_of(given), text_of(asked)))
        }
        _ if !text_of(class).is_empty() && *class != status["currentVolumeAttributesClassName"] => {
            progressing(
                "ModifyingVolume",
                format!("its volume is not of the class {} yet", text_of(class)),
            )
        }
        None if !asked.is_null() && !given.is_null() => {
            unknown("UnreadableSize", "its size cannot be read")
        }
        _ => ready("Bound", "it is bound"),
    }
}

/// Whether a volume that is smaller than its claim may be growing. A claim and a volume that name
/// each other bind at any size, so for those it takes a recorded resize.
fn may_be_growing(claim: &Value) -> bool {
    let volume = text_of(&claim["spec"]["volumeName"]);
    let status = &claim["status"];
    let was_chosen_for_it = volume.is_empty()
        || volume.starts_with("pvc-")
        || claim["metadata"]["annotations"]["pv.kubernetes.io/bound-by-controller"].is_string();
    was_chosen_for_it
        || status["allocatedResources"].is_object()
        || status["allocatedResourceStatuses"].is_object()
}

/// A quantity, nearly enough to tell a smaller volume from a larger.
fn bytes(quantity: &Value) -> Option<f64> {
    let Some(text) = quantity.as_str() else { return quantity.as_f64() };
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let power = |prefix: &str| {
        ["", "k", "M", "G", "T", "P", "E"].iter().zip(0..).find(|(it, _)| **it == prefix)
    };
    let scale = match &text[number.len()..] {
        "m" => 0.001,
        "Ki" => 1024.0,
        unit => match unit.strip_suffix('i') {
            Some(prefix) => 1024f64.powi(power(prefix)?.1),
            None => 1000f64.powi(power(unit)?.1),
        },
    };
    Some(number.parse::<f64>().ok()? * scale)
}

pub(super) fn volume(object: &Value) -> Readiness {
    let status = &object["status"];
    match text_of(&status["phase"]) {
        phase @ ("Available" | "Bound") => ready(phase, format!("it is {}", phase.to_lowercase())),
        "Released" => failed("Released", "its claim has gone, and it has not been reclaimed"),
        "Failed" => {
            failed("Failed", status["message"].as_str().unwrap_or("it could not be reclaimed"))
        }
        _ => progressing("Pending", "it is not available yet"),
    }
}
