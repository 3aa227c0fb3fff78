//! The whole path at once: a write that must be denied.

use hyper::StatusCode;
use hyper::header::WARNING;
use serde_json::json;

use super::{Doctor, Link};
use crate::apiserver::live::list_policies;
use crate::apiserver::today;
use crate::apiserver::{ApiError, Resource, Verb};
use crate::config::Config;
use crate::diagnostic::Action;
use crate::engine::{self, Change, ChangeSet, Step};
use crate::formats::objects;
use crate::model::kind::Kind;
use crate::model::object::ObjectId;

const PROBE: &str = "kube-tether-doctor";

impl Doctor<'_> {
    /// Returns whether the webhook was seen to answer.
    pub(super) async fn check_dry_run(
        &mut self,
        namespace: &str,
        config: Option<&Config>,
    ) -> Result<bool, ApiError> {
        let pods = json!({"matchLabels": {"kube-tether.io/doctor": "probe"}});
        // The ignored egress rule draws a warning where a sibling or a setting prevents the denial.
        let probe = json!({"metadata": {"name": PROBE}, "spec": {
            "podSelector": pods,
            "policyTypes": ["Ingress"],
            "ingress": [{"from": [{"podSelector": pods}], "ports": [{"port": 2888}]}],
            "egress": [{}],
        }});
        let path = format!("{}?dryRun=All", Resource::POLICIES.path(Some(namespace)));
        let fix = "mend the links above; if there are none, the API server cannot reach the pods \
                   (a firewall or a NetworkPolicy), or the hook's selectors skip this namespace";
        let what = match self.api.write(Verb::Create, &path, &probe).await {
            Err(ApiError::Refused { message, .. })
                if message.contains("denied the request: return-path-missing") =>
            {
                return Ok(true);
            }
            Err(cause) if cause.is(StatusCode::INTERNAL_SERVER_ERROR) => {
                format!("the write failed: {cause}")
            }
            Err(cause) => return Err(cause),
            Ok(answer) => {
                let mut warnings =
                    answer.headers().get_all(WARNING).iter().filter_map(|line| line.to_str().ok());
                if warnings
                    .any(|line| line.contains("return-path-") || line.contains("rules-ignored: "))
                {
                    return Ok(true);
                }
                if let Some(config) = config
                    && !self.should_speak(namespace, &probe, config).await?
                {
                    self.diagnosis.notes.push(format!(
                        "the settings for {namespace} leave a dry run nothing to show"
                    ));
                    return Ok(false);
                }
                format!("a policy with no return path was admitted in {namespace} without a word")
            }
        };
        self.problem(Link::DryRun, self.own, what, fix);
        Ok(false)
    }

    async fn should_speak(
        &self,
        namespace: &str,
        probe: &serde_json::Value,
        config: &Config,
    ) -> Result<bool, ApiError> {
        let (id, policy) = (
            ObjectId::new(Kind::NetworkPolicy, namespace, PROBE),
            objects::decode_text(Kind::NetworkPolicy, &probe.to_string())?,
        );
        let (cluster, change) =
            (list_policies(self.api, namespace).await?, Change::of(&id, Step::Keep(&policy)));
        let verdict = engine::judge(&ChangeSet::offline(&[change], today()), &cluster, config);
        Ok(verdict.rulings.iter().any(|ruling| ruling.action >= Action::Warn))
    }
}
