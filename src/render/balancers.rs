//! The ledger as a table and as JSON, and what `restore` will do.

use std::io::{self, Write as _};

use jiff::Timestamp;
use serde::Serialize;

use super::patch::service_fields;
use crate::config::Clouds;
use crate::diagnostic::Unjudged;
use crate::ledger::lookup::{self, Way};
use crate::ledger::restore::{Fate, Plan};
use crate::ledger::{Line, Record, State};
use crate::model::object::ObjectId;
use crate::model::service::Holder;
use crate::text::{plain, shell};

#[derive(Serialize)]
struct Report<'a> {
    balancers: Vec<Balancer<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    unjudged: &'a [Unjudged],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Balancer<'a> {
    kind: Holder,
    namespace: &'a str,
    name: &'a str,
    provider: &'a str,
    key: &'a str,
    id: &'a str,
    addresses: &'a [String],
    state: State,
    since: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<&'a str>,
    possible_leak: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unsure: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    find: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    caution: Option<&'a str>,
}

pub fn json(clouds: &Clouds, lines: &[Line], unjudged: &[Unjudged]) -> serde_json::Result<String> {
    let balancers = lines.iter().map(|line @ Line { record, entry, is_possible_leak, .. }| {
        let ways = ways(clouds, line);
        Balancer {
            kind: record.kind,
            unsure: entry.unsure && *is_possible_leak,
            find: ways.iter().map(command).collect(),
            caution: ways.iter().find_map(|own| own.provider.shared.as_deref()),
            namespace: &record.namespace,
            name: &record.name,
            provider: &entry.provider,
            key: &entry.key,
            id: &entry.id,
            addresses: &entry.addresses,
            state: entry.state,
            since: entry.since,
            by: entry.by.as_deref(),
            possible_leak: *is_possible_leak,
        }
    });
    super::json(&Report { balancers: balancers.collect(), unjudged })
}

fn ways<'a>(clouds: &'a Clouds, line: &Line) -> Vec<Way<'a>> {
    if line.is_possible_leak { lookup::ways(clouds, line) } else { Vec::new() }
}

fn command(way: &Way) -> String {
    way.words.iter().map(|own| shell(own)).collect::<Vec<_>>().join(" ")
}

pub fn name(record: &Record) -> String {
    let kind =
        if record.kind == Holder::Service { String::new() } else { format!("{}:", record.kind) };
    format!("{kind}{}/{}", record.namespace, record.name)
}

/// How to see each possible leak in its cloud.
pub fn lookups(clouds: &Clouds, lines: &[Line]) -> String {
    let mut text = String::new();
    for line in lines {
        for way in ways(clouds, line) {
            let caution = way.provider.shared.as_deref().unwrap_or_default();
            let note = format!("# {} on {}. {caution}", name(line.record), way.provider.name);
            text.extend([&plain(note.trim_end(), 1000), "\n", &command(&way), "\n"]);
        }
    }
    if text.is_empty() {
        text
    } else {
        format!(
            "\nThese commands only read. Each shows whether the balancer is still there:\n\n{text}"
        )
    }
}

pub fn table(lines: &[Line]) -> io::Result<String> {
    let mut table = tabwriter::TabWriter::new(Vec::new());
    writeln!(table, "SERVICE\tPROVIDER\tID\tADDRESSES\tSTATE\tSINCE\tBY")?;
    for Line { record, entry, is_possible_leak, .. } in lines {
        let cells = [
            name(record),
            entry.provider.clone(),
            entry.id.clone(),
            entry.addresses.join(","),
            format!(
                "{}{}",
                entry.state,
                match (is_possible_leak, entry.unsure) {
                    (true, true) => " (possible leak, unsure)",
                    (true, false) => " (possible leak)",
                    (false, _) => "",
                }
            ),
            entry.since.to_string(),
            entry.by.clone().unwrap_or_default(),
        ];
        let cells =
            cells.each_ref().map(|cell| plain(if cell.is_empty() { "-" } else { cell }, 400));
        writeln!(table, "{}", cells.join("\t"))?;
    }
    String::from_utf8(table.into_inner().map_err(io::Error::other)?).map_err(io::Error::other)
}

/// A merge patch that holds only if the Service is still at this version.
pub fn restoring_patch(
    plan: &Plan,
    resource_version: &str,
) -> serde_json::Result<serde_json::Value> {
    let mut patch = serde_json::to_value(service_fields(&plan.operations))?;
    if let Some(metadata) = patch.get_mut("metadata").and_then(|metadata| metadata.as_object_mut())
    {
        metadata.insert("resourceVersion".to_owned(), resource_version.into());
    }
    Ok(patch)
}

pub fn restoring(id: &ObjectId, plan: &Plan) -> String {
    let fields = service_fields(&plan.operations);
    let shown = fields.to_yaml().or_else(|| Some(fields.to_json()? + "\n")).unwrap_or_default();
    let mut text = format!("{} gets:\n\n{shown}\n", plain(&id.to_string(), 400));
    if plan.may_be_gone {
        text += "Its controller may have deleted that load balancer. If so, it makes another, or fails until the id is removed.\n";
    }
    let Some((id, fate)) = &plan.displaced else {
        return text + "It holds no id now, so no load balancer is left over.\n";
    };
    let fate = match fate {
        Fate::LeftOver => {
            "is then left over. Delete it in the cloud once its clients have moved".to_owned()
        }
        Fate::Controller(effect) => format!(
            "is then left over, unless the controller deals with it: on this change it {effect}"
        ),
        Fate::HeldBy(other) => {
            format!("stays with Service {}/{}, so do not delete it", other.namespace, other.name)
        }
        Fate::NotOurs => {
            "is flagged as someone else's or as one to keep, so do not delete it".to_owned()
        }
    };
    format!("{text}{}.\n", plain(&format!("Load balancer {id} {fate}"), 1000))
}
