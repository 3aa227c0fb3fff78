fn main() -> std::process::ExitCode {
    kube_tether::run()
}
