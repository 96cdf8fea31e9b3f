//! A TCP relay that can hang at a chosen request, so that a test can kill the client at that very moment.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::eventually;

/// What happens to the next request that holds this text.
#[derive(Debug, Clone, Copy)]
pub enum Trap {
    /// The server never gets it.
    Request(&'static str),
    /// The server gets it, and the client never hears the answer.
    Answer(&'static str),
}

/// Passes connections on to one address until it is dropped.
pub struct Relay {
    address: SocketAddr,
    trap: Arc<Mutex<Option<Trap>>>,
}

impl Relay {
    /// Listens on a free loopback port.
    pub fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        let relay = Self { address: listener.local_addr().expect("the socket is bound"), trap: Arc::default() };
        let trap = Arc::downgrade(&relay.trap);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(trap) = trap.upgrade() else { return };
                if let Ok(server) = TcpStream::connect(server) {
                    let trap = Arc::downgrade(&trap);
                    thread::spawn(move || {
                        pass(&client, &server, |bytes| {
                            let holds = |trap: &mut Trap| {
                                let (Trap::Request(text) | Trap::Answer(text)) = *trap;
                                bytes.windows(text.len()).any(|window| window == text.as_bytes())
                            };
                            trap.upgrade()?.lock().expect("no holder panics").take_if(holds)
                        });
                    });
                }
            }
        });
        relay
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Sets the trap, which springs once.
    pub fn set(&self, trap: Trap) {
        *self.trap.lock().expect("no holder panics") = Some(trap);
    }

    /// Waits until the trap has sprung.
    pub fn await_catch(&self) {
        eventually("the request is caught", || self.trap.lock().expect("no holder panics").is_none().then_some(()));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // The listening thread wakes, and finds the trap gone.
        self.trap = Arc::default();
        _ = TcpStream::connect(self.address);
    }
}

fn pass(client: &TcpStream, server: &TcpStream, catches: impl Fn(&[u8]) -> Option<Trap>) {
    let is_muted = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| copy(server, client, |_| !is_muted.load(Ordering::SeqCst)));
        let mut is_cut = false;
        copy(client, server, |bytes| {
            match catches(bytes) {
                Some(Trap::Request(_)) => is_cut = true,
                Some(Trap::Answer(_)) => is_muted.store(true, Ordering::SeqCst),
                None => {}
            }
            !is_cut
        });
    });
}

/// Copies what `admits` accepts, until either side ends.
fn copy(mut from: &TcpStream, mut to: &TcpStream, mut admits: impl FnMut(&[u8]) -> bool) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if admits(&buffer[..length]) && to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    _ = to.shutdown(Shutdown::Both);
}
