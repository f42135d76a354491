//! A real Kubernetes control plane on loopback. Pods are bound to nodes, and start only where a test runs `Kubelets`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Api, Certificates, Output, Process, arg, free_port, run, text, tool, within};

const WORKLOAD_CONTROLLERS: &str = "deployment-controller,replicaset-controller,statefulset-controller,\
    daemonset-controller,job-controller,garbage-collector-controller,taint-eviction-controller,\
    clusterrole-aggregation-controller";

/// Without kubelets and their controllers, these would refuse every pod, taint every node and keep every claim.
const PLUGINS_OFF: [&str; 3] = ["ServiceAccount", "TaintNodesByCondition", "StorageObjectInUseProtection"];

/// Everything is killed, and its files removed, on drop.
pub struct ControlPlane {
    pub api: Api,
    clients: Vec<Process>,
    api_server: Option<Process>,
    etcd: Process,
    api_port: u16,
    api_flags: Vec<String>,
    pub etcd_url: String,
    kubeconfig: PathBuf,
    dir: TempDir,
}

impl ControlPlane {
    /// etcd and kube-apiserver alone: objects stay exactly as a test writes them.
    pub fn start() -> Self {
        Self::start_with(&[], &[])
    }

    /// As [`Self::start`], with more flags for the API server and more admission plugins turned on.
    pub fn start_with(flags: &[&str], plugins: &[&str]) -> Self {
        let on = plugins.iter().map(|plugin| format!("--enable-admission-plugins={plugin}"));
        let off = PLUGINS_OFF.iter().filter(|plugin| !plugins.contains(plugin));
        let off = off.map(|plugin| format!("--disable-admission-plugins={plugin}"));
        let api_flags = on.chain(off).chain(flags.iter().map(ToString::to_string)).collect();
        let dir = TempDir::new().unwrap();
        let certificates = Certificates::for_loopback();
        let signing_key = rcgen::KeyPair::generate().unwrap();
        let token = format!("{:032x}", fastrand::u128(..));
        for (name, content) in [
            ("ca.crt", &certificates.authority),
            ("server.crt", &certificates.certificate),
            ("server.key", &certificates.key),
            ("accounts.key", &signing_key.serialize_pem()),
            ("accounts.pub", &signing_key.public_key_pem()),
            ("tokens.csv", &format!("{token},admin,admin,system:masters\n")),
        ] {
            std::fs::write(dir.path().join(name), content).unwrap();
        }

        let [etcd_url, peer_url] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let etcd = Process::spawn(Command::new(tool("etcd")).current_dir(&dir).args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--quota-backend-bytes=8589934592",
            &format!("--listen-client-urls={etcd_url}"),
            &format!("--advertise-client-urls={etcd_url}"),
            &format!("--listen-peer-urls={peer_url}"),
            &format!("--initial-advertise-peer-urls={peer_url}"),
            &format!("--initial-cluster=default={peer_url}"),
        ]));

        let api_port = free_port();
        let mut plane = Self {
            api: Api::new(&format!("https://127.0.0.1:{api_port}"), &certificates.authority, &token),
            clients: Vec::new(),
            api_server: None,
            etcd,
            api_port,
            api_flags,
            etcd_url,
            kubeconfig: PathBuf::new(),
            dir,
        };
        plane.kubeconfig = plane.kubeconfig_with_token(&token);
        plane.start_api_server();
        plane
    }

    /// With the scheduler and the workload controllers too, so that workloads get pods and pods get nodes.
    pub fn start_full() -> Self {
        Self::start().with_controllers(&[])
    }

    /// Adds the scheduler, the workload controllers and these others, such as `disruption-controller`.
    pub fn with_controllers(mut self, others: &[&str]) -> Self {
        let controllers = [&[WORKLOAD_CONTROLLERS], others].concat().join(",");
        self.clients = vec![self.spawn_scheduler(json!({})), self.spawn_controllers(&controllers)];
        self
    }

    /// Runs kube-scheduler, with `settings` added to its configuration, until the handle is dropped.
    pub fn spawn_scheduler(&self, settings: Value) -> Process {
        self.spawn_scheduler_with(&[], settings)
    }

    pub fn spawn_scheduler_with(&self, flags: &[&str], mut settings: Value) -> Process {
        settings["apiVersion"] = json!("kubescheduler.config.k8s.io/v1");
        settings["kind"] = json!("KubeSchedulerConfiguration");
        settings["clientConnection"] = json!({"kubeconfig": self.kubeconfig, "qps": 2000, "burst": 2000});
        settings["leaderElection"] = json!({"leaderElect": false});
        let file = self.write(&settings);
        Process::spawn(
            Command::new(tool("kube-scheduler")).args(["--secure-port=0", "--config", arg(&file)]).args(flags),
        )
    }

    /// Runs the named controllers of kube-controller-manager until the handle is dropped.
    pub fn spawn_controllers(&self, controllers: &str) -> Process {
        Process::spawn(Command::new(tool("kube-controller-manager")).args([
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=2000",
            "--kube-api-burst=2000",
            // No node sends heartbeats, so one is unreachable only once a test says so; it is then tainted at once.
            "--node-monitor-grace-period=1h",
            "--node-startup-grace-period=1h",
            "--node-monitor-period=500ms",
            "--node-eviction-rate=100",
            &format!("--kubeconfig={}", self.kubeconfig()),
            &format!("--controllers={controllers}"),
        ]))
    }

    /// Starts the API server, on the same port and data as before, and waits until it is ready.
    pub fn start_api_server(&mut self) {
        let mut command = Command::new(tool("kube-apiserver"));
        command.current_dir(&self.dir).args([
            &format!("--etcd-servers={}", self.etcd_url),
            &format!("--secure-port={}", self.api_port),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.96.0.0/16",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://127.0.0.1",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            "--allow-privileged",
            "--enable-priority-and-fairness=false",
            "--enable-admission-plugins=PodNodeSelector",
        ]);
        let server = self.api_server.insert(Process::spawn(command.args(&self.api_flags)));
        let answers = |path| self.api.try_send("GET", path, None).is_ok_and(|response| response.status == 200);
        // With the benchmark's cluster in etcd, this takes minutes.
        within(Duration::from_secs(600), "kube-apiserver to be ready", || {
            assert!(server.is_running(), "kube-apiserver exited");
            ["/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default"]
                .into_iter()
                .all(answers)
                .then_some(())
        });
    }

    /// An outage: connections are refused.
    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// `STOP` or `CONT`.
    pub fn signal_etcd(&self, signal: &str) {
        self.etcd.signal(signal);
    }

    /// A hang: connections stay open, and nothing is answered.
    pub fn pause_api_server(&self) {
        self.api_server.as_ref().expect("a running API server").signal("STOP");
    }

    pub fn resume_api_server(&self) {
        self.api_server.as_ref().expect("a running API server").signal("CONT");
    }

    /// The path of an administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &str {
        arg(&self.kubeconfig)
    }

    pub fn kubeconfig_with_token(&self, token: &str) -> PathBuf {
        self.kubeconfig_with_user(json!({"token": token}))
    }

    /// A kubeconfig with any kind of credentials.
    pub fn kubeconfig_with_user(&self, user: Value) -> PathBuf {
        let cluster = json!({
            "server": format!("https://127.0.0.1:{}", self.api_port),
            "certificate-authority": self.dir.path().join("ca.crt"),
        });
        self.write(&super::objects::kubeconfig(cluster, user))
    }

    /// A real token for a service account, which is created if it is not there.
    pub fn token_for(&self, namespace: &str, account: &str) -> String {
        let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        self.api.send("POST", &accounts, Some(&json!({"metadata": {"name": account}})));
        let issued = self.api.send("POST", &format!("{accounts}/{account}/token"), Some(&json!({"spec": {}})));
        text(&issued.success().json()["status"]["token"]).to_owned()
    }

    /// Runs kubectl as the administrator.
    pub fn kubectl(&self, args: &[&str]) -> Output {
        run(self.command("kubectl").args(args))
    }

    /// A command for kubectl, helm or a shell that knows this cluster and none of the user's.
    pub fn command(&self, program: &str) -> Command {
        let kubectl = tool("kubectl");
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = kubectl.parent().map(Path::to_owned).into_iter().chain(std::env::split_paths(&inherited));
        let mut command = Command::new(tool(program));
        command.env_clear().env("PATH", std::env::join_paths(path).unwrap());
        command.env("HOME", self.dir.path()).env("KUBECONFIG", &self.kubeconfig);
        command
    }

    fn write(&self, content: &Value) -> PathBuf {
        let (file, path) = tempfile::NamedTempFile::new_in(&self.dir).unwrap().keep().unwrap();
        serde_json::to_writer(file, content).unwrap();
        path
    }
}
