//! Wires the server together, runs it, and drains it.

mod certificates;
pub mod flags;
mod tasks;
mod watches;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use prometheus_client::metrics::gauge::Gauge;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};

use self::flags::{Listen, Serve};
use self::tasks::Tasks;
use crate::apiserver::ApiServer;
use crate::apiserver::live::LiveLists;
use crate::certs::serving::{self, Serving};
use crate::cluster::Cluster;
use crate::diagnostic::Audience;
use crate::server::admin::Admin;
use crate::server::judge::{Judge, Knowledge};
use crate::server::keep_alive::KeepAlive;
use crate::server::listener::{Endpoint, accept};
use crate::server::routes::Routes;
use crate::server::slow_lane::SlowLane;
use crate::server::webhook::Webhook;
use crate::telemetry::Telemetry;
use crate::telemetry::logs::Logs;
use crate::telemetry::readiness::Pending;

const LAST_WRITES: Duration = Duration::from_secs(4);
const BACKLOG: u32 = 4096;
const DESCRIPTORS: u64 = 16_384;
const ADMIN_CONNECTIONS_PER_PEER: usize = 8;

pub async fn serve(flags: &Serve) -> anyhow::Result<()> {
    let config = Arc::new(flags.config.load()?);
    let webhook_socket = bind("--listen", &flags.listen, flags.standalone)?;
    let admin_socket = bind("--admin-listen", &flags.admin_listen, flags.standalone)?;
    let serving = Arc::<Serving>::default();
    let acceptor = serving::acceptor(Arc::clone(&serving), flags.client_ca_file.as_deref())?;
    let api = if flags.standalone {
        None
    } else {
        Some(Arc::new(
            ApiServer::find(None, None).await.context("try --standalone to run without one")?,
        ))
    };
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // A lower limit still works: the listener then evicts sooner.
    _ = rlimit::increase_nofile_limit(DESCRIPTORS);

    let _logs = Logs::start(flags.log_format)?;
    let (telemetry, mut tasks) = (Arc::<Telemetry>::default(), Tasks::default());
    telemetry.metrics.config_digest.set((config.digest >> 16).try_into().unwrap_or_default());
    telemetry.readiness.set(Pending::Certificate, true);
    let watches =
        api.as_ref().map(|api| watches::start(flags, api, &config, &telemetry, &mut tasks));
    let (cache, outlets) = watches.unzip();
    let ledger = outlets.as_ref().and_then(|own| own.ledger.clone());
    certificates::start(flags, api.as_ref(), serving, Arc::clone(&telemetry), &mut tasks).await?;

    let knowledge = match api.zip(cache.clone()) {
        Some((api, cache)) => {
            Knowledge::of_cluster(cache, LiveLists::new(api, Arc::clone(&telemetry)))
        }
        None => Knowledge::None(Cluster::default()),
    };
    let audience =
        if flags.client_ca_file.is_some() { Audience::Trusted } else { Audience::Anonymous };
    let judge = Judge {
        config,
        knowledge,
        audience,
        telemetry: Arc::clone(&telemetry),
        slow_lane: SlowLane::default(),
    };
    let keep_alive =
        KeepAlive::new(flags.keep_alive_per_peer, telemetry.metrics.kept_connections.clone());
    let (listen, admin_listen) = (webhook_socket.local_addr()?, admin_socket.local_addr()?);
    tracing::info!(%listen, %admin_listen, version = env!("CARGO_PKG_VERSION"), "listening");
    let webhook = Endpoint {
        routes: Routes::Webhook(Webhook::new(judge, outlets.unwrap_or_default()).into()),
        tls: Some(acceptor),
        keep_alive: Arc::clone(&keep_alive),
        open: telemetry.metrics.connections.clone(),
    };
    let admin = Endpoint {
        routes: Routes::Admin(Admin { telemetry: Arc::clone(&telemetry), cache }),
        tls: None,
        keep_alive: KeepAlive::new(ADMIN_CONNECTIONS_PER_PEER, Gauge::default()),
        open: Gauge::default(),
    };
    tasks.spawn("webhook listener", accept(webhook_socket, webhook));
    tasks.spawn("admin listener", accept(admin_socket, admin));

    let stop = async {
        terminate.recv().await;
        let drained =
            tokio::time::timeout(flags.drain_timeout, drain(flags, &keep_alive, &telemetry));
        tokio::select! {
            _ = drained => {}
            _ = terminate.recv() => {}
        }
    };
    tokio::select! {
        death = tasks.first_death() => return Err(death),
        _ = interrupt.recv() => {}
        () = stop => {}
    }
    if let Some(ledger) = ledger
        && tokio::time::timeout(LAST_WRITES, ledger.flush()).await.is_err()
    {
        tracing::error!("the ledger's last entries could not be written in time");
    }
    tracing::info!("stopped");
    Ok(())
}

async fn drain(flags: &Serve, keep_alive: &KeepAlive, telemetry: &Telemetry) {
    tracing::info!("draining");
    telemetry.readiness.set(Pending::Shutdown, true);
    keep_alive.drain();
    tokio::time::sleep(flags.drain_delay).await;
    while telemetry.metrics.connections.get() > 0 {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

fn bind(flag: &str, listen: &Listen, loopback_only: bool) -> anyhow::Result<TcpListener> {
    let open = |address: SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    let mut outcome = Err(anyhow::anyhow!("{flag} names no address"));
    for address in listen.candidates(loopback_only) {
        outcome = outcome.or_else(|_| {
            open(address).with_context(|| format!("cannot listen on {address} ({flag})"))
        });
    }
    outcome
}
