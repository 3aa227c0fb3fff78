//! One broken connection gives one finding, under the most specific rule.

use std::collections::HashMap;

use super::compare::Charge;
use super::inspect::Lens;
use crate::diagnostic::{Action, Extent};
use crate::model::object::ObjectId;
use crate::model::peer::Group;
use crate::needs::{Basis, SOURCES};

/// A charge with the object that answers for it, and its action were it new.
pub type Blamed = (ObjectId, Charge, Action);

/// Leaves out each finding that one from an earlier source tells as well, where either is declared.
pub fn most_specific(all: Vec<Blamed>) -> Vec<Blamed> {
    let ranked = |(_, charge, _): &Blamed| {
        let Lens::Needs(source) = charge.found.lens else { return None };
        let rank = SOURCES.iter().position(|own| std::ptr::eq(*own, source))?;
        (source.basis != Basis::Replies).then_some((rank, source.basis <= Basis::Declared))
    };
    if !all.iter().filter_map(ranked).any(|(_, is_declared)| is_declared) {
        return all;
    }
    // By source, and then under the server's namespace and under each of its labels.
    let mut filed = HashMap::<_, Vec<&Blamed>>::new();
    for own in &all {
        if let Some(((rank, _), server)) =
            ranked(own).zip(extent(own).and_then(|own| own.server.as_ref()))
        {
            keys(server).for_each(|key| filed.entry((rank, key)).or_default().push(own));
        }
    }
    let is_told = |own @ (_, charge, action): &Blamed| {
        let ((rank, is_declared), wide) = ranked(own).zip(extent(own))?;
        let server = wide.server.as_ref()?;
        let lists = (0..rank).filter_map(|earlier| {
            let each = keys(server)
                .map(|key| filed.get(&(earlier, key)).map_or([].as_slice(), Vec::as_slice));
            each.min_by_key(|list| list.len())
        });
        lists
            .flatten()
            .find(|other @ (_, theirs, their_action)| {
                (is_declared || ranked(other).is_some_and(|(_, is_declared)| is_declared))
                    && theirs.is_new >= charge.is_new
                    && (their_action >= action)
                    && extent(other).is_some_and(|narrow| is_part_of(narrow, wide))
            })
            .map(drop)
    };
    let told: Vec<_> = all.iter().map(is_told).collect();
    all.into_iter().zip(told).filter(|(_, told)| told.is_none()).map(|(own, _)| own).collect()
}

fn extent((_, charge, _): &Blamed) -> Option<&Extent> {
    charge.found.finding.extent.as_deref()
}

fn keys(Group { namespace, pods }: &Group) -> impl Iterator<Item = [&str; 3]> {
    let labels = pods.named().filter_map(|term| match term.named_values() {
        [value] => Some([namespace, term.key(), value]),
        _ => None,
    });
    labels.chain([[namespace, "", ""]])
}

/// A wide finding with no client is about whoever calls.
fn is_part_of(narrow: &Extent, wide: &Extent) -> bool {
    let is_within = |own: &Option<Group>, theirs: &Option<Group>| {
        theirs.as_ref().is_none_or(|theirs| own.as_ref().is_some_and(|own| own.is_within(theirs)))
    };
    is_within(&narrow.client, &wide.client)
        && is_within(&narrow.server, &wide.server)
        && narrow.ports.meets(&wide.ports)
}
