//! Whether an `ipBlock` peer takes in pods, whose addresses we never see.

use ipnet::IpNet;

use super::reach::Match;

/// RFC 1918 and RFC 4193.
const PRIVATE: [&str; 4] = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"];
/// RFC 6598. Clusters use it for pods, but "the internet, except private ranges" seldom lists it.
const SHARED: &str = "100.64.0.0/10";

/// `Yes` for a whole address family, `Maybe` where pods could live, and otherwise `No`.
pub fn covers_pods(cidr: IpNet, except: &[IpNet]) -> Match {
    let except = IpNet::aggregate(&except.to_vec());
    let parsed = |range: &str| range.parse::<IpNet>().ok();
    let reaches = |range: IpNet| {
        shared(cidr, range).is_some_and(|part| !except.iter().any(|hole| hole.contains(&part)))
    };
    let private = || PRIVATE.into_iter().filter_map(parsed);
    let whole_family = cidr.prefix_len() == 0;
    let has_hole = |range| except.iter().any(|hole| shared(*hole, range).is_some());
    if whole_family && !private().chain(parsed(SHARED)).any(has_hole) {
        Match::Yes
    } else if private().chain(parsed(SHARED).filter(|_| !whole_family)).any(reaches) {
        Match::Maybe
    } else {
        Match::No
    }
}

/// Reads a CIDR as old API servers did: host bits and leading zeros survive in stored policies.
pub fn parse_cidr(text: &str) -> Option<IpNet> {
    let (address, prefix) = text.split_once('/')?;
    let address = address.parse().ok().or_else(|| {
        let octets: Option<Vec<u8>> = address.split('.').map(|octet| octet.parse().ok()).collect();
        Some(<[u8; 4]>::try_from(octets?).ok()?.into())
    })?;
    Some(IpNet::new(address, prefix.parse().ok()?).ok()?.trunc())
}

fn shared(a: IpNet, b: IpNet) -> Option<IpNet> {
    if a.contains(&b) { Some(b) } else { b.contains(&a).then_some(a) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_cover_doubt_or_nothing() {
        let cases: [(&str, &[&str], Match); 13] = [
            ("0.0.0.0/0", &[], Match::Yes),
            ("::/0", &[], Match::Yes),
            ("0.0.0.0/0", &["169.254.169.254/32"], Match::Yes),
            ("0.0.0.0/0", &["10.0.0.0/8"], Match::Maybe),
            ("0.0.0.0/0", &["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"], Match::No),
            ("::/0", &["fc00::/8", "fd00::/8"], Match::No),
            ("10.1.2.3/16", &[], Match::Maybe),
            ("010.001.0.0/16", &[], Match::Maybe),
            ("10.0.0.0/8", &["10.0.0.0/9", "10.128.0.0/9"], Match::No),
            ("100.64.0.0/16", &[], Match::Maybe),
            ("fd00:1::/64", &[], Match::Maybe),
            ("203.0.113.0/24", &[], Match::No),
            ("2001:db8::/32", &[], Match::No),
        ];
        for (cidr, except, expected) in cases {
            let except: Vec<_> = except.iter().map(|hole| parse_cidr(hole).unwrap()).collect();
            assert_eq!(covers_pods(parse_cidr(cidr).unwrap(), &except), expected, "{cidr}");
        }
    }
}
