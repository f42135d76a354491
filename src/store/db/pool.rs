//! Connections to PostgreSQL, each with a deadline on everything. sqlx's own pool would hide why it cannot connect,
//! and wait for ever on a server that has stopped answering.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use sqlx::{AssertSqlSafe, Executor, PgConnection};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

use super::address::{Address, is_tls_failure};
use super::cause::{Refused, plain_cause};
use super::schema::{self, NotSetUp};

/// For connecting, and for opening or rolling back a transaction.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// For a statement's next row, and for a free connection.
pub const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Server {
    pub address: Address,
    /// When and why the last connection failed. A success clears this.
    last_failure: Mutex<Option<(Instant, String)>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Leases and the list of clusters, which must never wait behind a long statement.
    Control,
    Writing,
    Reading,
}

pub struct Pool {
    server: Arc<Server>,
    purpose: Purpose,
    idle: Mutex<Vec<PgConnection>>,
    permits: Arc<Semaphore>,
}

/// A connection from the pool. Dropping it rolls back, and returns it to the pool.
pub struct Session {
    pub(super) connection: Option<PgConnection>,
    /// A statement was begun, and not read to its end.
    pub(super) is_busy: bool,
    /// PostgreSQL would take a later COMMIT for a ROLLBACK, and report no error.
    pub(super) has_failed: bool,
    pub(super) is_in_transaction: bool,
    origin: Option<(Arc<Pool>, OwnedSemaphorePermit)>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Server {
    pub fn new(address: Address) -> Arc<Self> {
        Arc::new(Self { address, last_failure: Mutex::default() })
    }
}

impl Pool {
    pub fn new(server: &Arc<Server>, purpose: Purpose) -> Arc<Self> {
        let permits = Semaphore::new(if purpose == Purpose::Control { 1 } else { 4 }).into();
        Arc::new(Self { server: server.clone(), purpose, idle: Mutex::default(), permits })
    }

    /// Runs `opening` first, which also shows whether an idle connection is still good.
    pub(super) async fn acquire(self: &Arc<Self>, opening: &Arc<str>) -> Result<Session> {
        let permit = timeout(STATEMENT_TIMEOUT, self.permits.clone().acquire_owned()).await;
        let permit = permit.ok().context("every connection to PostgreSQL is busy")??;
        self.fail_if_down()?;
        let open = async |mut connection: PgConnection| {
            let opened = timeout(CONNECT_TIMEOUT, connection.execute(AssertSqlSafe(opening.clone()))).await;
            opened.ok().context("PostgreSQL does not answer")??;
            anyhow::Ok(connection)
        };
        let idle = lock(&self.idle).pop();
        let reused = if let Some(connection) = idle { open(connection).await.ok() } else { None };
        let connection = match reused {
            Some(connection) => connection,
            None => open(self.connect().await?).await?,
        };
        *lock(&self.server.last_failure) = None;
        let (is_in_transaction, origin) = (opening.starts_with("BEGIN"), Some((self.clone(), permit)));
        Ok(Session { connection: Some(connection), is_busy: false, has_failed: false, is_in_transaction, origin })
    }

    /// A page does not wait for a server that is known to be down. The writers and the hub keep trying.
    fn fail_if_down(&self) -> Result<()> {
        let memory = match self.purpose {
            Purpose::Control => Duration::ZERO,
            Purpose::Writing => Duration::from_millis(500),
            Purpose::Reading => 3 * CONNECT_TIMEOUT,
        };
        match &*lock(&self.server.last_failure) {
            Some((since, cause)) if since.elapsed() < memory => bail!("{cause}"),
            _ => Ok(()),
        }
    }

    async fn connect(&self) -> Result<PgConnection> {
        let connect = async {
            let mut connection =
                timeout(CONNECT_TIMEOUT, self.server.address.connect()).await.ok().context("it does not answer")??;
            let prepared =
                timeout(STATEMENT_TIMEOUT, schema::prepare(&mut connection, self.purpose == Purpose::Writing)).await;
            prepared.ok().context("it does not answer")?.map(|()| connection)
        };
        let error = match connect.await {
            Err(error) if !error.is::<NotSetUp>() => error,
            outcome => return outcome,
        };
        let cause = format!("cannot use {}: {}", self.server.address, plain_cause(&error));
        *lock(&self.server.last_failure) = Some((Instant::now(), cause.clone()));
        lock(&self.idle).clear();
        Err(if is_refusal(&error) { Refused(cause).into() } else { anyhow!(cause) })
    }
}

fn is_refusal(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        // Sign-in, a database that is not there, and rights or an unknown setting.
        Some(sqlx::Error::Database(cause)) => {
            cause.code().is_some_and(|code| ["28", "3D", "42"].iter().any(|class| code.starts_with(class)))
        }
        Some(cause) => is_tls_failure(cause) || matches!(cause, sqlx::Error::Configuration(_)),
        None => error.is::<Refused>(),
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let usable = self.connection.take().filter(|_| !self.is_busy);
        let Some((mut connection, (pool, permit))) = usable.zip(self.origin.take()) else { return };
        if !self.is_in_transaction {
            lock(&pool.idle).push(connection);
        } else if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                if let Ok(Ok(_)) = timeout(CONNECT_TIMEOUT, connection.execute("ROLLBACK")).await {
                    lock(&pool.idle).push(connection);
                }
                drop(permit);
            });
        }
    }
}
