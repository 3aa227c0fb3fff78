//! Finds the Kubernetes programs, or installs pinned versions from conda-forge.

use std::env;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

/// By default Go programs spend a third of a test collecting garbage.
pub const LESS_COLLECTION: (&str, &str) = ("GOGC", "400");
const KUBERNETES: &str = "1.34.3";

/// `make test-versions` chooses others.
fn version(variable: &str, default: &str) -> String {
    env::var(variable).unwrap_or_else(|_| default.to_owned())
}

fn package(program: &str) -> String {
    match program {
        "etcd" => "etcd=3.4.16".to_owned(),
        "helm" => format!("kubernetes-helm={}", version("KUBE_TETHER_HELM", "4.2.0")),
        "opa" => "opa=1.17.0".to_owned(),
        "valgrind" => "valgrind=3.27.1".to_owned(),
        "kustomize" => "kustomize=5.8.1".to_owned(),
        "flux" => "flux=2.8.8".to_owned(),
        "pre-commit" => "pre-commit=4.7.0".to_owned(),
        "actionlint" => "actionlint=1.7.12".to_owned(),
        "check-jsonschema" => "check-jsonschema=0.35.0".to_owned(),
        "kubectl" => format!("kubernetes-client={KUBERNETES}"),
        "kubelet" | "kube-proxy" => format!("kubernetes-node={KUBERNETES}"),
        _ => format!("kubernetes-server={}", version("KUBE_TETHER_KUBERNETES", KUBERNETES)),
    }
}

/// `make bench` names the static binary.
pub fn ours() -> String {
    env::var("KUBE_TETHER_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_kube-tether").to_owned())
}

pub fn command(program: &str) -> Command {
    let mut command = Command::new(find(program));
    command.envs([LESS_COLLECTION]);
    command
}

/// From `KUBEBUILDER_ASSETS`, then `PATH`, then our own cache.
pub fn find(program: &str) -> PathBuf {
    let assets = env::var_os("KUBEBUILDER_ASSETS").map(|dir| PathBuf::from(dir).join(program));
    let is_chosen = env::var_os("KUBE_TETHER_KUBERNETES").is_some()
        && (program == "helm" || program.starts_with("kube-"));
    assets
        .filter(|path| path.is_file())
        .or_else(|| on_path(program))
        .filter(|_| !is_chosen)
        .unwrap_or_else(|| install(program))
}

fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join(program)).find(|path| path.is_file())
}

fn install(program: &str) -> PathBuf {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from)
        .join("kube-tether");
    let package = package(program);
    let prefix = cache.join(package.replace('=', "-"));
    let finished = prefix.join(".installed");
    if !finished.exists() {
        fs::create_dir_all(&cache).unwrap();
        let lock = File::create(cache.join("lock")).unwrap();
        lock.lock().unwrap();
        if !finished.exists() {
            let Some(installer) = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path)
            else {
                panic!(
                    "{program} is missing. Install micromamba, mamba or conda, and `{package}` is \
                     fetched from conda-forge. Or put etcd, helm, and kube-apiserver, \
                     kube-controller-manager and kubectl {KUBERNETES} on PATH or in $KUBEBUILDER_ASSETS."
                );
            };
            eprintln!("installing {package} from conda-forge into {}", prefix.display());
            _ = fs::remove_dir_all(&prefix);
            let mut create = Command::new(installer);
            create.args(["create", "-y", "-q", "--override-channels", "-c", "conda-forge", "-p"]);
            super::process::run(create.arg(&prefix).arg(&package), "").ok();
            File::create(&finished).unwrap();
        }
    }
    prefix.join("bin").join(program)
}
