//! A real etcd and kube-apiserver, with no root and no network but loopback.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};

use super::http::{self, Connection, Reply};
use super::install::encoded;
use super::pki::{TestCa, new_key};
use super::process::{Process, Ran, Scratch, free_port, run};
use super::{eventually, pool, programs};

pub struct Cluster {
    pub address: SocketAddr,
    pub kubeconfig: String,
    api_server: Option<Process>,
    pub others: Vec<Process>,
    pub etcd_url: String,
    flags: Vec<String>,
    token: String,
    tls: Arc<rustls::ClientConfig>,
    pub scratch: Scratch,
    /// What etcd held at the start, while another test could have the cluster after this one.
    pub(super) pristine: Option<pool::Contents>,
}

/// One connection to the API server, for more calls than kubectl could make in time.
pub struct Client {
    connection: Connection,
    headers: String,
}

impl Cluster {
    /// Empty, and this test's alone, though another may have had it before.
    pub fn start() -> Self {
        let reset =
            |own: &Self| _ = own.kubectl("config set-context --current --namespace=default").ok();
        pool::take().inspect(reset).unwrap_or_else(|| {
            let mut cluster = Self::start_with(&[]);
            cluster.pristine = Some(pool::contents(&cluster));
            cluster
        })
    }

    /// With etcd waiting for the disk, as it does in production.
    pub fn start_durable() -> Self {
        Self::launch(Ipv4Addr::LOCALHOST.into(), "--unsafe-no-fsync=false", &[])
    }

    /// With more flags for the API server.
    pub fn start_with(flags: &[&str]) -> Self {
        Self::launch(Ipv4Addr::LOCALHOST.into(), "--unsafe-no-fsync", flags)
    }

    /// Any address but loopback must be in a sealed network namespace.
    pub fn start_on(ip: IpAddr) -> Self {
        Self::launch(ip, "--unsafe-no-fsync", &[])
    }

    fn launch(ip: IpAddr, durability: &str, flags: &[&str]) -> Self {
        let (scratch, ca) = (Scratch::new(), TestCa::new());
        let serving = ca.sign(&["127.0.0.1", &ip.to_string(), "10.96.0.1", "localhost"]);
        let account_key = new_key();
        let token = format!("{:032x}", fastrand::u128(..));
        scratch.write("ca.crt", ca.pem());
        scratch.write("api.crt", serving.certificate);
        scratch.write("api.key", serving.key);
        scratch.write("sa.key", account_key.serialize_pem());
        scratch.write("sa.pub", account_key.public_key_pem());
        scratch.write("tokens.csv", format!("{token},admin,admin,system:masters\n"));

        let [etcd_url, peer_url] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = programs::command("etcd");
        etcd.args([durability, "--data-dir", &scratch.path("etcd")])
            .args(["--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url])
            .args(["--listen-peer-urls", &peer_url]);
        let mut cluster = Self {
            address: SocketAddr::new(ip, free_port()),
            kubeconfig: String::new(),
            api_server: None,
            others: vec![Process::start(&mut etcd, scratch.root().join("etcd.log"))],
            etcd_url,
            flags: flags.iter().map(ToString::to_string).collect(),
            token,
            tls: http::client_config(&ca.pem(), &["http/1.1"], None),
            scratch,
            pristine: None,
        };
        cluster.kubeconfig = cluster.write_kubeconfig("admin", &cluster.token, cluster.address);
        cluster.restart_api_server();
        eventually("the default namespace", 30, || {
            cluster.client().get("/api/v1/namespaces/default").status == 200
        });
        cluster
    }

    pub fn restart_api_server(&mut self) {
        (self.api_server, self.pristine) = (None, None);
        self.api_server = Some(self.start_api_server(self.address));
    }

    /// Another API server over the same etcd.
    pub fn start_api_server(&self, address: SocketAddr) -> Process {
        let mut command = programs::command("kube-apiserver");
        command.current_dir(self.scratch.root()).args([
            &format!("--etcd-servers={}", self.etcd_url),
            &format!("--bind-address={}", address.ip()),
            &format!("--advertise-address={}", address.ip()),
            &format!("--secure-port={}", address.port()),
            "--service-cluster-ip-range=10.96.0.0/16",
            "--tls-cert-file=api.crt",
            "--tls-private-key-file=api.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-key-file=sa.pub",
            "--service-account-signing-key-file=sa.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--kubelet-preferred-address-types=InternalIP",
        ]);
        command.args(&self.flags);
        if address.ip().is_loopback() || address != self.address {
            command.arg("--endpoint-reconciler-type=none");
        }
        let log = self.scratch.root().join(format!("apiserver-{}.log", address.port()));
        let mut process = Process::start(&mut command, log);
        eventually("the API server", 120, || {
            process.assert_running();
            self.connect(address).is_ok_and(|mut client| client.get("/readyz").status == 200)
        });
        process
    }

    /// Stores an object without the API server's validation.
    pub fn put_in_etcd(&self, key: &str, value: &str) {
        self.call_etcd("kv/put", &json!({"key": encoded(key), "value": encoded(value)}));
    }

    pub(super) fn call_etcd(&self, method: &str, body: &Value) -> Value {
        let socket = std::net::TcpStream::connect(self.etcd_url.trim_start_matches("http://"));
        let mut etcd = Connection(std::io::BufReader::new(socket.unwrap()));
        etcd.send("POST", &format!("/v3/{method}"), "", body.to_string().as_bytes())
            .unwrap()
            .ok()
            .json()
    }

    pub fn start_controllers(&mut self, controllers: &str) {
        let mut command = programs::command("kube-controller-manager");
        command.args([
            &format!("--kubeconfig={}", self.kubeconfig),
            &format!("--controllers={controllers}"),
            "--leader-elect=false",
            "--secure-port=0",
            "--root-ca-file=ca.crt",
            "--service-account-private-key-file=sa.key",
        ]);
        self.keep("controller-manager", &mut command);
    }

    /// Runs a program in the scratch folder for as long as the cluster lives.
    pub fn keep(&mut self, name: &str, command: &mut Command) {
        let log = self.scratch.root().join(format!("{name}.log"));
        self.others.push(Process::start(command.current_dir(self.scratch.root()), log));
    }

    pub fn write_kubeconfig(&self, name: &str, token: &str, server: SocketAddr) -> String {
        let authority = self.scratch.path("ca.crt");
        // A proxy that goes silent counts bytes, and padding would compress to nothing.
        let is_proxied = server != self.address;
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": format!("https://{server}"), "certificate-authority": authority, "disable-compression": is_proxied}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        self.scratch.write(&format!("{name}.kubeconfig"), config.to_string())
    }

    pub fn service_account_kubeconfig(
        &self,
        namespace: &str,
        name: &str,
        server: SocketAddr,
    ) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let issued =
            self.client().post(&path, &json!({"spec": {"expirationSeconds": 604_800}})).ok().json();
        self.write_kubeconfig(
            &format!("{name}-{}", server.port()),
            issued["status"]["token"].as_str().unwrap(),
            server,
        )
    }

    /// A command that finds this cluster, and keeps its caches out of the user's home.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", &self.kubeconfig).env("KUBECACHEDIR", self.scratch.path("cache"));
        command.envs([programs::LESS_COLLECTION]);
        command
    }

