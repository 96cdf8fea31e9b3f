//! The life of a serving process: listen at once, replay in the background, serve, drain, close.

mod connection;
mod grpc;
mod hint;
mod lane;
mod listen;
mod nudge;
mod pace;
mod reload;
mod request_line;
mod session;
mod tls;
mod watch;
mod wire;

use crate::bucket::Uploader;
use crate::cli::ServeOptions;
use crate::config::Config;
use crate::exposure::Exposure;
use crate::http::Api;
use crate::memory::Memory;
use crate::port::Port;
use crate::store::{Part, RunningStore, VERSION, own_slot};
use crate::tokens::Tokens;
use crate::{logging, remembered};
use anyhow::{Context, Result};
use connection::Drain;
use nudge::Nudger;
use reload::Reloader;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};
use tenantstore_engine::{Engine, Environment, Owner};
use tenantstore_promql::STACK_BYTES;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

/// How long running requests get to finish after a signal.
const DRAIN_TIME: Duration = Duration::from_secs(10);

/// The pause before another attempt under `--stay-up`.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

const BYTES_PER_WORKER: usize = 64 << 20;

/// Runs `tenantstore serve` until a signal or a fatal error.
pub(crate) fn run(options: Box<ServeOptions>, release_freed: fn() -> io::Result<()>) -> ExitCode {
    logging::start(options.log_format, options.log_level);
    tracing::info!(version = VERSION, data_dir = &*options.data.path.to_string_lossy(), "starting");
    raise_open_file_limit();
    let outcome = runtime(&Memory::detect(options.memory_limit)).context("cannot start threads").and_then(|runtime| {
        let outcome = runtime.block_on(serve_until_signal(&options, release_freed));
        // A read or a repair that outlasted the drain is not waited for, and would panic if its timers stopped.
        std::mem::forget(runtime);
        outcome
    });
    match outcome {
        Ok(()) => {
            tracing::info!("stopped");
            ExitCode::SUCCESS
        }
        Err(error) => {
            tracing::error!(error = format!("{error:#}"), "exiting");
            ExitCode::FAILURE
        }
    }
}

/// A commit may occupy one worker, so there are always two. More than 16 would only add idle memory. Each worker has
/// buffers that no budget counts, so a small memory limit allows fewer.
fn runtime(memory: &Memory) -> io::Result<tokio::runtime::Runtime> {
    let workers = thread::available_parallelism()
        .map_or(2, usize::from)
        .min(memory.limit_bytes() / BYTES_PER_WORKER)
        .clamp(2, 16);
    runtime_with(workers)
}

/// Its blocking threads parse the expressions of look-ups.
pub(crate) fn runtime_with(workers: usize) -> io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(workers).thread_name("http").thread_stack_size(STACK_BYTES).enable_all().build()
}

/// Each connection takes a descriptor, and the usual soft limit is 1,024.
fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!(%error, limit = limit.current, "cannot raise the limit on open files");
    }
}

async fn serve_until_signal(options: &ServeOptions, release_freed: fn() -> io::Result<()>) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate()).context("cannot handle SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot handle SIGINT")?;
    let server = Server::start(options, Environment::default(), Api::new)?;
    let store = server.store.clone();
    spawn("memory", move || store.watch_memory())?;
    if let (None, Some(address)) = (&options.config.path, server.address(Port::Data)) {
        hint::print(address, options);
    }
    // This thread has parsed the arguments and the manifest, and from here on only waits.
    if let Err(error) = release_freed() {
        tracing::debug!(%error, "cannot release the memory of the start");
    }
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    server.run_until(stop).await
}

pub(crate) struct Server {
    addresses: Vec<(Port, SocketAddr)>,
    store: Arc<RunningStore>,
    drain: Arc<Drain>,
    /// Yields the error that ends the process if the data cannot be opened.
    open_failure: oneshot::Receiver<anyhow::Error>,
    /// Dropping them closes the ports.
    _listeners: JoinSet<()>,
    _nudger: Nudger,
}

impl Server {
    /// Reads the files, binds the ports and starts the replay. Without `--stay-up`, any fault here is an error.
    pub(crate) fn start(
        options: &ServeOptions,
        environment: Environment,
        api: impl FnOnce(Arc<RunningStore>) -> Api,
    ) -> Result<Self> {
        let memory = Memory::detect(options.memory_limit);
        tracing::info!(limit_bytes = memory.limit_bytes(), "keeping within the memory limit");
        let mut store = RunningStore::new(Tokens::new(&options.tokens), options.tls.cert.is_some(), memory);
        store.exposure = Exposure::new(options);
        store.identity = options.identity.clone();
        store.slot = own_slot(options);
        store.answers_for_store = options.store_listen.is_some() || options.query_listen.is_some();
        let store = Arc::new(store);
        let opener = Opener {
            store: store.clone(),
            dir: options.data.path.clone(),
            has_config_file: options.config.path.is_some(),
            adopt_from: options.config.adopt_from.clone(),
            stay_up: options.stay_up,
            runtime: Handle::current(),
        };

        let mut reloader = Reloader::new(options, store.clone());
        reloader.load().into_iter().try_for_each(|(part, fault)| opener.tolerate(part, fault))?;
        store.exposure.check().or_else(|fault| opener.tolerate(Part::Access, fault))?;

        let (api, drain) = (Arc::new(api(store.clone())), Arc::new(Drain::default()));
        let (mut listeners, mut addresses) = (JoinSet::new(), Vec::new());
        for (port, address) in [
            (Port::Data, Some(&options.listen)),
            (Port::Store, options.store_listen.as_ref()),
            (Port::Query, options.query_listen.as_ref()),
            (Port::Grpc, options.grpc_listen.as_ref()),
            (Port::Operations, options.ops_listen.as_ref()),
        ] {
            let Some(address) = address else { continue };
            let listener = if port.takes_writes() && store.exposure.must_stay_closed() {
                None
            } else {
                listen::bind(address, port)
                    .map(Some)
                    .or_else(|fault| opener.tolerate(listen::part_of(port), fault).map(|()| None))?
            };
            addresses.extend(listener.as_ref().and_then(|listener| Some((port, listener.local_addr().ok()?))));
            listeners.spawn(listen::run(port, address.clone(), listener, api.clone(), drain.clone()));
        }

        let (report, open_failure) = oneshot::channel();
        spawn("reload", move || reloader.run())?;
        spawn("replay", move || {
            if let Err(error) = opener.run(&environment) {
                let _ = report.send(error);
            }
        })?;
        Ok(Self { addresses, store, drain, open_failure, _listeners: listeners, _nudger: Nudger::start()? })
    }

