//! Where a test's records are kept, so that one suite holds both databases to the same behaviour.

use std::cell::Cell;
use std::path::PathBuf;

use super::server::PostgresServer;
use super::*;

pub struct Place {
    pub folder: tempfile::TempDir,
    pub shared: Option<(PostgresServer, Postgres)>,
    records: Cell<usize>,
}

/// Runs each of these functions of a `&Place` as two tests.
macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {
        mod on_sqlite {$(
            #[tokio::test]
            async fn $test() {
                super::$test(&super::Place::sqlite()).await;
            }
        )*}

        mod on_postgres {$(
            #[tokio::test]
            #[ignore = "needs PostgreSQL; run scripts/test"]
            async fn $test() {
                super::$test(&super::Place::postgres().await).await;
            }
        )*}
    };
}
pub(super) use on_both_databases;

impl Place {
    pub fn sqlite() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), shared: None, records: Cell::new(0) }
    }

    /// It has another cluster already, whose rows must show nowhere.
    pub async fn postgres() -> Self {
        let server = PostgresServer::start();
        let Ok(Location::Postgres(postgres)) = Location::parse(server.url().as_ref()) else { panic!("not a URL") };
        let place = Self { shared: Some((server, postgres)), ..Self::sqlite() };
        let (mut world, mut neighbour) = (World::new(99), place.new_record().await);
        for step in 0..20 {
            write(&mut neighbour, second(step * 30), world.step()).await;
        }
        neighbour.close().await.unwrap();
        place
    }

    pub fn database(&self) -> &Postgres {
        &self.shared.as_ref().unwrap().1
    }

    /// Of the latest record.
    pub fn name(&self) -> Text {
        format!("arn:aws:eks:cluster/{}", self.records.get()).into()
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join(format!("{}.db", self.records.get()))
    }

    pub async fn new_record(&self) -> Writer {
        self.records.set(self.records.get() + 1);
        self.reopen().await
    }

    pub async fn reopen(&self) -> Writer {
        if self.shared.is_none() {
            return Writer::open(Some(&self.path())).await.unwrap();
        }
        let mut writer = self.replica().await;
        assert_eq!(writer.elect(true).await.unwrap(), Leadership::Acquired);
        writer
    }

    /// A writer that has not tried to acquire the lease.
    pub async fn replica(&self) -> Writer {
        let key = self.path().with_extension("db.key");
        Writer::open_shared(self.database(), &self.name(), "http://collector", Some(&key)).await.unwrap()
    }

    pub async fn verify(&self, trust: &Trust) -> anyhow::Result<Result<Verified, Altered>> {
        match &self.shared {
            Some((_, postgres)) => postgres.verify(&self.name(), trust).await,
            None => verify(&self.path(), trust).await,
        }
    }
}

pub async fn ask<T: FromValues>(writer: &Writer, query: Query) -> Vec<T> {
    query.all(&mut writer.connection.begin().await.unwrap()).await.unwrap()
}
