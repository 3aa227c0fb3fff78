//! `kube-tether explain`.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantArray;

use super::{Outcome, print};
use crate::config::RuleId;
use crate::rules;

#[derive(Debug, clap::Args)]
pub struct Explain {
    /// The rule [default: all of them]
    #[arg(value_parser = PossibleValuesParser::new(RuleId::VARIANTS.iter().map(|rule| rule.name())).try_map(|name| name.parse::<RuleId>()))]
    rule: Option<RuleId>,
}

impl Explain {
    pub(super) fn run(self) -> anyhow::Result<Outcome> {
        let wanted = RuleId::VARIANTS
            .iter()
            .copied()
            .filter(|rule| self.rule.is_none_or(|one| one == *rule));
        let sections = wanted.map(|rule| {
            let (doc, action) = (rules::doc(rule), rule.default_action());
            format!("## {rule}\n\n{}. Default: `{action}`.\n\n{}\n", doc.title, doc.body)
        });
        print(&sections.collect::<Vec<_>>().join("\n"))?;
        Ok(Outcome::Clean)
    }
}
