//! An object that may declare needs, in one state of the cluster.

use std::rc::Rc;

use smallvec::SmallVec;

use super::backends::{self, Backend};
use crate::model::acl::Acl;
use crate::model::certainty::Certainty;
use crate::model::kind::Kind;
use crate::model::labels::NAMESPACE_NAME_LABEL;
use crate::model::object::{Object, Stored};
use crate::model::peer::Group;
use crate::reach::{Pod, View};

/// A policy for the whole cluster is read in this many of the namespaces that it selects.
const MOST_NAMESPACES: usize = 16;
/// Stands for the namespace of pods that may be in any.
const ANYWHERE: &str = "(any)";

#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub view: View<'a>,
    pub object: Stored<'a, Object>,
}

/// The pods that an ACL selects in one namespace.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub view: View<'a>,
    pub namespace: &'a str,
    pub acl: Stored<'a, Acl>,
}

impl<'a> Site<'a> {
    /// Those of a policy's ACLs that isolate. Any other object has none.
    pub fn subjects(self) -> SmallVec<[Subject<'a>; 1]> {
        let (view, mut subjects) = (self.view, SmallVec::new());
        for acl in self.object.acls().filter(|acl| acl.ingress.isolates || acl.egress.isolates) {
            if acl.id.namespace.is_empty() {
                let homes = Subject::namespaces(view, acl).into_iter().take(MOST_NAMESPACES);
                subjects.extend(homes.map(|namespace| Subject { view, namespace, acl }));
            } else {
                subjects.push(Subject { view, namespace: &acl.id.namespace, acl });
            }
        }
        subjects
    }

    /// Those of a workload.
    pub fn pods(self) -> Vec<Rc<Pod<'a>>> {
        let workload = self.object.workload().filter(|own| !own.is_on_host_network);
        workload.map(|own| self.view.pods_of(own)).unwrap_or_default()
    }

    /// Those of a Service.
    pub fn backends(self) -> Vec<Backend<'a>> {
        self.object.service().map(|service| backends::of(self.view, service)).unwrap_or_default()
    }
}

impl<'a> Subject<'a> {
    /// Those in which the ACL selects pods.
    pub fn namespaces(view: View<'a>, acl: Stored<'a, Acl>) -> SmallVec<[&'a str; 1]> {
        if !acl.id.namespace.is_empty() {
            return [&*acl.id.namespace].into();
        }
        let scope = acl.item.placement.as_ref().and_then(|own| own.scope.selectors()?.1);
        let named = scope.map_or([].as_slice(), |wanted| wanted.values_of(NAMESPACE_NAME_LABEL));
        let mut names: Vec<_> = named.iter().map(|name| &**name).collect();
        if names.is_empty() {
            let is_used = |name: &&str| {
                let has_pods =
                    || !view.cluster.knows_workloads(name) || view.has_pods(name, &acl.subject);
                !name.is_empty() && view.spend(8) && has_pods()
            };
            names = view
                .cluster
                .namespaces_with(|kind| kind.is_workload() || kind == Kind::NetworkPolicy);
            names.retain(is_used);
        }
        match scope.filter(|wanted| !wanted.is_empty()) {
            Some(wanted) if names.is_empty() => names = view.cluster.namespaces_matching(wanted),
            Some(wanted) => {
                names.retain(|name| view.namespace_matches(name, wanted) == Certainty::Yes)
            }
            None if names.is_empty() => names.push(ANYWHERE),
            None => {}
        }
        names.into()
    }

    /// False where it stands for pods in no particular namespace, whose other policies are not known.
    pub fn is_placed(self) -> bool {
        self.namespace != ANYWHERE
    }

    pub fn group(self) -> Group {
        Group::new(self.namespace, &self.acl.subject)
    }
}
