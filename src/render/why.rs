//! The answer of `why`: each end's deciding rule, and the smallest fix.

use std::io::{self, Write};
use std::rc::Rc;

use serde_json::{Value, json};

use super::patch::FixJson;
use super::{count, fix};
use crate::diagnostic::{FieldPath, Fix};
use crate::engine::inquiry::Answer;
use crate::formats::manifest::{Inventory, Location};
use crate::model::acl::Effect;
use crate::model::kind::Kind;
use crate::model::object::ObjectId;
use crate::model::ports::PortSet;
use crate::model::routing::Target;
use crate::needs::Via;
use crate::reach::{Connection, Decision, Endpoint, Pod, Side, Status};
use crate::text::{escape_hidden, plain, plain_list};

/// The others are only counted.
const MOST_SHOWN: usize = 5;

pub struct Report<'r, 'a> {
    pub status: Status,
    /// The worst first.
    pub answers: &'r [Answer<'a>],
    /// The error is advice.
    pub remedy: Result<Vec<Fix>, String>,
    pub inventory: &'r Inventory,
}

impl Report<'_, '_> {
    pub fn text(&self) -> io::Result<String> {
        let mut table = tabwriter::TabWriter::new(Vec::new());
        if self.answers.first().is_some_and(|own| own.status != self.status) {
            writeln!(table, "unknown: some of the input cannot be read. Without it:\n")?;
        }
        for answer @ Answer { status, connection, via, .. } in self.answers.iter().take(MOST_SHOWN)
        {
            let via = via
                .map(|own| format!("svc/{}:{} -> ", own.service.id.name, own.port.number))
                .unwrap_or_default();
            let ports = answer.ports();
            let way = format!("{} -> {via}{} on {ports}", connection.client, connection.server);
            writeln!(table, "{status}: {}", plain(&way, 1000))?;
            for side in connection.sides() {
                let reason = self.reason(answer, side);
                writeln!(
                    table,
                    "  {}\t{}\t{}",
                    side.direction.field(),
                    connection.status_at(side),
                    plain(&reason, 2000)
                )?;
            }
            for remark in remarks(answer) {
                writeln!(table, "  {}", plain(&remark, 400))?;
            }
            writeln!(table)?;
        }
        let mut text =
            String::from_utf8_lossy(&table.into_inner().map_err(io::Error::other)?).into_owned();
        if let Some(rest) = self.answers.get(MOST_SHOWN..).filter(|rest| !rest.is_empty()) {
            let shut = rest.iter().filter(|own| own.status != Status::Open).count();
            let more = count(rest.len(), "more connection", "more connections");
            text.extend(["And ", &more, ", of which ", &shut.to_string(), " may not be open.\n\n"]);
        }
        match &self.remedy {
            // No object is being written, so every edit is a command.
            Ok(fixes) => fixes.iter().take(1).for_each(|own| {
                fix::write(&mut text, "Fix: ", own, &ObjectId::new(Kind::Pod, "", ""))
            }),
            Err(advice) => text += advice,
        }
        Ok(escape_hidden(text.trim_end().to_owned()) + "\n")
    }

    pub fn json(&self) -> Value {
        let fixes: Vec<_> = self.remedy.iter().flatten().map(FixJson).collect();
        let mut report = self.answers.first().map_or_else(|| json!({}), |worst| self.answer(worst));
        let more = json!({"status": self.status, "fixes": fixes, "advice": self.remedy.as_ref().err(),
                          "others": self.answers.iter().skip(1).map(|own| self.answer(own)).collect::<Value>()});
        if let (Value::Object(report), Value::Object(more)) = (&mut report, more) {
            report.extend(more);
        }
        report
    }

    fn answer(&self, answer @ Answer { status, connection, via, .. }: &Answer) -> Value {
        let [egress, ingress] = connection.sides().map(|side| {
            let decision = deciding(answer, side);
            let (id, at) = (decision.map(|own| own.acl.id), decision.and_then(|own| self.locate(own)));
            json!({
                "status": connection.status_at(side), "reason": self.reason(answer, side),
                "policy": id, "rule": decision.and_then(Decision::rule),
                "file": at.as_ref().map(|own| &own.source.name), "line": at.as_ref().map(|own| own.line),
            })
        });
        json!({
            "status": status, "from": connection.client.to_string(), "to": connection.server.to_string(),
            "service": via.map(|own| own.service.id), "ports": super::flows::Ports(&answer.ports()),
            "egress": egress, "ingress": ingress, "remarks": remarks(answer),
        })
    }

