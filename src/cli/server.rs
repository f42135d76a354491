//! What `serve` and `demo` share: addresses, and running the service and its ports until a signal.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::engine::model::Text;
use crate::notify::Links;
use crate::service::{Fleet, Options};
use crate::store::Postgres;
use crate::web::access::{Gate, Hosts, SignIn};
use crate::web::{Listener, Routers, audit, webhook};

#[derive(clap::Args)]
pub struct Dashboard {
    /// The dashboard's address; `:PORT` is every interface
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = address)]
    pub listen: SocketAddr,
    /// A host name to answer to beside loopback's, such as a proxy's; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = Hosts::name)]
    allow_host: Vec<String>,
}

/// What is to be served, by name.
pub enum Clusters {
    One(Text, Box<Options>),
    /// One whose options could not be made is shown with that error.
    Several(Vec<(Text, Result<Options>)>),
}

/// Bound before anything else is done, so that a taken port is told at once.
pub struct Ports {
    dashboard: Listener,
    hosts: Hosts,
    pub sign_in: Option<SignIn>,
    pub metrics: Option<Listener>,
    pub webhook: Option<webhook::Listener>,
    pub audit: Option<(webhook::Listener, audit::Token)>,
}

impl Ports {
    pub fn links(&self) -> Links {
        Links::to_listener(self.dashboard.address)
    }
}

impl Dashboard {
    pub fn bind(self) -> Result<Ports> {
        let hosts = Hosts::new(self.listen, self.allow_host);
        Ok(Ports {
            dashboard: Listener::bind(self.listen, "--listen")?,
            hosts,
            sign_in: None,
            metrics: None,
            webhook: None,
            audit: None,
        })
    }
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    if let Some(port) = text.strip_prefix(':').and_then(|port| port.parse::<u16>().ok()) {
        let has_ipv6 = TcpListener::bind((Ipv6Addr::UNSPECIFIED, 0)).is_ok();
        return Ok(if has_ipv6 { (Ipv6Addr::UNSPECIFIED, port).into() } else { (Ipv4Addr::UNSPECIFIED, port).into() });
    }
    let found = text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    found.ok_or("write HOST:PORT, such as 127.0.0.1:8080")
}

/// Every cluster in `shared` is served too. The first signal lets requests and the last write finish; a second one does not.
pub async fn run(clusters: Clusters, shared: Option<Postgres>, ports: Ports) -> Result<ExitCode> {
    let shutdown = CancellationToken::new();
    let mut signal = signals().context("cannot listen for signals")?;
    let mut work = tokio::spawn(work(clusters, shared, ports, shutdown.clone()));
    loop {
        tokio::select! {
            ended = &mut work => return ended?.map(|()| ExitCode::SUCCESS),
            () = signal() => {
                if shutdown.is_cancelled() {
                    bail!("stopped at once by a second signal");
                }
                tracing::info!("stopping");
                shutdown.cancel();
            }
        }
    }
}

async fn work(clusters: Clusters, shared: Option<Postgres>, ports: Ports, shutdown: CancellationToken) -> Result<()> {
    let starting = async {
        match clusters {
            Clusters::One(name, options) => Fleet::of_one(name, *options, shutdown.clone()).await,
            Clusters::Several(all) => Ok(Fleet::of_several(all, shutdown.clone())),
        }
    };
    let Some(started) = shutdown.run_until_cancelled(starting).await else { return Ok(()) };
    let (mut fleet, task) = started?;
    if let Some(postgres) = shared {
        fleet = fleet.with_hub(postgres, shutdown.clone());
    }
    let routers = Routers::new(fleet.clone());
    let gate = ports.sign_in.map(|sign_in| Gate::new(sign_in, fleet.clone()));

    let mut tasks = JoinSet::new();
    tasks.spawn(async { task.await? });
    tracing::info!("listening on http://{}", ports.dashboard.address);
    tasks.spawn(ports.dashboard.serve(routers.dashboard(ports.hosts, gate, super::remote::answer), shutdown.clone()));
    if let Some(port) = ports.metrics {
        tracing::info!("metrics at http://{}/metrics", port.address);
        tasks.spawn(port.serve(routers.monitoring(), shutdown.clone()));
    }
    if let Some(port) = ports.webhook {
        tracing::info!("admission webhook at https://{}/admit", port.address);
        tasks.spawn(port.serve(routers.webhook(), shutdown.clone()));
    }
    if let Some(((port, token), (_, service))) = ports.audit.zip(fleet.watched().next()) {
        service.audit().turn_on();
        tracing::info!("audit webhook at https://{}/audit", port.address);
        tasks.spawn(port.serve(audit::router(service.audit().clone(), token), shutdown.clone()));
    }

    let mut outcome = Ok(());
    while let Some(ended) = tasks.join_next().await {
        shutdown.cancel();
        outcome = outcome.and(ended.unwrap_or_else(|panic| Err(panic.into())));
    }
    outcome
}

#[cfg(unix)]
fn signals() -> std::io::Result<impl AsyncFnMut()> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
fn signals() -> std::io::Result<impl AsyncFnMut()> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move || {
        interrupt.recv().await;
    })
}
