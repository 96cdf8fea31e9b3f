//! Binds a port and accepts its connections.

use super::connection::{ClientConnection, Drain};
use super::lane::Lanes;
use super::{RETRY_PAUSE, grpc};
use crate::address::ListenAddress;
use crate::admission::{Charge, Rank};
use crate::http::Api;
use crate::logging::Throttle;
use crate::port::Port;
use crate::store::Part;
use anyhow::{Context, Result};
use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::AbortHandle;

/// Senders reconnect all at once after a restart. The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: u32 = 65_535;

/// Connections beyond a port's limit that are being told so, or that bring a health check.
const MAX_SURPLUS: usize = 64;

pub(super) fn part_of(port: Port) -> Part {
    match port {
        Port::Data => Part::DataPort,
        Port::Store => Part::StorePort,
        Port::Query => Part::QueryPort,
        Port::Grpc => Part::GrpcPort,
        Port::Operations => Part::OperationsPort,
    }
}

pub(super) fn bind(address: &ListenAddress, port: Port) -> Result<TcpListener> {
    let listener = match *address {
        ListenAddress::One(address) => bind_socket(address).with_context(|| format!("cannot listen on {address}"))?,
        ListenAddress::Every(number) => bind_socket((Ipv6Addr::UNSPECIFIED, number).into())
            .or_else(|error| match error.kind() {
                io::ErrorKind::AddrInUse => Err(error),
                _ => bind_socket((Ipv4Addr::UNSPECIFIED, number).into()),
            })
            .with_context(|| format!("cannot listen on :{number}"))?,
    };
    tracing::info!(?port, address = %listener.local_addr()?, "listening");
    Ok(listener)
}

fn bind_socket(address: SocketAddr) -> io::Result<TcpListener> {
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
            if port.takes_writes() && api.store().exposure.must_stay_closed() {
                continue;
            }
            match bind(&address, port) {
                Ok(listener) => break listener,
                Err(fault) => api.store().report_fault(part_of(port), &fault),
            }
        },
    };
    api.store().clear_fault(part_of(port));
    if port == Port::Grpc {
        return grpc::serve(listener, &api, &drain).await;
    }
    let admission = &api.store().admission;
    let slots = if port == Port::Operations { &admission.operations_connections } else { &admission.connections };
    // Those who reach only the query port must not be able to keep the pod's sender out.
    let rank = if port == Port::Query { Rank::Bulky } else { Rank::Ordinary };
    let (failures, mut surplus, lanes) = (Throttle::default(), Surplus::default(), Lanes::new());
    loop {
        let (stream, peer) = accept(&listener, &failures).await;
        let Ok(local) = stream.local_addr() else { continue };
        let mut slot = Charge::on(slots.clone());
        let has_slot = slot.resize(1, rank).is_ok();
        let client = ClientConnection { peer, local, port, api: api.clone(), slot: has_slot.then_some(slot) };
        if let Some(task) = client.spawn(stream, &drain, &lanes).filter(|_| !has_slot) {
            surplus.add(task).await;
        }
    }
}

/// The next connection, with its client's address.
pub(super) async fn accept(listener: &TcpListener, failures: &Throttle) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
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

/// The connections beyond a port's limit. The oldest is closed for the newest, so that silent connections cannot keep a
/// health check out.
#[derive(Default)]
struct Surplus(VecDeque<AbortHandle>);

impl Surplus {
    async fn add(&mut self, task: AbortHandle) {
        self.0.retain(|task| !task.is_finished());
        self.0.push_back(task);
        if self.0.len() > MAX_SURPLUS {
            // The pause lets each connection of a burst last long enough to be answered.
            tokio::time::sleep(Duration::from_millis(1)).await;
            self.0.drain(..1).for_each(|oldest| oldest.abort());
        }
    }
}
