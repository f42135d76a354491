//! TLS to PostgreSQL with `sslrootcert` as the only root. sqlx always trusts the system's roots as well, and cannot be
//! handed a socket. So the TLS connection is made here, and sqlx reaches it through a single-use relay on loopback.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::sign::SingleCertAndKey;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, PgConnection};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::source::live::tls::{Verifier, identity};

const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];
/// PostgreSQL's own limit.
const MAX_STARTUP_BYTES: usize = 10_000;

pub struct PinnedTls {
    connector: TlsConnector,
    hostaddr: Option<IpAddr>,
}

pub struct TlsFiles {
    pub root: PathBuf,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl PinnedTls {
    pub fn new(files: TlsFiles, checks_host_name: bool, hostaddr: Option<IpAddr>) -> Result<Self> {
        let read = |parameter, path: &PathBuf| {
            std::fs::read(path).with_context(|| format!("cannot read {parameter} {}", path.display()))
        };
        let pem = read("sslrootcert", &files.root)?;
        let roots = CertificateDer::pem_slice_iter(&pem).flatten().map(|root| root.to_vec()).collect();
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, and is the only provider built in")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = Verifier::new(roots, provider.clone()).ok();
        let verifier =
            verifier.with_context(|| format!("sslrootcert {} has no certificate in PEM", files.root.display()))?;
        let config = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let config =
            config.dangerous().with_custom_certificate_verifier(Arc::new(verifier.checking_name(checks_host_name)));
        ensure!(files.certificate.is_some() == files.key.is_some(), "sslcert and sslkey must be given together");
        let config = match files.certificate.zip(files.key) {
            Some((certificate, key)) => {
                let identity = identity(&read("sslcert", &certificate)?, &read("sslkey", &key)?)?;
                config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
            None => config.with_no_client_auth(),
        };
        Ok(Self { connector: Arc::new(config).into(), hostaddr })
    }

    pub async fn connect(&self, options: PgConnectOptions) -> sqlx::Result<PgConnection> {
        let server = self.handshake(options.get_host().trim_matches(['[', ']']), options.get_port()).await?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let mut token = [0; 16];
        let random = self.connector.config().crypto_provider().secure_random;
        random.fill(&mut token).map_err(|_| std::io::Error::other("the system gives no random numbers"))?;
        let token = format!("{:032x}", u128::from_be_bytes(token));
        let name = options.get_application_name().unwrap_or_default().to_owned();
        let local = options.hostaddr(Ipv4Addr::LOCALHOST).port(listener.local_addr()?.port());
        let local = local.ssl_mode(PgSslMode::Disable).application_name(&token);
        Ok(tokio::try_join!(local.connect(), relay(listener, server, &token, &name))?.0)
    }

    async fn handshake(&self, host: &str, port: u16) -> sqlx::Result<TlsStream<TcpStream>> {
        let mut socket = match self.hostaddr {
            Some(address) => TcpStream::connect((address, port)).await?,
            None => TcpStream::connect((host, port)).await?,
        };
        socket.set_nodelay(true)?;
        socket.write_all(&SSL_REQUEST).await?;
        if socket.read_u8().await? != b'S' {
            return Err(sqlx::Error::Tls("server does not support TLS".into()));
        }
        let name = ServerName::try_from(host.to_owned()).map_err(|error| sqlx::Error::Tls(error.into()))?;
        Ok(self.connector.connect(name, socket).await?)
    }
}

/// Another local process must not get a connection that a client certificate has signed in. So the start-up packet has
/// to hold `token`, which is then replaced by the real application name.
async fn relay(listener: TcpListener, mut server: TlsStream<TcpStream>, token: &str, name: &str) -> sqlx::Result<()> {
    let (mut client, _) = listener.accept().await?;
    client.set_nodelay(true)?;
    let mut startup = vec![0; (client.read_u32().await? as usize).saturating_sub(4).min(MAX_STARTUP_BYTES)];
    client.read_exact(&mut startup).await?;
    let startup = String::from_utf8(startup).ok().filter(|startup| startup.contains(token));
    let startup = startup.ok_or_else(|| std::io::Error::other("another process connected to the TLS relay"))?;
    let startup = startup.replace(token, name);
    server.write_all(&[&(startup.len() as u32 + 4).to_be_bytes(), startup.as_bytes()].concat()).await?;
    server.flush().await?;
    // When sqlx drops its end, the relay must not wait for a server that has stopped answering.
    tokio::spawn(async move {
        let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
            (client.split(), tokio::io::split(server));
        tokio::select! {
            _ = tokio::io::copy(&mut from_client, &mut to_server) => {}
            _ = tokio::io::copy(&mut from_server, &mut to_client) => {}
        }
    });
    Ok(())
}