    fn reason(&self, answer: &Answer, side: &Side) -> String {
        let Some(pod) = &side.pod else { return "it is no pod, so no policy applies".to_owned() };
        let Some(decision) = deciding(answer, side) else {
            return if pod.is_on_host_network() {
                "no policy applies on the host's network"
            } else {
                "no policy isolates it"
            }
            .to_owned();
        };
        let at = self.locate(decision).map(|own| format!(" ({own})")).unwrap_or_default();
        let rule = decision.rule().map(|own| format!(" {own}")).unwrap_or_default();
        let what = match (decision.effect, decision.index, answer.connection.status_at(side)) {
            _ if decision.acl.is_opaque() => "is not evaluated, and may allow it",
            (Effect::Allow, _, Status::Open) => "allows it",
            (Effect::Allow, ..) => {
                "may allow it, depending on addresses or labels that are not known"
            }
            (Effect::Pass, ..) => "passes it on, and nothing later drops it",
            (_, Some(_), Status::Blocked) => "denies it",
            (_, None, Status::Blocked) => "isolates it, and no rule allows this",
            _ => "may drop it",
        };
        let instead = &answer.elsewhere.side(side.direction).sure;
        let is_hint = !instead.is_empty() && decision.index.is_none();
        let hint = if is_hint {
            format!("; only {} is open to this peer", plain_list(&instead.to_string(), 60))
        } else {
            String::new()
        };
        format!("{}{rule}{at} {what}{hint}", decision.acl.id)
    }

    fn locate(&self, Decision { acl, direction, index, .. }: &Decision) -> Option<Location> {
        let field = index.map_or(FieldPath::Section(*direction), |own| {
            FieldPath::of_entry(acl, *direction, own)
        });
        self.inventory.locate(acl.id, field)
    }
}

fn deciding<'s, 'a>(answer: &Answer, side: &'s Side<'a>) -> Option<&'s Decision<'a>> {
    let first = |effect, is_sure| {
        side.decisions.iter().find(|own| (own.effect, own.is_sure) == (effect, is_sure))
    };
    match answer.connection.status_at(side) {
        Status::Open => first(Effect::Allow, true).or_else(|| first(Effect::Pass, true)),
        Status::Unknown => first(Effect::Deny, false)
            .filter(|own| own.index.is_some())
            .or_else(|| first(Effect::Allow, false))
            .or(side.blocker()),
        Status::Blocked => side.blocker(),
    }
}

/// What the two ends' lines would leave unclear.
fn remarks(Answer { status, connection, via, .. }: &Answer) -> Vec<String> {
    let (Connection { client, server, egress, ingress, .. }, mut remarks) =
        (connection, Vec::new());
    let is_taken_as_pod = |pod: &Rc<Pod>| {
        !pod.is_on_host_network() && pod.workload().is_some_and(|own| own.is_on_host_network)
    };
    if [client, server].into_iter().filter_map(Endpoint::pod).any(is_taken_as_pod) {
        remarks.push("One end is on the host's network, where most plugins see only its node. Set networkPlugin to be sure.".to_owned());
    }
    if *status == Status::Blocked && connection.blocking().next().is_none() {
        remarks.push(format!(
            "The client may use {}, but the server admits {}.",
            egress.possible, ingress.possible
        ));
    }
    if *status != connection.status() {
        remarks.push(format!(
            "Only {} is open, and the API server's own port is not known.",
            connection.sure()
        ));
    }
    let declared: PortSet = server
        .workload()
        .iter()
        .flat_map(|own| &own.item.ports)
        .map(|port| (port.protocol, port.number))
        .collect();
    let shut = declared.without(&connection.possible());
    if *status == Status::Open && connection.traffic.ports() == PortSet::all() && !shut.is_empty() {
        remarks.push(format!(
            "But the server declares {shut}, which is blocked. Name a port to get its fix."
        ));
    }
    if let Some(Via { service, port }) = via
        && service.routing.as_ref().is_some_and(|own| own.is_headless)
        && port.target != Target::Number(port.number)
    {
        remarks.push(
            "The Service is headless and translates no port, so clients must dial the pods' own."
                .to_owned(),
        );
    }
    remarks
}
