//! Compares a state at rest with those of the undisturbed runs.

use super::{
    Judge, Sighting, fields,
    reference::{self, Difference},
};
use crate::{
    FindingKind,
    state::{CLAIMS, Key, State, is_terminating},
};

const SHOWN_VALUES: usize = 3;
const LONGEST_VALUE: usize = 80;

impl Judge<'_> {
    pub(super) fn diverged(&self, step: usize, state: &State) -> Vec<Sighting> {
        let objects = reference::objects(state, &self.norm.names, &self.settings.ignored);
        let references =
            self.norm.like(self.disturbance, step).filter_map(|it| it.references.get(step));
        let mut comparisons = references.map(|reference| reference.compare(&objects));
        let mut differences = comparisons.next().unwrap_or_default();
        for mut from_variant in comparisons {
            differences
                .retain(|key, difference| remains(key, difference, from_variant.remove(key)));
        }
        differences.into_iter().map(|(key, it)| self.describe(&key, &it, state)).collect()
    }

    fn describe(&self, key: &Key, difference: &Difference, state: &State) -> Sighting {
        let is_member = |it: &Key| self.norm.names.across_runs(it) == *key;
        let members =
            state.objects.iter().filter(|(key, it)| is_member(key) && fields::is_compared(key, it));
        let (members, objects): (Vec<&Key>, Vec<_>) = members.unzip();
        let names: Vec<&str> = members.iter().map(|key| key.name.as_str()).collect();
        let mut paths = Vec::new();
        let message = match difference {
            Difference::Missing => "it is missing".into(),
            Difference::LeftOver if objects.iter().any(|it| is_terminating(it)) => {
                "it is left over: it is being deleted, and a finalizer holds it".into()
            }
            Difference::LeftOver => "it is left over".into(),
            Difference::Count { found, expected } => {
                format!("there are {found} ({}), and undisturbed {expected}", names.join(", "))
            }
            Difference::Fields(fields) => {
                paths = fields.keys().map(ToString::to_string).collect();
                let shown = fields.iter().take(SHOWN_VALUES).map(|(path, values)| {
                    let [found, expected] = values.each_ref().map(|it| self.quote(it.as_deref()));
                    format!("{path} is {found}, and undisturbed {expected}")
                });
                match key.resource.as_str() {
                    // Even an annotation of a Secret can hold its values.
                    "secrets" => "it is different".into(),
                    _ => shown.collect::<Vec<String>>().join("; "),
                }
            }
        };
        // Among objects with generated names, it cannot be said which one is wrong.
        let key = if let [only] = members[..] { only } else { key };
        Sighting { fields: paths, ..Sighting::new(FindingKind::Diverged, key, message) }
    }

    fn quote(&self, value: Option<&str>) -> String {
        let Some(value) = value.map(|it| self.secrets.withhold(it)) else { return "absent".into() };
        match value.char_indices().nth(LONGEST_VALUE) {
            Some((end, _)) => format!("\"{}…\"", &value[..end]),
            None => format!("\"{value}\""),
        }
    }
}

/// Reduces a difference to the part that also differs from a run that leaves the interrupted step
/// out.
fn remains(key: &Key, difference: &mut Difference, from_variant: Option<Difference>) -> bool {
    match (difference, from_variant) {
        (_, None) => false,
        (Difference::Fields(fields), Some(Difference::Fields(others))) => {
            fields.retain(|path, _| others.contains_key(path));
            !fields.is_empty()
        }
        // A claim outlives its StatefulSet, in whatever shape the step had given it by then.
        (Difference::Fields(_), Some(Difference::LeftOver)) => key.resource != CLAIMS,
        _ => true,
    }
}
