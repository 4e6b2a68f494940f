//! Which addresses `WebFetch` may reach.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use ip_network::Ipv4Network;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

/// Whether an address is on the public internet, and so may be fetched from by default. Loopback,
/// private, link-local, shared and reserved addresses are not, in any IPv6 disguise.
pub fn is_public_address(address: IpAddr) -> bool {
    let public = |v4: Ipv4Addr| Ipv4Network::from(v4).is_global() && !v4.is_multicast();
    let embedded = |high: u16, low: u16| public((u32::from(high) << 16 | u32::from(low)).into());
    match address.to_canonical() {
        IpAddr::V4(v4) => public(v4),
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64 and 6to4.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
            // Protocol assignments, Teredo among them, and documentation.
            [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => false,
            [first, ..] => first >> 13 == 1,
        },
    }
}

/// The rule, with the hosts that are let off it. Names are judged by the addresses that are really
/// connected to, so one that changes its answer gains nothing.
#[derive(Clone, Debug)]
pub(super) struct Reach(pub(super) Arc<[String]>);

impl Reach {
    /// Judges all that can be judged without looking a name up.
    pub(super) fn check(&self, url: &Url) -> Result<(), String> {
        let address = match url.host().filter(|_| matches!(url.scheme(), "http" | "https")) {
            None => return Err("only http and https URLs are fetched".into()),
            Some(Host::Domain(_)) => return Ok(()),
            Some(Host::Ipv4(v4)) => IpAddr::V4(v4),
            Some(Host::Ipv6(v6)) => IpAddr::V6(v6),
        };
        self.within_patterns(&address.to_string(), address)
    }

    fn within_patterns(&self, host: &str, address: IpAddr) -> Result<(), String> {
        if is_public_address(address)
            || self.0.iter().any(|it| it.trim_matches(['[', ']']).eq_ignore_ascii_case(host))
        {
            return Ok(());
        }
        Err(format!("{host} is a private or loopback address, which the host has not allowed"))
    }
}

impl Resolve for Reach {
    fn resolve(&self, name: Name) -> Resolving {
        let reach = self.clone();
        Box::pin(async move {
            let found: Vec<SocketAddr> =
                tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            found.iter().try_for_each(|it| reach.within_patterns(name.as_str(), it.ip()))?;
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}
