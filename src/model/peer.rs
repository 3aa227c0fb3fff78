//! A condition on one end of a connection. NetworkPolicy has only the first two forms.

use super::expression::Expression;
use super::ip_block::IpBlock;
use super::labels::NAMESPACE_NAME_LABEL;
use super::selector::Selector;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Peer {
    /// Without `namespaces`, pods of the policy's own namespace.
    Pods {
        pods: Selector,
        namespaces: Option<Selector>,
    },
    Block(Box<IpBlock>),
    Entity(Entity),
    /// Pods whose service account has such a name, under any key.
    Account(Selector),
    /// Pods that meet what is left of a Calico selector.
    Labels(Box<Expression>),
    /// The addresses of Calico's network sets with such labels.
    Sets(Box<Expression>, SetScope),
    /// Its endpoints. Without `namespace` it is in the policy's own, and with an empty one in any.
    Service {
        namespace: Option<Box<str>>,
        name: ServiceName,
    },
    Not(Box<Peer>),
    All(Box<[Peer]>),
    Any(Box<[Peer]>),
    /// Something that we cannot know.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetScope {
    OwnNamespace,
    Namespaces,
    Global,
    Anywhere,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServiceName {
    Is(Box<str>),
    Labelled(Selector),
}

/// What no selector takes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entity {
    /// Addresses beyond the cluster and its nodes.
    World,
    Nodes,
    ApiServer,
    /// Whatever some domain names resolve to.
    Names,
    /// A part of the plugin, such as Cilium's own ingress proxy.
    Plugin,
}

/// The pods of one namespace that a selector takes in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Group {
    pub namespace: String,
    pub pods: Selector,
}

impl Peer {
    pub fn everyone() -> Self {
        Self::All(Box::default())
    }

    pub fn no_one() -> Self {
        Self::Any(Box::default())
    }

    /// Every pod of these namespaces, or of the policy's own.
    pub fn in_namespaces(namespaces: Option<Selector>) -> Self {
        Self::Pods { pods: Selector::default(), namespaces }
    }

    pub fn and(self, others: impl IntoIterator<Item = Self>) -> Self {
        let mut others = others.into_iter().peekable();
        if others.peek().is_none() {
            self
        } else {
            Self::All([self].into_iter().chain(others).collect())
        }
    }

    /// Its pod selector, and what it asks beyond that.
    pub fn into_subject(self) -> (Selector, Self) {
        match self {
            Self::Pods { pods, namespaces } => (pods, Self::in_namespaces(namespaces)),
            Self::All(ref parts) if let Some((first, rest)) = parts.split_first() => {
                let (pods, scope) = first.clone().into_subject();
                (pods, scope.and(rest.to_vec()))
            }
            other => (Selector::default(), other),
        }
    }

    /// Whether a NetworkPolicy can say it.
    pub fn is_plain(&self) -> bool {
        matches!(self, Self::Pods { .. } | Self::Block(_))
    }

    /// The pod and namespace selectors that it asks for, beside whatever else.
    pub fn selectors(&self) -> Option<(&Selector, Option<&Selector>)> {
        match self {
            Self::Pods { pods, namespaces } => Some((pods, namespaces.as_ref())),
            Self::All(parts) => parts.first()?.selectors(),
            _ => None,
        }
    }

    pub fn pod_selector(&self) -> Option<&Selector> {
        self.selectors().map(|(pods, _)| pods)
    }

    pub fn block(&self) -> Option<&IpBlock> {
        if let Self::Block(block) = self { Some(block) } else { None }
    }

    /// The block that it asks for, beside whatever else.
    pub fn addresses(&self) -> Option<&IpBlock> {
        if let Self::All(parts) = self { parts.first()?.addresses() } else { self.block() }
    }

    /// What evaluating it costs, in steps of the work budget.
    pub fn weight(&self) -> usize {
        match self {
            Self::Pods { pods, namespaces } => {
                pods.weight() + namespaces.as_ref().map_or(0, Selector::weight)
            }
            Self::All(parts) | Self::Any(parts) => {
                1 + parts.iter().map(Self::weight).sum::<usize>()
            }
            Self::Block(block) => 1 + block.except.len(),
            Self::Labels(own) | Self::Sets(own, _) => own.weight(),
            Self::Not(inner) => inner.weight(),
            _ => 1,
        }
    }
}

impl Group {
    pub fn new(namespace: &str, pods: &Selector) -> Self {
        Self { namespace: namespace.to_owned(), pods: pods.clone() }
    }

    pub fn is_within(&self, wider: &Self) -> bool {
        self.namespace == wider.namespace && self.pods.implies(&wider.pods)
    }

    /// As a policy in the namespace `own` names it.
    pub fn as_peer(&self, own: &str) -> Peer {
        let elsewhere = Some(&self.namespace).filter(|home| *home != own);
        let namespaces = elsewhere.map(|home| Selector::label(NAMESPACE_NAME_LABEL, home));
        Peer::Pods { pods: self.pods.clone(), namespaces }
    }
}
