//! A plain HTTP port.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use axum::Router;
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use tokio_util::sync::CancellationToken;

const FIRST_HEAD_WITHIN: Duration = Duration::from_secs(15);
/// Longer than the 60 or 90 seconds for which proxies keep a connection, so that they are the ones to close it.
const NEXT_HEAD_WITHIN: Duration = Duration::from_secs(100);
const MAX_HEAD_BYTES: usize = 128 << 10;
const DRAIN_FOR: Duration = Duration::from_secs(3);

pub struct Listener {
    socket: TcpListener,
    /// With the port that was given, if 0 was asked for.
    pub address: SocketAddr,
}

impl Listener {
    pub fn bind(address: SocketAddr, flag: &str) -> Result<Self> {
        let socket = TcpListener::bind(address).map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => {
                anyhow!("{address} is already in use; stop what has it, or choose another with {flag}")
            }
            _ => anyhow!("cannot open {address} ({error}); choose another address with {flag}"),
        })?;
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?, socket })
    }

    /// After `shutdown`, requests under way get a moment to finish.
    pub async fn serve(self, router: Router, shutdown: CancellationToken) -> Result<()> {
        let handle = Handle::new();
        let server = axum_server::from_tcp(self.socket)?.acceptor(NoDelayAcceptor::new());
        let mut server = server.http1_only().first_request_timeout(FIRST_HEAD_WITHIN).handle(handle.clone());
        server.http_builder().http1().header_read_timeout(NEXT_HEAD_WITHIN).max_buf_size(MAX_HEAD_BYTES);
        let drain = async {
            shutdown.cancelled().await;
            handle.graceful_shutdown(Some(DRAIN_FOR));
            Ok(())
        };
        let served = tokio::try_join!(server.serve(router.into_make_service()), drain);
        served.map(drop).with_context(|| format!("the server on {} stopped", self.address))
    }
}
