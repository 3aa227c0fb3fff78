//! The kernel as judge: what we deny stalls after a conntrack flush, and its fixed form survives.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::{Value, json};
use socket2::{Domain, Socket, Type};

use super::machine::sealed;
use crate::cases::{Case, edited_review};
use crate::support::webhook::Webhook;
use crate::support::{fixture, yaml};

const CLIENT_PORTS: [u16; 4] = [32768, 39999, 40000, 60999];

/// Both pods are members of the group, so every rule applies. Shares nothing with the product.
fn ruleset(policies: &[&Value]) -> String {
    let mut text = "flush ruleset; add table ip pod;".to_owned();
    for (field, hook) in [("ingress", "input"), ("egress", "output")] {
        let lists: Vec<_> =
            policies.iter().filter_map(|policy| policy["spec"][field].as_array()).collect();
        let default = if lists.is_empty() { "accept" } else { "drop" };
        write!(
            text,
            "add chain ip pod {hook} {{ type filter hook {hook} priority 0; policy {default}; }};"
        )
        .unwrap();
        write!(text, "add rule ip pod {hook} ct state established,related accept; add rule ip pod {hook} ct state invalid drop;").unwrap();
        for port in lists.into_iter().flatten().flat_map(|rule| rule["ports"].as_array().unwrap()) {
            let protocol = port["protocol"].as_str().unwrap_or("tcp").to_lowercase();
            let end = port.get("endPort").map(|end| format!("-{end}")).unwrap_or_default();
            write!(text, "add rule ip pod {hook} {protocol} dport {}{end} accept;", port["port"])
                .unwrap();
        }
    }
    text
}

fn inside<T: Send>(namespace: &str, work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let entered = scope.spawn(|| {
            let handle = File::open(format!("/run/netns/{namespace}")).unwrap();
            move_into_link_name_space(handle.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            work()
        });
        entered.join().unwrap()
    })
}

/// The client ports that still hear the server after both sides have lost their state.
fn survivors(policies: &[&Value]) -> Vec<u16> {
    sealed(
        "ip netns add client; ip netns add server; ip link add eth0 netns client type veth peer eth0 netns server",
    );
    for (pod, address) in [("client", "10.88.0.1"), ("server", "10.88.0.2")] {
        sealed(&format!(
            "ip -n {pod} address add {address}/24 dev eth0; ip -n {pod} link set eth0 up
             ip netns exec {pod} nft '{}'; ip netns exec {pod} sysctl -qw net.netfilter.nf_conntrack_tcp_loose=1",
            ruleset(policies)
        ));
    }
    let server: SocketAddr = "10.88.0.2:2888".parse().unwrap();
    let listener = inside("server", || TcpListener::bind(server).unwrap());
    let hear = |from: &mut TcpStream| {
        from.set_read_timeout(Some(Duration::from_millis(700))).unwrap();
        from.read_exact(&mut [0]).is_ok()
    };
    let mut pairs = CLIENT_PORTS.map(|port| {
        let socket = inside("client", || Socket::new(Domain::IPV4, Type::STREAM, None).unwrap());
        socket.bind(&SocketAddr::from(([10, 88, 0, 1], port)).into()).unwrap();
        socket.connect_timeout(&server.into(), Duration::from_secs(5)).unwrap();
        let (mut client, mut accepted) = (TcpStream::from(socket), listener.accept().unwrap().0);
        client.write_all(b"a").unwrap();
        accepted.write_all(b"b").unwrap();
        assert!(hear(&mut accepted) && hear(&mut client));
        (port, client, accepted)
    });
    // A delayed ACK that is still pending would rebuild the state.
    std::thread::sleep(Duration::from_millis(300));
    sealed("ip netns exec client conntrack -F; ip netns exec server conntrack -F");
    let mut alive = Vec::new();
    for (port, client, accepted) in &mut pairs {
        accepted.write_all(b"c").unwrap();
        alive.extend(hear(client).then_some(*port));
    }
    sealed("ip netns delete client; ip netns delete server");
    alive
}

#[test]
#[ignore = "node tier"]
fn denied_shapes_stall_and_their_fixes_survive() {
    let webhook = Webhook::standalone("");
    let cases = Case::all()
        .into_iter()
        .filter(|case| ["dies-at-egress", "dies-at-both"].contains(&&*case.name));
    let shapes: Vec<_> =
        cases.map(|case| case.written()).chain([yaml(&fixture("zookeeper.yaml"))]).collect();
    assert_eq!(shapes.len(), 3);
    for shape in shapes {
        let review = edited_review("networkpolicy-create-zookeeper", |request| {
            request["object"] = shape.clone()
        });
        let response = webhook.review("/validate", &review);
        let message = response["status"]["message"].as_str().unwrap();
        assert!(message.starts_with("return-path-missing: "));
        let fix = yaml(message.split("\n\n").find(|part| part.starts_with("apiVersion")).unwrap());
        assert_eq!(survivors(&[&shape]), [0; 0], "{shape}");
        assert_eq!(survivors(&[&shape, &fix]), CLIENT_PORTS, "{fix}");
    }
}

#[test]
#[ignore = "node tier"]
fn the_popular_workaround_stalls_below_40000() {
    let [zookeeper, partial] =
        ["zookeeper.yaml", "zookeeper-partial-allowance.yaml"].map(|name| yaml(&fixture(name)));
    assert_eq!(survivors(&[&zookeeper, &partial]), [40000, 60999]);
    assert_eq!(survivors(&[&json!({"spec": {}})]), CLIENT_PORTS);
}
