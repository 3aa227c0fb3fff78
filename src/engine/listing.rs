//! Every need of a cluster, with its status.

use std::collections::BTreeMap;

use crate::cluster::Cluster;
use crate::config::Config;
use crate::diagnostic::{Action, FieldPath};
use crate::model::certainty::Certainty;
use crate::model::object::ObjectId;
use crate::model::platform::tcp;
use crate::model::ports::{PortRange, PortSet, Protocol};
use crate::needs::{Demand, Need, SOURCES, Site, Source, api_server};
use crate::reach::{Budget, Endpoint, Status, View};
use crate::rules;

/// What a pod dials, where the API server's own port is not known.
const API_SERVICE_PORT: u16 = 443;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    pub from: String,
    pub to: String,
    pub protocol: Protocol,
    pub ports: PortRange,
}

pub struct Listed {
    pub link: Link,
    pub source: &'static str,
    pub declared_by: ObjectId,
    pub field: FieldPath,
    pub setting: Option<String>,
    pub status: Status,
}

/// In order, and each under its most specific source. Sources whose rules only record are left out.
pub fn needs(cluster: &Cluster, config: &Config) -> Vec<Listed> {
    let (budget, mut listed) = (Budget::unlimited(), BTreeMap::<Link, Listed>::new());
    let view = View::new(cluster, config, &budget);
    let speaks = |source: &&&Source| {
        let mut rules = source.rules.iter().filter_map(|id| rules::find(id.0));
        rules.any(|rule| config.action(rule.id, None).unwrap_or(rule.default) >= Action::Warn)
    };
    for source in SOURCES.iter().filter(speaks) {
        let declarers = cluster.all(|kind| source.reads(kind));
        for need in declarers.flat_map(|object| (source.find)(Site { view, object })) {
            for (link, status) in links(view, &need) {
                let (declared_by, field) = (need.declared.by.clone(), need.declared.field);
                let new = Listed {
                    link: link.clone(),
                    source: source.name,
                    declared_by,
                    field,
                    setting: need.declared.setting.map(str::to_owned),
                    status,
                };
                // The pods of one workload may differ.
                let known = listed.entry(link).or_insert(new);
                known.status = known.status.max(status);
            }
        }
    }
    listed.into_values().collect()
}

fn links(view: View, need: &Need) -> Vec<(Link, Status)> {
    let (mut links, is_every) = (Vec::new(), need.demand == Demand::EveryPath);
    let open =
        need.paths.iter().position(|path| !is_every && need.status_of(view, path) == Status::Open);
    for path in
        need.paths.iter().skip(open.unwrap_or(0)).take(if is_every { usize::MAX } else { 1 })
    {
        let (connection, wanted) = (&path.connection, path.connection.traffic.ports());
        let whole = if is_every { need.status_of(view, path) } else { need.status(view) };
        // It is not known whether this client makes the call.
        let whole = if need.is_tentative { whole.min(Status::Unknown) } else { whole };
        let is_guess =
            matches!(connection.server, Endpoint::ApiServer(_)) && wanted.iter().len() > 1;
        for (protocol, ports) in
            if is_guess { tcp([API_SERVICE_PORT]) } else { wanted.clone() }.iter()
        {
            let own = PortSet::of(protocol, ports);
            let status = match whole {
                Status::Open if is_guess => api_server::status(connection),
                // One open port of several does not open the others.
                Status::Open if !is_guess && path.certainty == Certainty::Yes => {
                    connection.traffic.status(
                        &connection.sure().intersection(&own),
                        &connection.possible().intersection(&own),
                    )
                }
                other => other,
            };
            links.push((
                Link {
                    from: connection.client.to_string(),
                    to: need.unseen.map_or_else(
                        || connection.server.to_string(),
                        |own| format!("{}/{}[Service]", own.namespace, own.service),
                    ),
                    protocol,
                    ports,
                },
                status,
            ));
        }
    }
    links
}
