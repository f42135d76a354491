//! A webhook's TLS listener, which follows its certificate files as they are renewed.

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum_server::Handle;
use axum_server::tls_rustls::RustlsConfig;
use tokio_util::sync::CancellationToken;

/// The files are read and compared, as a mounted Secret is swapped by a link and its times say little.
const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Listener {
    socket: TcpListener,
    /// With the port that was given, if 0 was asked for.
    pub address: SocketAddr,
    config: RustlsConfig,
    files: Files,
    loaded: Pair,
}

struct Files {
    certificate: PathBuf,
    key: PathBuf,
}

/// A certificate chain and its key, in PEM.
type Pair = (Vec<u8>, Vec<u8>);

impl Listener {
    pub async fn bind(address: SocketAddr, flag: &str, certificate: PathBuf, key: PathBuf) -> Result<Self> {
        let files = Files { certificate, key };
        let loaded = files.read().await?;
        let config =
            RustlsConfig::from_pem(loaded.0.clone(), loaded.1.clone()).await.with_context(|| files.unusable())?;
        let socket = TcpListener::bind(address)
            .with_context(|| format!("cannot open {address} for the webhook; choose another with {flag}"))?;
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?, socket, config, files, loaded })
    }

    pub async fn serve(self, router: Router, shutdown: CancellationToken) -> Result<()> {
        let Self { socket, config, files, loaded, .. } = self;
        let handle = Handle::new();
        let server = axum_server::from_tcp_rustls(socket, config.clone())?.handle(handle.clone());
        // Without this, a small answer can wait 40 ms for the acknowledgement of the one before.
        let server = server.map(|tls| tls.acceptor(axum_server::accept::NoDelayAcceptor::new()));
        let upkeep = async {
            shutdown.run_until_cancelled(files.follow(&config, loaded)).await;
            handle.graceful_shutdown(Some(DRAIN_TIMEOUT));
            Ok(())
        };
        tokio::try_join!(server.serve(router.into_make_service()), upkeep).context("the webhook stopped")?;
        Ok(())
    }
}

impl Files {
    async fn read(&self) -> Result<Pair> {
        let read = async |path: &Path, flag| {
            tokio::fs::read(path).await.with_context(|| format!("cannot read {flag} {}", path.display()))
        };
        Ok((read(&self.certificate, "--tls-cert").await?, read(&self.key, "--tls-key").await?))
    }

    fn unusable(&self) -> String {
        format!("{} and {} are not a PEM certificate and its key", self.certificate.display(), self.key.display())
    }

    async fn follow(&self, config: &RustlsConfig, mut loaded: Pair) {
        let mut last_problem = None;
        loop {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            let problem = self.reload(config, &mut loaded).await.err().map(|error| format!("{error:#}"));
            if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::warn!("the webhook keeps its old certificate: {problem}");
            }
            last_problem = problem;
        }
    }

    async fn reload(&self, config: &RustlsConfig, loaded: &mut Pair) -> Result<()> {
        let pair = self.read().await?;
        if pair != *loaded {
            config.reload_from_pem(pair.0.clone(), pair.1.clone()).await.with_context(|| self.unusable())?;
            *loaded = pair;
            tracing::info!("the webhook has loaded its new certificate");
        }
        Ok(())
    }
}
