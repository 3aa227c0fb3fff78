//! The names of the rules, and what can be done about a finding.

use serde::Serialize;
use strum::{Display, EnumString, IntoStaticStr, VariantArray, VariantNames};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RuleId {
    ReturnPathMissing,
    ReturnPathPartial,
    ReturnPathCrossWorkload,
    PeerRefusesFlow,
    DnsEgressMissing,
    RulesIgnored,
    LbIdDropped,
    LbFinalizerDropped,
    LbOrphaned,
    LbReplaced,
    ServiceNoEndpoints,
}

/// From the mildest to the strictest.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Action {
    /// YAML 1.1 tools, Helm among them, turn an unquoted `off` into `false`.
    #[strum(to_string = "off", serialize = "false")]
    Off,
    Record,
    Warn,
    Repair,
    Deny,
}

impl RuleId {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn default_action(self) -> Action {
        match self {
            Self::ReturnPathMissing | Self::LbIdDropped | Self::LbOrphaned => Action::Deny,
            Self::ReturnPathCrossWorkload => Action::Record,
            _ => Action::Warn,
        }
    }

    pub fn can_repair(self) -> bool {
        matches!(self, Self::ReturnPathMissing | Self::LbIdDropped)
    }
}

impl Action {
    /// Whether validation refuses the write. What was not repaired by then is denied.
    pub fn blocks(self) -> bool {
        self >= Self::Repair
    }
}
