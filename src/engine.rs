//! (changes, cluster, configuration) to verdict. The webhook, `check`, `audit` and the scan all
//! come here, and nothing else runs a rule.

mod blame;
mod change_set;
mod compare;
mod connections;
mod disclosure;
mod fixes;
mod focus;
mod holds;
pub mod inquiry;
mod inspect;
pub mod listing;
mod overlap;
mod precedent;
mod refusal;
mod service;
mod siblings;
mod verdict;

use std::cell::OnceCell;

pub use self::change_set::{Change, ChangeSet, FULL_BUDGET, Step, Versions};
pub use self::holds::{Held, Recent};
pub use self::verdict::{IdChange, Ruling, Unfinished, Verdict};
use crate::cluster::Cluster;
use crate::config::{Config, Override};
use crate::model::object::Object;

/// `cluster` is what is stored. The changes' own versions count for more than it, since a cache may lag.
pub fn judge(set: &ChangeSet, cluster: &Cluster, config: &Config) -> Verdict {
    let (after, before) = (set.laid_over(cluster, Step::after), OnceCell::new());
    let context = Context::new(set, config, cluster, &before, after.as_ref().unwrap_or(cluster));
    let mut verdict = Verdict::default();
    connections::judge(context, &mut verdict);
    holds::judge(context, &mut verdict);
    service::judge(context, &mut verdict);
    verdict
}

#[derive(Clone, Copy)]
struct Context<'a> {
    set: &'a ChangeSet<'a>,
    config: &'a Config,
    /// The override for the object being judged.
    under: Option<&'a Override>,
    /// The one that its stored labels gave it, if the write changes them.
    formerly_under: Option<&'a Override>,
    stored: &'a Cluster,
    /// Most writes have no finding, and never need it.
    before: &'a OnceCell<Option<Cluster>>,
    after: &'a Cluster,
}

impl<'a> Context<'a> {
    fn new(
        set: &'a ChangeSet<'a>,
        config: &'a Config,
        stored: &'a Cluster,
        before: &'a OnceCell<Option<Cluster>>,
        after: &'a Cluster,
    ) -> Self {
        Self { set, config, under: None, formerly_under: None, stored, before, after }
    }

    fn before(self) -> &'a Cluster {
        let before =
            self.before.get_or_init(|| self.set.laid_over(self.stored, Step::<&Object>::before));
        before.as_ref().unwrap_or(self.stored)
    }
}
