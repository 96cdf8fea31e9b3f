//! An address to listen on, as the command line gives it.

use std::net::{SocketAddr, ToSocketAddrs};
use std::str::FromStr;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum ListenAddress {
    One(SocketAddr),
    /// This port on every interface, by IPv4 and, where the host has it, IPv6.
    Every(u16),
}

impl FromStr for ListenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = match text.strip_prefix(':') {
            Some(port) => port.parse().ok().map(Self::Every),
            None => text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6)).map(Self::One),
        };
        parsed.ok_or_else(|| "expected HOST:PORT, such as 127.0.0.1:9201, or :PORT for every interface".to_owned())
    }
}

impl ListenAddress {
    /// Whether only this machine can reach it. A host name counts as the address that it resolved to.
    pub(crate) fn is_loopback(&self) -> bool {
        matches!(self, Self::One(address) if address.ip().to_canonical().is_loopback())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_that_stay_on_this_machine_are_loopback() {
        let is_loopback = |text: &str| text.parse::<ListenAddress>().unwrap().is_loopback();
        assert!(
            ["127.0.0.1:1", "127.8.8.8:1", "[::1]:1", "[::ffff:127.0.0.1]:1", "localhost:1"]
                .into_iter()
                .all(is_loopback)
        );
        assert!(![":1", "0.0.0.0:1", "[::]:1", "[::ffff:0.0.0.0]:1", "192.0.2.1:1"].into_iter().any(is_loopback));
    }

    #[test]
    fn addresses_are_read_as_people_write_them() {
        let one = |address: &str| Ok(ListenAddress::One(address.parse().unwrap()));
        assert_eq!(":9201".parse(), Ok(ListenAddress::Every(9201)));
        assert_eq!("[::1]:80".parse(), one("[::1]:80"));
        assert_eq!("localhost:9201".parse(), one("127.0.0.1:9201"));
        for text in ["9201", ":", ":65536", "127.0.0.1"] {
            assert!(text.parse::<ListenAddress>().unwrap_err().contains("HOST:PORT"), "{text}");
        }
    }
}
