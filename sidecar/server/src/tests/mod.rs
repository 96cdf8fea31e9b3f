//! A whole server in this process, on loopback, over a simulated disk whose calls a test can hold or fail.

mod access;
mod admin;
mod connections;
mod families;
mod grpc;
mod guard;
mod health;
mod import;
mod lanes;
mod lifecycle;
mod limits;
mod lookup;
mod operations;
mod otlp;
mod page;
mod pods;
mod ports;
mod promql;
mod read;
mod reload;
mod slow_disk;
mod tls;
mod token_changes;
mod transfer;
mod transport;
mod waiting;
mod whole_store;
mod write;

use crate::cli::{Cli, Command, ServeOptions};
use crate::http::Api;
use crate::port::Port;
use crate::serve::Server;
use crate::store::RunningStore;
use clap::Parser;
use parking_lot::{Condvar, Mutex};
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::{fs, thread};
use tempfile::TempDir;
use tenantstore_engine::sim::{Call, SimFs};
use tenantstore_engine::{Environment, Maintenance};
use tokio::sync::oneshot;

pub(crate) use tenantstore_test_client::*;

pub(crate) fn options(flags: &[&str]) -> Box<ServeOptions> {
    let base = ["tenantstore", "serve", "--listen=127.0.0.1:0", "--data-dir=/data"];
    match Cli::parse_from(base.iter().chain(flags)).command {
        Command::Serve(options) => options,
        _ => unreachable!(),
    }
}

/// What a test chooses before the server starts.
pub(crate) struct Setup {
    disk: SimFs,
    files: Files,
    flags: Vec<String>,
    maintenance: Maintenance,
    pub(crate) api: fn(Arc<RunningStore>) -> Api,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            disk: SimFs::new(1),
            files: Files(TempDir::new().unwrap()),
            flags: Vec::new(),
            maintenance: Maintenance::Manual,
            api: Api::new,
        }
    }
}

impl Setup {
    fn small() -> Self {
        Self::default().flag("--memory-limit=256Mi")
    }

    fn flag(mut self, flag: &str) -> Self {
        self.flags.push(flag.to_owned());
        self
    }

    /// Passes `--NAME` with the path of a file that need not exist.
    fn path(self, name: &str) -> Self {
        let flag = format!("--{name}={}", self.files.0.path().join(name).display());
        self.flag(&flag)
    }

    /// Passes `--NAME` with a file that holds `contents`.
    fn file(self, name: &str, contents: &str) -> Self {
        self.files.write(name, contents);
        self.path(name)
    }

    fn spec(self, spec: &str) -> Self {
        self.file("config", &manifest(spec))
    }

    fn try_launch(self) -> anyhow::Result<TestServer> {
        let runtime = crate::serve::runtime_with(2)?;
        let options = options(&self.flags.iter().map(String::as_str).collect::<Vec<_>>());
        let environment =
            Environment { fs: Arc::new(self.disk.clone()), maintenance: self.maintenance, ..Environment::default() };
        let mut shared = None;
        let api = |store: Arc<RunningStore>| (self.api)(shared.insert(store).clone());
        let server = runtime.block_on(async { Server::start(&options, environment, api) })?;
        let (client, (stop, stopped)) = (Client(server.address(Port::Data).unwrap()), oneshot::channel());
        let ports = [Port::Store, Port::Query, Port::Grpc].map(|port| server.address(port).map(Client));
        let running = thread::spawn(move || runtime.block_on(server.run_until(async { stopped.await.unwrap_or(()) })));
        Ok(TestServer {
            client,
            ports,
            store: shared.unwrap(),
            disk: self.disk,
            files: self.files,
            stop: Some(stop),
            running,
        })
    }

    /// Starts the server, and does not wait for its replay.
    fn launch(self) -> TestServer {
        self.try_launch().unwrap()
    }

    pub(crate) fn start(self) -> TestServer {
        let server = self.launch();
        wait_until("the store is ready", || server.store.engine().is_some());
        server
    }
}

/// The config, token and TLS files, each named after its flag.
struct Files(TempDir);

impl Files {
    fn write(&self, name: &str, contents: &str) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.0.path().join(name)).unwrap();
    }
}

/// Stops when it is dropped.
pub(crate) struct TestServer {
    client: Client,
    /// The store port, the query port and the gRPC port.
    ports: [Option<Client>; 3],
    pub(crate) store: Arc<RunningStore>,
    disk: SimFs,
    files: Files,
    stop: Option<oneshot::Sender<()>>,
    running: thread::JoinHandle<anyhow::Result<()>>,
}

impl TestServer {
    fn store_port(&self) -> Client {
        self.ports[0].unwrap()
    }

    fn query_port(&self) -> Client {
        self.ports[1].unwrap()
    }

    fn grpc_port(&self) -> Client {
        self.ports[2].unwrap()
    }

    /// Puts a list of pods into the manifest.
    fn list(&self, spec: &str, pods: &[serde_json::Value]) {
        let annotation = format!("name: shop\n  annotations: {{tenantstore.dev/pods: '{}'}}", serde_json::json!(pods));
        self.files.write("config", &manifest(spec).replace("name: shop", &annotation));
    }

    /// Acts as a signal does.
    fn signal(&mut self) {
        self.stop = None;
        wait_until("the store is stopping", || self.store.is_stopping());
    }

    fn join(self) -> anyhow::Result<()> {
        self.running.join().unwrap()
    }

    fn await_list(&self, len: usize) {
        wait_until("the list is in force", || self.store.config().unwrap().manifest.pods.len() == len);
    }

    /// A second server, on what a loss of power leaves of this one's disk.
    fn after_power_loss(&self) -> TestServer {
        Setup { disk: self.disk.power_loss(), ..Setup::default() }.start()
    }
}

impl Deref for TestServer {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// Holds up calls to the disk until it is dropped.
struct Hold(Arc<(Mutex<HoldState>, Condvar)>);

#[derive(Default)]
struct HoldState {
    caught: bool,
    released: bool,
}

impl Hold {
    fn new(disk: &SimFs, held: Call) -> Self {
        Self::of(disk, move |call| call == held)
    }

    fn of(disk: &SimFs, is_held: impl Fn(Call) -> bool + Send + Sync + 'static) -> Self {
        Self::at(disk, move |call, _| is_held(call))
    }

    fn at(disk: &SimFs, is_held: impl Fn(Call, &Path) -> bool + Send + Sync + 'static) -> Self {
        let shared = Arc::<(Mutex<HoldState>, Condvar)>::default();
        let hold = Self(shared.clone());
        disk.set_hook(move |call, path| {
            if is_held(call, path) {
                let mut state = shared.0.lock();
                state.caught = true;
                shared.1.wait_while(&mut state, |state| !state.released);
            }
            Ok(())
        });
        hold
    }

    fn wait_for_call(&self) {
        wait_until("the call is made", || self.0.0.lock().caught);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.0.lock().released = true;
        self.0.1.notify_all();
    }
}
