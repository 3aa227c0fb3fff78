//! A one-node cluster with real pods, shared by the node tier's tests.

use std::process::Command;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::process::{Ran, run};
use crate::support::{eventually, programs, project};

const NODE_IP: &str = "10.77.0.1";

/// A cluster with nothing of ours installed.
pub fn node() -> MutexGuard<'static, Cluster> {
    static NODE: OnceLock<Mutex<Cluster>> = OnceLock::new();
    let cluster =
        NODE.get_or_init(|| Mutex::new(start())).lock().unwrap_or_else(PoisonError::into_inner);
    cluster.helm("uninstall kube-tether -n kube-tether --ignore-not-found").ok();
    cluster.kubectl("delete pods --all -n kube-tether --grace-period=1").ok();
    cluster
}

/// Cluster addresses are private, and must never be dialled from the machine's own network.
pub fn sealed(script: &str) -> Ran {
    assert!(std::env::var_os("KUBE_TETHER_SEALED").is_some(), "run these with `make test-node`");
    run(Command::new("sh").args(["-ec", script]), "").ok()
}

pub fn helm_upgrade(cluster: &Cluster, values: &Value, flags: &str) {
    let packaged = std::env::var("KUBE_TETHER_CHART");
    let chart = packaged.unwrap_or_else(|_| project("manifests/chart").display().to_string());
    let values = cluster.scratch.write("values.json", values.to_string());
    cluster.helm(&format!("upgrade --install kube-tether {chart} -n kube-tether --create-namespace --wait -f {values} {flags}")).ok();
}

/// The pods that are not on their way out.
pub fn replicas(cluster: &Cluster) -> Vec<Value> {
    let pods = cluster.client().get("/api/v1/namespaces/kube-tether/pods").json()["items"].take();
    pods.as_array()
        .unwrap()
        .iter()
        .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
        .cloned()
        .collect()
}

pub fn await_only_replicas(cluster: &Cluster, count: usize) {
    cluster.kubectl("rollout status deployment/kube-tether -n kube-tether --timeout=2m").ok();
    eventually("old pods to go", 90, || {
        cluster.kubectl("get pods -n kube-tether -o name").stdout.lines().count() == count
    });
}

fn start() -> Cluster {
    sealed(&format!(
        "ip link add node0 type bridge; ip address add {NODE_IP}/24 dev node0; ip link set node0 up
         ip route add default dev node0; sysctl -qw net.ipv4.ip_forward=1
         for folder in /var/lib/cni /var/lib/kubelet /var/log/pods /var/log/containers /var/lib/containers /opt/containerd; do
           mkdir -p $folder; mount -t tmpfs tmpfs $folder
         done
         mount --make-rshared /"
    ));
    let mut cluster = Cluster::start_on(NODE_IP.parse().unwrap());
    let socket = cluster.scratch.path("containerd.sock");
    start_containerd(&mut cluster, &socket);
    cluster.start_controllers("*");

    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{socket}"),
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupsPerQOS": false, "enforceNodeAllocatable": [], "failSwapOn": false, "resolvConf": "",
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
        "featureGates": {"KubeletInUserNamespace": true},
    });
    let kubelet = cluster.scratch.write("kubelet.json", kubelet.to_string());
    for (program, flags) in [
        ("kube-scheduler", "--leader-elect=false --secure-port=0".to_owned()),
        ("kubelet", format!("--hostname-override=node0 --node-ip={NODE_IP} --config={kubelet}")),
        (
            "kube-proxy",
            "--hostname-override=node0 --cluster-cidr=10.244.0.0/24 --conntrack-max-per-core=0"
                .to_owned(),
        ),
    ] {
        let mut command = programs::command(program);
        cluster.keep(
            program,
            command.args(flags.split(' ')).args(["--kubeconfig", &cluster.kubeconfig.clone()]),
        );
    }
    eventually("the node", 120, || {
        cluster.kubectl("wait --for=condition=Ready node/node0 --timeout=1s").code == Some(0)
    });
    // The chart must fit the strictest Pod Security level.
    cluster
        .kubectl(&format!(
            "label namespace {} pod-security.kubernetes.io/enforce=restricted",
            cluster.namespace("kube-tether")
        ))
        .ok();
    cluster
}

fn start_containerd(cluster: &mut Cluster, socket: &str) {
    let root = cluster.scratch.path("");
    let network = json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [{
        "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
        "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"},
    }]});
    cluster.scratch.write("cni/pods.conflist", network.to_string());
    let config = format!(
        r#"version = 2
        root = "{root}/containerd"
        grpc.address = "{socket}"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "localhost/pause:test"
        restrict_oom_score_adj = true
        disable_hugetlb_controller = true
        cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{root}/cni" }}"#
    );
    let config = cluster.scratch.write("containerd.toml", config);
    cluster.keep("containerd", Command::new("containerd").args(["--config", &config]));
    eventually("containerd", 60, || std::path::Path::new(socket).exists());

    // No image can be pulled in here, not even the one that holds a pod's namespaces open.
    cluster.scratch.write(
        "pause/Dockerfile",
        "FROM scratch\nCOPY busybox /\nENTRYPOINT [\"/busybox\", \"sleep\", \"1d\"]\n",
    );
    let ours = image(cluster);
    sealed(&format!(
        "cd {root}/pause; cp /bin/busybox .
         buildah --storage-driver vfs build -q -t localhost/pause:test .
         buildah --storage-driver vfs push -q localhost/pause:test docker-archive:pause.tar:localhost/pause:test
         for image in pause.tar '{ours}'; do ctr -a {socket} -n k8s.io images import \"$image\"; done"
    ));
}

/// The archive that `KUBE_TETHER_IMAGE` names. A release build takes longer than this whole tier,
/// so without one the binary under test is put in the image, with the libraries that it needs.
fn image(cluster: &Cluster) -> String {
    if let Ok(archive) = std::env::var("KUBE_TETHER_IMAGE") {
        return archive;
    }
    let recipe = "FROM localhost/kube-tether:bare\nCOPY libraries /\n";
    let (folder, archive) = (cluster.scratch.path("image"), cluster.scratch.path("image.tar"));
    cluster.scratch.write("image/Dockerfile", recipe);
    sealed(&format!(
        "cd {folder}; strip -o kube-tether '{binary}'; mkdir libraries
         for one in $(ldd kube-tether | grep -o '/[^ ]*'); do cp -L --parents $one libraries; done
         buildah --storage-driver vfs build -q -f '{dockerfile}' --target prebuilt -t localhost/kube-tether:bare .
         buildah --storage-driver vfs build -q -t localhost/kube-tether:dev .
         buildah --storage-driver vfs push -q localhost/kube-tether:dev docker-archive:{archive}:localhost/kube-tether:dev",
        binary = programs::ours(),
        dockerfile = project("manifests/Dockerfile").display(),
    ));
    archive
}
