//! Prometheus metrics. Every label value is a `&'static str`, so no request can add a series.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use rustc_hash::FxHashMap;
use strum::VariantArray;

use crate::diagnostic::{Action, RuleId};
use crate::rules;

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    registry: Registry,
    verdicts: FxHashMap<(RuleId, Action), Counter>,
    pub reviews: Family<Labels<2>, Counter>,
    pub refused_requests: Family<Labels<1>, Counter>,
    pub review_duration: Histogram,
    pub verdict_duration: Histogram,
    pub certificate_expiry: Gauge,
    pub ca_expiry: Gauge,
    pub rotations: Family<Labels<1>, Counter>,
    pub certificate_errors: Counter,
    pub cache_age: Gauge<f64, AtomicU64>,
    pub cached_policies: Gauge,
    pub live_lists: Counter,
    pub connections: Gauge,
    pub kept_connections: Gauge,
    pub findings: Family<Labels<2>, Gauge>,
    pub events: Family<Labels<1>, Counter>,
    pub config_digest: Gauge,
    pub hook_problems: Gauge,
    pub possible_leaks: Gauge,
    pub ledger_enabled: Gauge,
    pub ledger_errors: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        fn seconds(registry: &mut Registry, name: &str, help: &str) -> Histogram {
            let histogram = Histogram::new(exponential_buckets(0.000_025, 2.0, 18));
            registry.register(name, help, histogram.clone());
            histogram
        }
        let mut registry = Registry::with_prefix("kube_tether");
        let r = &mut registry;
        Self {
            reviews: add(r, "reviews", "Reviews answered, by hook and outcome"),
            verdicts: each_series(&add(r, "verdicts", "Findings at admission, by rule and action")),
            refused_requests: add(r, "refused_requests", "Requests not judged, by reason"),
            review_duration: seconds(r, "review_duration_seconds", "From request to reply"),
            verdict_duration: seconds(r, "verdict_duration_seconds", "Analysing one policy"),
            certificate_expiry: add(r, "certificate_expiry_timestamp_seconds", "Of the leaf"),
            ca_expiry: add(r, "ca_expiry_timestamp_seconds", "Of the signing CA; 0 with files"),
            rotations: add(r, "rotations", "Changes of the leaf and of the signing CA"),
            certificate_errors: add(r, "certificate_errors", "Failed renewals and reloads"),
            cache_age: add(r, "cache_age_seconds", "Since the cache was known to be current"),
            cached_policies: add(r, "cached_policies", "NetworkPolicies in the cache"),
            live_lists: add(r, "live_lists", "Lists made to confirm a denial"),
            connections: add(r, "connections", "Open connections to the webhook's port"),
            kept_connections: add(r, "kept_connections", "Those of them that are kept alive"),
            findings: add(r, "findings", "Findings in stored objects, by rule and action"),
            events: add(r, "events", "Kubernetes Events, by outcome"),
            config_digest: add(r, "config_digest", "Identifies the configuration file in use"),
            hook_problems: add(
                r,
                "hook_problems",
                "Ways in which the hooks were removed or narrowed",
            ),
            possible_leaks: add(r, "possible_leaks", "Ids in the ledger that no Service holds"),
            ledger_enabled: add(r, "ledger_enabled", "1 where the ledger can be kept"),
            ledger_errors: add(r, "ledger_errors", "Failed reads and writes of the ledger"),
            registry,
        }
    }
}

/// A counter that first appears at 1 shows no increase, so alerts would miss it.
fn each_series(family: &Family<Labels<2>, Counter>) -> FxHashMap<(RuleId, Action), Counter> {
    let actions = Action::VARIANTS.iter().filter(|action| **action != Action::Off);
    let pairs = rules::ALL.iter().flat_map(|rule| actions.clone().map(|action| (rule.id, *action)));
    pairs
        .map(|own @ (rule, action)| (own, family.get_or_create_owned(&rule_labels(rule, action))))
        .collect()
}

impl Metrics {
    pub fn count_verdict(&self, rule: RuleId, action: Action) {
        self.verdicts.get(&(rule, action)).map(Counter::inc);
    }

    pub fn encode(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}

pub fn rule_labels(rule: RuleId, action: Action) -> Labels<2> {
    [("rule", rule.0), ("action", action.into())]
}
