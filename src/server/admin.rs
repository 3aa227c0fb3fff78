//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;

use hyper::StatusCode;

use super::routes::{Reply, reply, text};
use crate::apiserver::cache::Cache;
use crate::telemetry::Telemetry;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Admin {
    pub telemetry: Arc<Telemetry>,
    pub cache: Option<Arc<Cache>>,
}

#[derive(Clone, Copy, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Page {
    Healthz,
    Readyz,
    Metrics,
}

impl Admin {
    pub fn answer(&self, page: Page) -> Reply {
        match page {
            Page::Healthz => text(StatusCode::OK, "ok\n"),
            Page::Readyz => self.readiness(),
            Page::Metrics => self.metrics(),
        }
    }

    fn readiness(&self) -> Reply {
        let pending = self.telemetry.readiness.pending();
        if pending.is_empty() {
            return text(StatusCode::OK, "ok\n");
        }
        let lines: Vec<_> = pending.iter().map(|what| format!("pending {what}\n")).collect();
        text(StatusCode::SERVICE_UNAVAILABLE, lines.concat())
    }

    fn metrics(&self) -> Reply {
        if let Some(cache) = &self.cache {
            cache.measure();
        }
        match self.telemetry.metrics.encode() {
            Ok(metrics) => reply(OPEN_METRICS, metrics),
            Err(_) => text(StatusCode::INTERNAL_SERVER_ERROR, ""),
        }
    }
}
