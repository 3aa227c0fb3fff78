//! A resource for which an operator starts pods. Files hold the resource and not the pods.

use std::sync::LazyLock;

use serde::Deserialize;

use super::kind::Kind;
use super::labels::Labels;
use super::monitor::Scraper;
use super::object::{Object, ObjectId};
use super::selector::Selector;

/// A test reads the table, so the default is never used.
static OPERATORS: LazyLock<Vec<Operator>> =
    LazyLock::new(|| crate::model::table::read(include_str!("operators.yaml")).unwrap_or_default());

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operated {
    /// Those that its pods have, and no others.
    pub pods: Selector,
    /// What the operator would make, in the resource's namespace. A live cluster shows that by itself.
    pub made: Vec<(Kind, String, Object)>,
    pub scraper: Option<Scraper>,
}

/// `operators.yaml` says what each field means.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Operator {
    kind: String,
    pub identity: Labels,
    pub replicas: String,
    pub labels: String,
    pub listeners: Option<String>,
    #[serde(default)]
    pub calls: Vec<String>,
    #[serde(default)]
    pub member_ports: Vec<u16>,
    pub manager: Option<Manager>,
    #[serde(default)]
    pub writes_a_policy: bool,
    pub makes: Vec<serde_json::Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manager {
    pub labels: Labels,
    pub port: u16,
}

impl Operator {
    pub fn of(kind: Kind) -> Option<&'static Self> {
        OPERATORS.iter().find(|own| own.kind == kind.name())
    }

    pub fn managers() -> impl Iterator<Item = &'static Manager> {
        OPERATORS.iter().filter_map(|own| own.manager.as_ref())
    }
}

impl Operated {
    pub fn without_made(&self) -> Self {
        Self { made: Vec::new(), ..self.clone() }
    }

    pub fn made_in<'a>(
        &'a self,
        namespace: &'a str,
    ) -> impl Iterator<Item = (ObjectId, &'a Object)> {
        self.made.iter().map(|(kind, name, object)| (ObjectId::new(*kind, namespace, name), object))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::kind::Content;

    #[test]
    fn the_table_has_a_row_for_each_kind() {
        crate::model::table::read::<Vec<Operator>>(include_str!("operators.yaml")).unwrap();
        for kind in Kind::ALL {
            assert_eq!(
                Operator::of(*kind).is_some(),
                kind.row().content == Content::Operated,
                "{kind}"
            );
        }
    }
}
