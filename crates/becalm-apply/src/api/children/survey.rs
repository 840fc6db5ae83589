//! Gathers a parent's children from the caches and from the server.

use std::{collections::HashSet, sync::Arc};

use kube::core::{ApiResource, DynamicObject};

use super::Children;
use crate::{
    formats::sets::Record,
    model::{
        Error, Target,
        object::{self, Object},
    },
    plan::set::{prune::Member, survey},
    watch::{cache::Cache, feed::Health},
};

#[derive(Default)]
pub(super) struct Survey {
    pub(super) members: Vec<Member>,
    pub(super) errors: Vec<Error>,
    /// The places in which the server shows no child of the parent.
    pub(super) empty: Vec<Target>,
    /// Whether every place was seen through a watch.
    pub(super) is_watched: bool,
}

/// Leaves out each kind and namespace that another in the list includes.
pub(super) fn distinct<'p>(places: impl IntoIterator<Item = &'p Target>) -> Vec<&'p Target> {
    let mut distinct: Vec<&Target> = Vec::new();
    for place in places {
        if !distinct.iter().any(|known| known.covers(place)) {
            distinct.retain(|known| !place.covers(known));
            distinct.push(place);
        }
    }
    distinct
}

impl Children<'_> {
    /// The cache for a kind and namespace, if its watch is running. With `may_start`, a watch is
    /// started if there is none.
    pub(super) async fn believed_cache(
        &self,
        place: &Target,
        may_start: bool,
    ) -> Option<Arc<Cache>> {
        let pass = &self.pass;
        let parent = &self.pass.membership.parent;
        let cache = self.applier.watches.cache(&pass.parent_kind, parent, place, may_start)?;
        matches!(cache.watch.health_for(parent).await, Health::Running | Health::NotServed)
            .then_some(cache)
    }

    pub(super) async fn survey(
        &self,
        places: &[&Target],
        record: &Record,
        uses_caches: bool,
    ) -> Survey {
        let mut survey = Survey { is_watched: uses_caches, ..Survey::default() };
        for place in places {
            let cache = if uses_caches { self.believed_cache(place, false).await } else { None };
            if let Some(cache) = cache {
                survey
                    .members
                    .extend(self.members(&place.resource, cache.marked(&self.pass.membership)));
                continue;
            }
            survey.is_watched = false;
            let has_been_used = record.places.values().flatten().any(|it| it.is_of_kind(place));
            let list =
                |answers: &_| survey::list(answers, place, &self.pass.membership, has_been_used);
            match self.applier.engine.ask(place, list).await {
                Ok((resource, objects)) => {
                    let objects =
                        objects.iter().filter_map(|it| object::parse::<DynamicObject>(it).ok());
                    let members = self.members(&resource, objects.collect());
                    if members.is_empty() {
                        survey.empty.push((*place).clone());
                    }
                    survey.members.extend(members);
                }
                Err(error) => survey.errors.push(error.during("list")),
            }
        }
        let mut uids = HashSet::new();
        survey.members.retain(|member| uids.insert(member.object.metadata().uid.clone()));
        survey
    }

    fn members(&self, resource: &ApiResource, objects: Vec<Arc<dyn Object>>) -> Vec<Member> {
        let manager = &self.applier.engine.settings.manager;
        let children =
            objects.into_iter().filter(|it| self.pass.membership.is_child(it.metadata(), manager));
        let member = |object: Arc<dyn Object>| {
            let metadata = object.metadata();
            Member {
                target: Target::of(metadata, resource.clone(), metadata.namespace.is_some()),
                object,
            }
        };
        children.map(member).collect()
    }
}
