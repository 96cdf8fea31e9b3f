//! Loopback ports that stay ours while a program starts or restarts.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;

/// Below the ports that the system hands to outgoing connections, any of which could be taken at any moment.
const CANDIDATES: Range<u16> = 20_000..30_000;

/// A free TCP port, which no other test gets while this value lives.
pub struct Port {
    /// Holding the UDP port of the same number is the reservation. It works across processes, and ends with ours.
    reservation: UdpSocket,
}

impl Port {
    /// Picks one at random.
    pub fn reserve() -> Self {
        let attempt = |_| {
            let address = (Ipv4Addr::LOCALHOST, fastrand::u16(CANDIDATES));
            let reservation = UdpSocket::bind(address).ok()?;
            TcpListener::bind(address).ok().map(|_| Self { reservation })
        };
        CANDIDATES.into_iter().find_map(attempt).expect("no loopback port is free")
    }

    /// The port with its loopback address.
    pub fn address(&self) -> SocketAddr {
        self.reservation.local_addr().expect("the socket is bound")
    }
}
