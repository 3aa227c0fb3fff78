//! A NetworkPolicy as JSON. Each part converts as it is read, so an error carries its path.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, Visitor};
use smallvec::SmallVec;

use super::Invalid;
use super::meta::{Pairs, Text};
use crate::model::acl::{Acl, Direction, Entry, Policy, Section};
use crate::model::ip_block::{self, parse_cidr};
use crate::model::labels::OwnLabels;
use crate::model::peer::Peer;
use crate::model::ports::{NamedPort, PortRange, PortSet, Protocol};
use crate::model::selector::{Operator, Requirement, Selector};
use crate::text::plain;

#[derive(Deserialize)]
pub struct PolicyObject<'a> {
    #[serde(borrow, default)]
    metadata: Meta<'a>,
    spec: Option<Spec>,
}

#[derive(Default, Deserialize)]
struct Meta<'a> {
    #[serde(borrow)]
    name: Option<Text<'a>>,
    #[serde(default)]
    labels: OwnLabels,
    #[serde(borrow)]
    annotations: Option<Annotations<'a>>,
}

#[derive(Default, Deserialize)]
struct Annotations<'a> {
    #[serde(rename = "kube-tether.io/allow")]
    allow: Option<Box<str>>,
    #[serde(borrow, rename = "k8s.ovn.org/acl-stateless")]
    stateless: Option<Text<'a>>,
}

/// Go reads a null list as empty, and a null item as `{}`.
type List<T> = Option<Vec<Option<T>>>;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    pod_selector: Option<Selector>,
    ingress: List<IngressRule>,
    egress: List<EgressRule>,
    policy_types: Option<Vec<Direction>>,
}

#[derive(Default, Deserialize)]
struct IngressRule {
    from: Option<Vec<Peer>>,
    ports: List<Port>,
}

#[derive(Default, Deserialize)]
struct EgressRule {
    to: Option<Vec<Peer>>,
    ports: List<Port>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a peer")]
struct PeerFields {
    pod_selector: Option<Selector>,
    namespace_selector: Option<Selector>,
    ip_block: Option<IpBlock>,
}

#[derive(Deserialize)]
struct IpBlock {
    cidr: String,
    except: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a label selector")]
pub struct SelectorFields {
    match_labels: Option<Pairs<Box<str>>>,
    match_expressions: Option<Vec<Expression>>,
}

#[derive(Deserialize)]
struct Expression {
    key: Box<str>,
    operator: Operator,
    values: Option<Vec<Box<str>>>,
}

#[derive(Deserialize)]
#[serde(try_from = "PortFields")]
enum Port {
    Numbers(Protocol, PortRange),
    Named(NamedPort),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a port such as {protocol: TCP, port: 80}")]
struct PortFields {
    protocol: Option<Protocol>,
    port: Option<NumberOrName>,
    end_port: Option<u16>,
}

enum NumberOrName {
    Number(u16),
    Name(Box<str>),
}

impl From<PolicyObject<'_>> for Policy {
    fn from(PolicyObject { metadata, spec }: PolicyObject) -> Self {
        let lacks_spec = spec.is_none();
        let (spec, annotations) =
            (spec.unwrap_or_default(), metadata.annotations.unwrap_or_default());
        let ingress: Box<[_]> = items(spec.ingress).map(|r| rule(r.from, r.ports)).collect();
        let egress: Box<[_]> = items(spec.egress).map(|r| rule(r.to, r.ports)).collect();
        let [ingress_listed, egress_listed] = match spec.policy_types.unwrap_or_default() {
            types if types.is_empty() => [true, !egress.is_empty()],
            types => Direction::BOTH.map(|direction| types.contains(&direction)),
        };
        let acl = Acl {
            subject: spec.pod_selector.unwrap_or_default(),
            ingress: Section { isolates: ingress_listed, entries: ingress },
            egress: Section { isolates: egress_listed, entries: egress },
            placement: None,
            stateless: annotations.stateless.as_deref() == Some("true"),
            lacks_spec,
        };
        Self { acls: [acl].into(), flaw: None, allow: annotations.allow, labels: metadata.labels }
    }
}

impl<'a> PolicyObject<'a> {
    pub fn take_name(&mut self) -> Text<'a> {
        self.metadata.name.take().unwrap_or_default()
    }
}

fn items<T: Default>(list: List<T>) -> impl Iterator<Item = T> {
    list.unwrap_or_default().into_iter().map(Option::unwrap_or_default)
}

fn rule(peers: Option<Vec<Peer>>, ports: List<Port>) -> Entry {
    let (mut numbers, mut names) = (SmallVec::<[_; 8]>::new(), Vec::new());
    for port in items(ports) {
        match port {
            Port::Numbers(protocol, range) => numbers.push((protocol, range)),
            Port::Named(name) => names.push(name),
        }
    }
    let unrestricted = numbers.is_empty() && names.is_empty();
    Entry {
        // A new allocation is quicker than shrinking the parser's.
        peers: peers.unwrap_or_default().drain(..).collect(),
        ports: if unrestricted { PortSet::all() } else { numbers.into_iter().collect() },
        named_ports: names.into(),
        detail: None,
    }
}

impl<'de> Deserialize<'de> for Peer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let PeerFields { pod_selector, namespace_selector, ip_block } =
            PeerFields::deserialize(deserializer)?;
        match (pod_selector, namespace_selector, ip_block) {
            (None, None, Some(block)) => block.into_peer().map_err(de::Error::custom),
            (_, _, Some(_)) => {
                Err(de::Error::custom("an ipBlock cannot share a peer with a selector"))
            }
            (None, None, None) => Err(de::Error::custom(
                "a peer needs a podSelector, a namespaceSelector or an ipBlock",
            )),
            (pods, namespaces, None) => {
                Ok(Self::Pods { pods: pods.unwrap_or_default(), namespaces })
            }
        }
    }
}

