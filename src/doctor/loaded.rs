//! Whether the pods run the configuration file that is stored. They read it only at start.

use k8s_openapi::api::admissionregistration::v1::ServiceReference;
use k8s_openapi::api::core::v1::Service;

use super::backends::Backends;
use super::dial::{self, Address, Stream, Way};
use super::route::external_name;
use super::{Doctor, Link};
use crate::apiserver::pods::Pod;
use crate::apiserver::{ApiError, Resource};
use crate::text::digest;

const GAUGE: &str = "kube_tether_config_digest ";
const ADMIN_PORT: &str = "admin";
const MOST_BYTES: u64 = 4 << 20;

impl Doctor<'_> {
    pub(super) async fn check_loaded(
        &mut self,
        service: &ServiceReference,
        text: &str,
    ) -> Result<(), ApiError> {
        let ServiceReference { name, namespace, .. } = service;
        let found: Option<Service> =
            self.api.get(&Resource::SERVICES.item(Some(namespace), name)).await?;
        let Some(spec) = found.and_then(|found| found.spec) else { return Ok(()) };
        let mut servers = Vec::new();
        if let Some(host) = external_name(&spec)
            && let Some(admin) =
                spec.ports.iter().flatten().find(|port| port.name.as_deref() == Some(ADMIN_PORT))
            && let Some(is_stale) = self.reports_another(Way::Direct(host), admin.port, text).await
        {
            servers.push((host.to_owned(), Some(is_stale)));
        }
        let backends = Backends::find(self.api, namespace, &spec).await?;
        for (pod, _) in backends.iter().flat_map(|backends| &backends.pods) {
            let (Some(name), Some(port)) = (&pod.metadata.name, admin_port(pod)) else { continue };
            let way = Way::Forwarded { namespace, pod: name, is_ready: false };
            servers.push((format!("pod {name}"), self.reports_another(way, port, text).await));
        }
        let fix = format!("kubectl rollout restart deployment/{name} -n {namespace}");
        for (server, is_stale) in servers {
            let what = format!("loaded ConfigMap {namespace}/{name} as it is now");
            match is_stale {
                Some(true) => self.problem(
                    Link::StaleConfig,
                    self.own,
                    format!("{server} has not {what}"),
                    &fix,
                ),
                None => self.note(format!(
                    "{server} does not say whether it has {what}; to be sure: {fix}"
                )),
                Some(false) => {}
            }
        }
        Ok(())
    }

    /// `None` where the server is out of reach, or too old to have the gauge.
    async fn reports_another(&self, way: Way<'_>, port: i32, text: &str) -> Option<bool> {
        // HTTP/1.0 rules out a chunked answer.
        let talk = async |stream: &mut dyn Stream| {
            dial::ask(stream, "GET /metrics HTTP/1.0", "localhost", MOST_BYTES).await
        };
        let metrics =
            Address { way, port: port.try_into().ok()? }.visit(self.api, talk).await.ok()?.ok()?;
        let value = metrics.lines().find_map(|line| line.strip_prefix(GAUGE))?;
        Some(value.trim_end_matches(".0").parse::<u64>().ok()? != digest(&[text]) >> 16)
    }
}

fn admin_port(pod: &Pod) -> Option<i32> {
    let mut ports =
        pod.spec.containers.iter().flatten().flat_map(|container| container.ports.iter().flatten());
    Some(ports.find(|port| port.name.as_deref() == Some(ADMIN_PORT))?.container_port)
}
