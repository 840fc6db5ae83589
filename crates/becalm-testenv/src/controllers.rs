//! Decides which controllers run, and in which process.

use crate::{Builder, Error};

/// A controller's name, and the older one that kube-controller-manager still accepts.
type Names = [&'static str; 2];

const COLLECTOR: Names = ["garbage-collector-controller", "garbagecollector"];
const BINDER: Names = ["persistentvolume-binder-controller", "persistentvolume-binder"];
const NODE_LIFECYCLE: Names = ["node-lifecycle-controller", "nodelifecycle"];
const ATTACHER: Names = ["persistentvolume-attach-detach-controller", "attachdetach"];
const EXPANDER: Names = ["persistentvolume-expander-controller", "persistentvolume-expander"];

/// The controllers that stay off. The binder deletes the folder of a released `hostPath` volume,
/// and no node here sends the heartbeats that the lifecycle controller waits for.
const OFF_UNLESS_NAMED: [Names; 4] = [BINDER, NODE_LIFECYCLE, ATTACHER, EXPANDER];
const FOR_SERVICE_ACCOUNTS: [&str; 2] =
    ["serviceaccount-controller", "root-ca-certificate-publisher-controller"];

/// The values of `--controllers` for two processes. One with an empty list is not started.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Controllers {
    /// The collector looks for new kinds only every 30 seconds. In a process of its own, it can be
    /// restarted for a new CRD without disturbing a rollout.
    pub(crate) collector: Vec<String>,
    pub(crate) others: Vec<String>,
}

pub(crate) fn choose(options: &Builder) -> Result<Controllers, Error> {
    let mut named = options.controllers.clone();
    for name in &named {
        let is_any = |sets: [Names; 2]| sets.as_flattened().contains(&name.as_str());
        let reason = if is_any([ATTACHER, EXPANDER]) {
            "it could reach a storage system"
        } else if options.kubelet && is_any([BINDER, NODE_LIFECYCLE]) {
            "it would fight the stand-in kubelet"
        } else {
            continue;
        };
        return Err(Error::Controller { name: name.clone(), reason });
    }
    if options.service_accounts {
        named.extend(FOR_SERVICE_ACCOUNTS.map(String::from));
    }
    let wants_all = named.iter().any(|name| name == "*");
    let is_collector = |name: &String| COLLECTOR.contains(&name.trim_start_matches('-'));
    let first_word_on_collector = named.iter().find(|name| is_collector(name));
    let collects = first_word_on_collector.map_or(wants_all, |name| !name.starts_with('-'));
    named.retain(|name| !is_collector(name));
    if wants_all {
        // The first mention of a controller decides, so one that the test has named stays on.
        let off = OFF_UNLESS_NAMED.iter().chain([&COLLECTOR]);
        named.extend(off.map(|[name, _]| format!("-{name}")));
    }
    let collector = collects.then(|| COLLECTOR[0].into()).into_iter().collect();
    Ok(Controllers { collector, others: named })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_collector_gets_a_process_of_its_own_under_either_name() {
        assert_eq!(choose(&Builder::default()).unwrap(), Controllers::default());
        for name in COLLECTOR {
            let chosen = choose(&Builder::default().with_only_controllers([name, "job"])).unwrap();
            assert_eq!((chosen.collector.len(), chosen.others), (1, vec!["job".to_owned()]));
        }
        let all_but = Builder::default().with_only_controllers(["*", "-garbagecollector"]);
        assert!(choose(&all_but).unwrap().collector.is_empty());
    }

    #[test]
    fn controllers_that_could_reach_storage_stay_off() {
        let all = choose(&Builder::default().with_controllers()).unwrap();
        assert!(all.others.contains(&format!("-{}", ATTACHER[0])));
        let error = choose(&Builder::default().with_only_controllers(["attachdetach"]));
        assert_eq!(
            error.unwrap_err().to_string(),
            "cannot run attachdetach: it could reach a storage system"
        );
    }
}