impl IpBlock {
    fn into_peer(self) -> Result<Peer, Invalid> {
        let parse = |text: &String| {
            parse_cidr(text).ok_or_else(|| Invalid(format!("`{}` is not a CIDR", plain(text, 60))))
        };
        let except: Vec<_> = self.except.iter().flatten().map(parse).collect::<Result<_, _>>()?;
        Ok(Peer::Block(Box::new(ip_block::IpBlock::new(parse(&self.cidr)?, except))))
    }
}

impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        SelectorFields::deserialize(deserializer)?.into_selector().map_err(de::Error::custom)
    }
}

impl SelectorFields {
    pub fn into_selector(self) -> Result<Selector, Invalid> {
        let (mut labels, expressions) =
            (self.match_labels.unwrap_or_default().0, self.match_expressions.unwrap_or_default());
        if expressions.is_empty()
            && labels.len() == 1
            && let Some((key, value)) = labels.pop()
        {
            return Ok(Requirement::new(key, Operator::In, [value]).into());
        }
        let mut requirements = Vec::with_capacity(labels.len() + expressions.len());
        requirements
            .extend(labels.into_iter().map(|(k, v)| Requirement::new(k, Operator::In, [v])));
        for Expression { key, operator, values } in expressions {
            let values = values.unwrap_or_default();
            match (operator, values.is_empty()) {
                (Operator::In | Operator::NotIn, true) => {
                    return Err(Invalid(format!("the operator {operator} needs values")));
                }
                (Operator::Exists | Operator::DoesNotExist, false) => {
                    return Err(Invalid(format!("the operator {operator} takes no values")));
                }
                _ => requirements.push(Requirement::new(key, operator, values)),
            }
        }
        Ok(Selector::new(requirements))
    }
}

impl Default for Port {
    fn default() -> Self {
        Self::Numbers(Protocol::Tcp, PortRange::ALL)
    }
}

impl TryFrom<PortFields> for Port {
    type Error = Invalid;

    fn try_from(fields: PortFields) -> Result<Self, Invalid> {
        let protocol = fields.protocol.unwrap_or_default();
        match (fields.port, fields.end_port) {
            (None, None) => Ok(Self::Numbers(protocol, PortRange::ALL)),
            (Some(NumberOrName::Number(port)), end) => PortRange::new(port, end.unwrap_or(port))
                .map(|range| Self::Numbers(protocol, range))
                .ok_or_else(|| {
                    Invalid("port must be from 1 to 65535, and not above endPort".into())
                }),
            (Some(NumberOrName::Name(name)), _) if !name.contains(char::is_alphabetic) => {
                let name = plain(&name, 20);
                Err(Invalid(format!("port \"{name}\" is neither a name nor an unquoted number")))
            }
            (Some(NumberOrName::Name(name)), None) => Ok(Self::Named(NamedPort { protocol, name })),
            (_, Some(_)) => Err(Invalid("endPort needs a numeric port".into())),
        }
    }
}

impl<'de> Deserialize<'de> for NumberOrName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumberOrNameVisitor)
    }
}

struct NumberOrNameVisitor;

impl Visitor<'_> for NumberOrNameVisitor {
    type Value = NumberOrName;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a port name, or a number from 1 to 65535")
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<NumberOrName, E> {
        let out_of_range = |_| E::invalid_value(de::Unexpected::Unsigned(number), &self);
        number.try_into().map(NumberOrName::Number).map_err(out_of_range)
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<NumberOrName, E> {
        Ok(NumberOrName::Name(name.into()))
    }
}

/// `None` for null, and for one that the API server would refuse.
pub fn selector(json: &serde_json::Value) -> Option<Selector> {
    Selector::deserialize(json).ok()
}