    /// The arguments are split at white space.
    pub fn kubectl(&self, arguments: &str) -> Ran {
        self.kubectl_with(arguments, "")
    }

    pub fn kubectl_with(&self, arguments: &str, input: &str) -> Ran {
        run(self.command(programs::find("kubectl")).args(arguments.split_whitespace()), input)
    }

    pub fn apply(&self, namespace: &str, manifest: &str) -> Ran {
        self.kubectl_with(&format!("apply -n {namespace} -f -"), manifest)
    }

    pub fn helm(&self, arguments: &str) -> Ran {
        run(self.command(programs::find("helm")).args(arguments.split_whitespace()), "")
    }

    pub fn tether(&self, arguments: &str) -> Ran {
        run(self.command(programs::ours()).args(arguments.split_whitespace()), "")
    }

    /// Runs a command as one of our messages prints it.
    pub fn shell(&self, script: &str) -> Ran {
        let tools = programs::find("kubectl").parent().unwrap().display().to_string();
        let path = format!("{tools}:{}", std::env::var("PATH").unwrap());
        run(self.command("sh").env("PATH", path).args(["-c", script]), "")
    }

    pub fn namespace<'a>(&self, name: &'a str) -> &'a str {
        self.client().post("/api/v1/namespaces", &json!({"metadata": {"name": name}})).ok();
        name
    }

    pub fn client(&self) -> Client {
        self.connect(self.address).unwrap()
    }

    pub fn connect(&self, address: SocketAddr) -> std::io::Result<Client> {
        let connection = Connection::open(address, "localhost", Arc::clone(&self.tls))?;
        Ok(Client { connection, headers: format!("Authorization: Bearer {}\r\n", self.token) })
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        use std::mem::{replace, take};
        if self.pristine.is_none() || std::thread::panicking() {
            return;
        }
        // The first is etcd.
        self.others.truncate(1);
        pool::give(Self {
            kubeconfig: take(&mut self.kubeconfig),
            api_server: self.api_server.take(),
            others: take(&mut self.others),
            etcd_url: take(&mut self.etcd_url),
            flags: Vec::new(),
            token: take(&mut self.token),
            tls: Arc::clone(&self.tls),
            scratch: replace(&mut self.scratch, Scratch::new()),
            pristine: self.pristine.take(),
            ..*self
        });
    }
}

impl Client {
    /// Keeps the administrator's rights under another name.
    pub fn acting_as(self, user: &str) -> Self {
        let headers = format!(
            "{}Impersonate-User: {user}\r\nImpersonate-Group: system:masters\r\n",
            self.headers
        );
        Self { headers, ..self }
    }

    pub fn get(&mut self, path: &str) -> Reply {
        self.send("GET", path, "json", "")
    }

    pub fn delete(&mut self, path: &str) -> Reply {
        self.send("DELETE", path, "json", "")
    }

    pub fn post(&mut self, path: &str, object: &Value) -> Reply {
        self.send("POST", path, "json", &object.to_string())
    }

    pub fn put(&mut self, path: &str, object: &Value) -> Reply {
        self.send("PUT", path, "json", &object.to_string())
    }

    pub fn merge(&mut self, path: &str, change: &Value) -> Reply {
        self.send("PATCH", path, "merge-patch+json", &change.to_string())
    }

    fn send(&mut self, method: &str, path: &str, format: &str, body: &str) -> Reply {
        let headers = format!("{}Content-Type: application/{format}\r\n", self.headers);
        self.connection.send(method, path, &headers, body.as_bytes()).unwrap()
    }
}

pub fn policies(namespace: &str) -> String {
    format!("/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies")
}

pub fn services(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/services")
}
