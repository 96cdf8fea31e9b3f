//! The parts of the server that the fuzz targets and the tests of allocations call directly.

use crate::admission::Timer;
use crate::cli::TokenFiles;
use crate::http::{Api, DirectPush};
use crate::memory::Memory;
use crate::port::Port;
use crate::store::RunningStore;
use crate::tokens::Tokens;
use std::future::poll_fn;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use tenantstore_engine::Engine;
use tokio::runtime::{self, Runtime};

pub use tenantstore_peers::Sink;

/// The parsers of selectors, expressions, names and times.
pub mod syntax {
    pub use crate::syntax::{
        Compiler, parse_expression, parse_selector, parse_selector_with, parse_time_ms, selectors_in, unescape_name,
    };
}

/// The framing of gRPC messages, with or without snappy.
pub mod grpc {
    use crate::grpc::Compression;

    fn compression(snappy: bool) -> Compression {
        if snappy { Compression::Snappy } else { Compression::None }
    }

    /// The one message of a request's body, unless that is refused.
    pub fn message_in(body: &[u8], snappy: bool, limit: usize) -> Option<Vec<u8>> {
        compression(snappy).message_in(body, limit).ok()
    }

    /// A body with one message.
    pub fn body_of(message: &[u8], snappy: bool) -> Vec<u8> {
        let mut body = Vec::new();
        compression(snappy).append(&mut body, &[message]).expect("the message is under 4 GiB");
        body
    }
}

/// A server without sockets, which answers pushes on the calling thread.
pub struct InlineServer {
    api: Api,
    runtime: Runtime,
    /// A connection keeps its timer from one push to the next.
    timer: Timer,
}

impl InlineServer {
    /// Serves `engine`, without tokens.
    pub fn new(engine: Engine) -> Self {
        let tokens = Tokens::new(&TokenFiles::default());
        let store = RunningStore::new(tokens, false, Memory::detect(None));
        let runtime = runtime::Builder::new_current_thread().enable_time().build().expect("it needs no thread");
        store.set_engine(engine, runtime.handle().clone()).expect("the folder can be read");
        Self { api: Api::new(Arc::new(store)), runtime, timer: Timer::default() }
    }

    /// The engine that it serves.
    pub fn engine(&self) -> &Engine {
        self.api.store().engine().expect("it was set at the start")
    }

    /// From the bytes of an HTTP request to those of its answer. `None` unless it is a small, plain push.
    pub fn push(&mut self, request: &[u8]) -> Option<Vec<u8>> {
        let (mut push, _) = DirectPush::begin(&self.api, Port::Data, request, false)?;
        let peer = SocketAddr::from((Ipv4Addr::LOCALHOST, 1));
        Some(self.runtime.block_on(poll_fn(|context| push.poll(context, &mut self.timer, peer))))
    }
}