    /// The address of `port`, if it was bound at the start.
    pub(crate) fn address(&self, port: Port) -> Option<SocketAddr> {
        self.addresses.iter().find(|(bound, _)| *bound == port).map(|&(_, address)| address)
    }

    /// Serves until `stop` resolves. The ports stay open to the end, so that late requests are told to retry.
    pub(crate) async fn run_until(self, stop: impl Future<Output = ()>) -> Result<()> {
        let failure = tokio::select! {
            () = stop => None,
            Ok(error) = self.open_failure => Some(error),
        };
        self.store.begin_stopping();
        if let Some(error) = failure {
            return Err(error);
        }
        tracing::info!("stopping");
        if tokio::time::timeout(DRAIN_TIME, self.drain.finish()).await.is_err() {
            tracing::warn!(after = ?DRAIN_TIME, "cutting off the requests that are still running");
        }
        // A replay that is still running is abandoned: it is as safe to interrupt as everything else.
        let Some(engine) = self.store.engine().cloned() else { return Ok(()) };
        tokio::task::spawn_blocking(move || engine.close())
            .await?
            .context("cannot close the data cleanly, so the next start will replay the log")
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    thread::Builder::new().name(name.to_owned()).spawn(work).map(drop).context("cannot start a thread")
}

struct Opener {
    store: Arc<RunningStore>,
    dir: PathBuf,
    has_config_file: bool,
    adopt_from: Option<String>,
    stay_up: bool,
    runtime: Handle,
}

impl Opener {
    /// The config to open the folder with. There is none while a config file has not been read, or after a fault under
    /// `--stay-up`.
    fn config(&self, environment: &Environment) -> Result<Option<Arc<Config>>> {
        let given = self.store.config().filter(|_| self.has_config_file);
        if self.has_config_file && given.is_none() {
            return Ok(None);
        }
        let owner = match Owner::of_folder(&*environment.fs, &self.dir) {
            Ok(owner) => owner,
            Err(error) => return self.tolerate(Part::DataFolder, error.into()).map(|()| None),
        };
        let chosen = match given {
            Some(config) => remembered::check_tenant(&self.dir, owner.as_ref(), &config, self.adopt_from.as_deref())
                .map(|()| Some(config)),
            None => remembered::last_config(&self.dir, owner.as_ref()).map(|config| {
                self.store.set_config(config);
                self.store.config()
            }),
        };
        (chosen.inspect(|_| self.store.clear_fault(Part::Tenant)))
            .or_else(|fault| self.tolerate(Part::Tenant, fault).map(|()| None))
    }

    fn tolerate(&self, part: Part, fault: anyhow::Error) -> Result<()> {
        if !self.stay_up {
            return Err(fault);
        }
        self.store.report_fault(part, &fault);
        Ok(())
    }

    fn run(&self, environment: &Environment) -> Result<()> {
        while !self.store.is_stopping() {
            let Some(config) = self.config(environment)? else {
                thread::sleep(reload::POLL_PERIOD);
                continue;
            };
            let started = Instant::now();
            let uploader = Uploader::new(&config.manifest, &self.store.identity)?;
            let destination = uploader.as_ref().map(Uploader::destination);
            let settings = config.engine_settings(self.store.memory.engine_budget());
            let opened = Engine::open_uploading(&self.dir, settings, environment.clone(), destination.as_deref());
            let serve = |engine: Engine| {
                let series = engine.stats().head_series;
                uploader.into_iter().for_each(|uploader| self.store.set_uploader(uploader));
                config.owner.iter().for_each(|owner| engine.set_owner(owner.clone()));
                engine.save_owner();
                self.store.set_engine(engine, self.runtime.clone()).map(|()| series)
            };
            match opened.and_then(serve) {
                Ok(series) => {
                    self.store.clear_fault(Part::DataFolder);
                    tracing::info!(tenant = config.manifest.tenant, series, took = ?started.elapsed(), "ready");
                    if destination.is_some() {
                        let store = self.store.clone();
                        spawn("bucket", move || store.upload())?;
                    }
                    break;
                }
                Err(error) => self.tolerate(Part::DataFolder, error.into())?,
            }
            // A replay that fails near its end should not keep a core busy.
            thread::sleep(RETRY_PAUSE.max(started.elapsed()));
        }
        Ok(())
    }
}
