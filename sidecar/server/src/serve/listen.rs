//! Binds a port and accepts its connections.

use super::RETRY_PAUSE;
use super::connection::{Client, Drain};
use crate::admission::{Charge, Rank};
use crate::http::Api;
use crate::logging::Throttle;
use crate::store::Part;
use anyhow::{Context, Result};
use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::AbortHandle;

/// Senders reconnect all at once after a restart. The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: u32 = 65_535;

/// Connections beyond a port's limit that are being told so, or that bring a health check.
const MAX_SURPLUS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Port {
    Data,
    Operations,
}

impl Port {
    pub(super) fn part(self) -> Part {
        match self {
            Self::Data => Part::DataPort,
            Self::Operations => Part::OperationsPort,
        }
    }
}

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

    pub(super) fn bind(&self, port: Port) -> Result<TcpListener> {
        let listener = match *self {
            Self::One(address) => bind(address).with_context(|| format!("cannot listen on {address}"))?,
            Self::Every(number) => bind((Ipv6Addr::UNSPECIFIED, number).into())
                .or_else(|error| match error.kind() {
                    io::ErrorKind::AddrInUse => Err(error),
                    _ => bind((Ipv4Addr::UNSPECIFIED, number).into()),
                })
                .with_context(|| format!("cannot listen on :{number}"))?,
        };
        tracing::info!(?port, address = %listener.local_addr()?, "listening");
        Ok(listener)
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    if address.is_ipv6() {
        rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
    }
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Accepts connections until it is dropped. Without a listener it first keeps trying to bind one.
pub(super) async fn run(
    port: Port,
    address: ListenAddress,
    listener: Option<TcpListener>,
    api: Arc<Api>,
    drain: Arc<Drain>,
) {
    let listener = match listener {
        Some(listener) => listener,
        None => loop {
            tokio::time::sleep(RETRY_PAUSE).await;
            if port == Port::Data && api.store().exposure.must_stay_closed() {
                continue;
            }
            match address.bind(port) {
                Ok(listener) => break listener,
                Err(fault) => api.store().report_fault(port.part(), &fault),
            }
        },
    };
    api.store().clear_fault(port.part());
    let admission = &api.store().admission;
    let places = if port == Port::Data { &admission.connections } else { &admission.operations_connections };
    let (failures, mut surplus) = (Throttle::default(), Surplus::default());
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                let mut place = Charge::on(places.clone());
                let has_place = place.resize(1, Rank::Ordinary).is_ok();
                let client = Client { peer, port, api: api.clone(), place: has_place.then_some(place) };
                if let Some(task) = client.spawn(stream, &drain).filter(|_| !has_place) {
                    surplus.add(task).await;
                }
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            // Out of descriptors or memory: the connection stays in the backlog, so trying again at once would spin.
            Err(error) => {
                if let Some(suppressed) = failures.admit() {
                    tracing::warn!(%error, suppressed, "cannot accept a connection");
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// The oldest gives way to the newest, so that silent connections cannot keep a health check out.
#[derive(Default)]
struct Surplus(VecDeque<AbortHandle>);

impl Surplus {
    async fn add(&mut self, task: AbortHandle) {
        self.0.retain(|task| !task.is_finished());
        self.0.push_back(task);
        if self.0.len() > MAX_SURPLUS {
            // So that in a burst each still lasts long enough to be answered.
            tokio::time::sleep(Duration::from_millis(1)).await;
            self.0.drain(..1).for_each(|oldest| oldest.abort());
        }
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
