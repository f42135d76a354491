//! A real PostgreSQL on loopback. The store's unit tests include this file too, so it uses nothing else from here.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

const NOBODY: u32 = 65534;
const MISSING: &str = "PostgreSQL's programs are on PATH; scripts/test installs them";

/// It is stopped, and its files removed, on drop.
pub struct PostgresServer {
    folder: TempDir,
    pub port: u16,
    process: Option<Child>,
    pgbouncer: Option<Child>,
}

fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(12_000..32_000)).take(1000);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

impl PostgresServer {
    /// That of the user `bayplan`, who owns the database `fleet` and is no superuser.
    pub const PASSWORD: &str = "hunter2";

    pub fn start() -> Self {
        Self::start_with(None)
    }

    /// Given a certificate and its key in PEM, it takes only connections with TLS.
    pub fn start_with(tls: Option<[&str; 2]>) -> Self {
        let port = free_port();
        let mut server = Self { folder: TempDir::new().unwrap(), port, process: None, pgbouncer: None };
        chown(server.folder.path(), server.user(), server.user()).unwrap();
        let initdb = ["--pgdata=data", "--username=postgres", "--encoding=UTF8", "--no-locale", "--no-sync"];
        let made = server.command("initdb").args(initdb).output().expect(MISSING);
        assert!(made.status.success(), "{made:?}");

        let (ssl, host) = if tls.is_some() { ("on", "hostssl") } else { ("off", "host") };
        let sockets = server.folder.path().display();
        let settings = format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = '{sockets}'\nssl = {ssl}\nfsync = off"
        );
        server.write("postgresql.conf", &settings);
        server.write("pg_hba.conf", &format!("local all all trust\n{host} all all 127.0.0.1/32 md5"));
        ["server.crt", "server.key"]
            .iter()
            .zip(tls.into_iter().flatten())
            .for_each(|(name, pem)| server.write(name, pem));
        server.start_again();
        let user = format!("CREATE USER bayplan PASSWORD '{}'", Self::PASSWORD);
        let made =
            server.psql("postgres", &user).arg("--command=CREATE DATABASE fleet OWNER bayplan").output().unwrap();
        assert!(made.status.success(), "{made:?}");
        server
    }

    /// PostgreSQL refuses to run as root.
    fn user(&self) -> Option<u32> {
        [0, NOBODY].contains(&self.folder.path().metadata().unwrap().uid()).then_some(NOBODY)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        self.user().map(|user| command.uid(user).gid(user));
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    fn write(&self, name: &str, content: &str) {
        let path = self.folder.path().join("data").join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        chown(path, self.user(), self.user()).unwrap();
    }

    pub fn url(&self) -> String {
        format!("postgres://bayplan:{}@127.0.0.1:{}/fleet", Self::PASSWORD, self.port)
    }

    /// Starts a PgBouncer with no setting but those that it must have, and returns its URL.
    pub fn start_pgbouncer(&mut self) -> String {
        let (port, server) = (free_port(), self.port);
        self.write("users", &format!(r#""bayplan" "{}""#, Self::PASSWORD));
        let own = format!("listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_file = data/users");
        self.write(
            "pgbouncer.ini",
            &format!("[databases]\nfleet = host=127.0.0.1 port={server}\n[pgbouncer]\n{own}\n"),
        );
        let process = self.command("pgbouncer").args(["--quiet", "data/pgbouncer.ini"]).spawn();
        self.pgbouncer = Some(process.expect("pgbouncer is on PATH; scripts/test installs it"));
        let is_ready = (0..1200).any(|_| {
            std::thread::sleep(Duration::from_millis(50));
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        assert!(is_ready, "PgBouncer did not start");
        self.url().replace(&format!(":{server}/"), &format!(":{port}/"))
    }

    /// As the superuser.
    pub fn psql(&self, database: &str, sql: &str) -> Command {
        let mut psql = self.command("psql");
        psql.env("PGHOST", self.folder.path()).env("PGPORT", self.port.to_string());
        psql.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--command", sql, database, "postgres"]);
        psql
    }

    #[track_caller]
    pub fn ask(&self, sql: &str) -> String {
        let answer = self.psql("fleet", sql).output().unwrap();
        assert!(answer.status.success(), "{answer:?}");
        String::from_utf8_lossy(&answer.stdout).trim().to_owned()
    }

    /// On the same port and data as before. It waits until the server is ready.
    pub fn start_again(&mut self) {
        let log = self.folder.path().join("log");
        let process = self.command("postgres").args(["-D", "data"]).stderr(fs::File::create(&log).unwrap()).spawn();
        self.process = Some(process.expect(MISSING));
        let is_ready = (0..1200).any(|_| {
            std::thread::sleep(Duration::from_millis(50));
            self.psql("postgres", "SELECT").output().expect(MISSING).status.success()
        });
        assert!(is_ready, "PostgreSQL did not start: {:?}", fs::read_to_string(log));
    }

    /// Connections stay open, and nothing is answered while `work` runs.
    pub fn while_paused<T>(&self, work: impl FnOnce() -> T) -> T {
        let backends = self.ask("SELECT string_agg(pid::TEXT, ' ') FROM pg_stat_activity WHERE usename = 'bayplan'");
        let processes = format!("{} {backends}", self.process.as_ref().unwrap().id());
        let signal = |name| Command::new("sh").arg("-c").arg(format!("kill -s {name} {processes}")).status().unwrap();
        signal("STOP");
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        signal("CONT");
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// As in a crash.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            Command::new("sh").arg("-c").arg(format!("kill -s QUIT {}", process.id())).status().ok();
            process.wait().ok();
        }
    }
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        if let Some(mut pgbouncer) = self.pgbouncer.take() {
            pgbouncer.kill().and_then(|()| pgbouncer.wait()).ok();
        }
        self.stop();
    }
}
