//! The state of a running store, which the routes read and the supervising threads change.

mod memory_watch;
mod pods;

use crate::admission::Admission;
use crate::bucket::{Attempts, BucketReport, Identity, Uploader};
use crate::config::Config;
use crate::exposure::Exposure;
use crate::memory::Memory;
use crate::tokens::{Role, Tokens};
use crate::transport::HttpTransport;
use parking_lot::{Mutex, RwLock};
use pods::Membership;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use tenantstore_crds::{StoreState, StoreStatus};
use tenantstore_engine::{Engine, StorageError};
use tenantstore_peers::Slot;
use tokio::runtime::Handle;

pub(crate) use pods::{own_slot, slot_of};

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Something outside the process that the store depends on, and that can be out of order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    /// Who may use the data port.
    Access,
    Bucket,
    Config,
    DataFolder,
    DataPort,
    GrpcPort,
    /// The certificate and the clients' authorities, as the gRPC port uses them.
    GrpcTls,
    OperationsPort,
    /// The authorities of the pods' certificates.
    PeerAuthorities,
    QueryPort,
    StorePort,
    /// Whose data the folder holds.
    Tenant,
    Tls,
    Token(Role),
}

pub(crate) struct RunningStore {
    pub(crate) admission: Admission,
    pub(crate) tokens: Arc<Tokens>,
    /// Reaches the store's other pods.
    pub(crate) to_pods: HttpTransport,
    pub(crate) exposure: Exposure,
    pub(crate) identity: Identity,
    /// Its place in the list of pods.
    pub(crate) slot: Slot,
    /// Whether it has a store port or a query port.
    pub(crate) answers_for_store: bool,
    pub(crate) memory: Memory,
    /// Set once, when replay has finished.
    engine: OnceLock<Arc<Engine>>,
    /// Set just before the engine.
    membership: OnceLock<Membership>,
    /// Set before the engine, if the manifest had a bucket then.
    uploader: OnceLock<Uploader>,
    /// The last good config. Held for writing while the engine is given settings, so that the two cannot differ.
    config: RwLock<Option<Arc<Config>>>,
    /// The last good TLS settings. The outer `None` means plain HTTP.
    tls: Option<RwLock<Option<Arc<rustls::ServerConfig>>>>,
    /// The same for the gRPC port, which speaks HTTP/2 and may trust other clients.
    grpc_tls: RwLock<Option<Arc<rustls::ServerConfig>>>,
    faults: Mutex<BTreeMap<Part, String>>,
    stopping: AtomicBool,
}

/// How a port with tokens greets a new connection.
pub(crate) enum Transport {
    Plain,
    Tls(Arc<rustls::ServerConfig>),
    /// TLS is required, and there has not been a usable certificate yet.
    Closed,
}

impl RunningStore {
    pub(crate) fn new(tokens: Tokens, requires_tls: bool, memory: Memory) -> Self {
        let tokens = Arc::new(tokens);
        Self {
            to_pods: HttpTransport::new(tokens.clone()),
            admission: Admission::new(&memory.shares(), requires_tls),
            tokens,
            exposure: Exposure::default(),
            identity: Identity::default(),
            slot: Slot::default(),
            answers_for_store: false,
            memory,
            membership: OnceLock::new(),
            engine: OnceLock::new(),
            uploader: OnceLock::new(),
            config: RwLock::default(),
            tls: requires_tls.then(RwLock::default),
            grpc_tls: RwLock::default(),
            faults: Mutex::default(),
            stopping: AtomicBool::new(false),
        }
    }

    /// The engine, from the end of replay on.
    pub(crate) fn engine(&self) -> Option<&Arc<Engine>> {
        self.engine.get()
    }

    /// The engine, if it takes new requests.
    pub(crate) fn serving_engine(&self) -> Option<&Arc<Engine>> {
        self.engine().filter(|_| !self.is_stopping())
    }

    /// Starts serving. The config may have changed during replay. What reaches the other pods runs on `runtime`.
    pub(crate) fn set_engine(&self, engine: Engine, runtime: Handle) -> Result<(), StorageError> {
        let (engine, config) = (Arc::new(engine), self.config.write());
        let membership = Membership::open(self, engine.clone(), config.as_deref(), runtime)?;
        self.membership.get_or_init(|| membership);
        if let Some(config) = &*config {
            self.configure(&engine, config);
        }
        self.engine.get_or_init(|| engine);
        Ok(())
    }

    pub(crate) fn set_uploader(&self, uploader: Uploader) {
        self.uploader.get_or_init(|| uploader);
    }

    /// Uploads blocks until the store stops. Without a bucket it returns at once. An upload is as safe to abandon as to
    /// kill, so nothing waits for this.
    pub(crate) fn upload(&self) {
        let uploads = self.engine().and_then(|engine| engine.uploads());
        let Some((uploader, uploads)) = self.uploader.get().zip(uploads) else { return };
        let mut attempts = Attempts::new(uploader, &uploads);
        while !self.is_stopping() {
            let pause = match attempts.run_next(&self.config().unwrap_or_default()) {
                Ok(pause) => {
                    self.clear_fault(Part::Bucket);
                    pause
                }
                Err(_) if self.is_stopping() => return,
                Err(error) => {
                    let pause = attempts.back_off();
                    self.report_fault(Part::Bucket, &error);
                    pause
                }
            };
            thread::sleep(pause);
        }
    }

    pub(crate) fn bucket_report(&self) -> BucketReport {
        let Some((engine, config)) = self.engine().zip(self.config()) else { return BucketReport::default() };
        let uploader = self.uploader.get();
        let mut report =
            uploader.zip(engine.uploads()).map(|(uploader, uploads)| uploader.report(&uploads)).unwrap_or_default();
        if config.manifest.bucket.as_ref() != uploader.map(|uploader| &uploader.settings) {
            report.problems.push("the manifest's bucket has changed; restart the store to apply that".to_owned());
        }
        report
    }

    pub(crate) fn config(&self) -> Option<Arc<Config>> {
        self.config.read().clone()
    }

    /// Whether a push is answered only after a sync.
    #[inline]
    pub(crate) fn syncs_pushes(&self) -> bool {
        self.config.read().as_ref().is_some_and(|it| it.manifest.live.durability == tenantstore_crds::Durability::Fsync)
    }

    pub(crate) fn set_config(&self, config: Config) {
        let mut current = self.config.write();
        self.admission.expect_peers(config.manifest.pods.len() > 1);
        self.admission.apply(&self.memory.shares(), &config.manifest.live.limits);
        self.exposure.follow(&config);
        self.to_pods.follow(&config);
        if let Some(engine) = self.engine() {
            self.configure(engine, &config);
        }
        self.membership.get().into_iter().for_each(|membership| membership.follow(&config));
        *current = Some(Arc::new(config));
    }

    fn configure(&self, engine: &Engine, config: &Config) {
        engine.apply_settings(config.engine_settings(self.memory.engine_budget()));
        engine.apply_damage_acknowledgement(config.manifest.damage_acknowledgement.as_deref());
        config.owner.iter().for_each(|owner| engine.set_owner(owner.clone()));
    }

    pub(crate) fn transport(&self) -> Transport {
        self.tls.as_ref().map_or(Transport::Plain, |tls| tls.read().clone().map_or(Transport::Closed, Transport::Tls))
    }

    pub(crate) fn set_tls(&self, settings: rustls::ServerConfig) {
        if let Some(tls) = &self.tls {
            *tls.write() = Some(Arc::new(settings));
        }
    }

    pub(crate) fn grpc_transport(&self) -> Transport {
        let without_settings = if self.tls.is_some() { Transport::Closed } else { Transport::Plain };
        self.grpc_tls.read().clone().map_or(without_settings, Transport::Tls)
    }

    pub(crate) fn set_grpc_tls(&self, settings: rustls::ServerConfig) {
        *self.grpc_tls.write() = Some(Arc::new(settings));
    }

    /// Records that `part` is out of order. The same fault is logged once.
    pub(crate) fn report_fault(&self, part: Part, fault: &anyhow::Error) {
        let text = format!("{fault:#}");
        if self.faults.lock().insert(part, text.clone()).as_ref() != Some(&text) {
            tracing::error!(?part, error = text, "out of order; will keep trying");
        }
    }

    pub(crate) fn clear_fault(&self, part: Part) {
        if self.faults.lock().remove(&part).is_some() {
            tracing::info!(?part, "in order again");
        }
    }

    pub(crate) fn has_fault(&self, part: Part) -> bool {
        self.faults.lock().contains_key(&part)
    }

    pub(crate) fn begin_stopping(&self) {
        self.stopping.store(true, Ordering::Relaxed);
        self.membership.get().into_iter().for_each(Membership::stop_repair);
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    /// A store that cannot write, or that runs on its last good files, is still ready: it serves what it can.
    pub(crate) fn state(&self) -> StoreState {
        let ports = [Part::DataPort, Part::GrpcPort, Part::QueryPort, Part::StorePort];
        if self.is_stopping() {
            StoreState::Stopping
        } else if [Part::Access, Part::DataFolder, Part::Tenant].into_iter().chain(ports).any(|it| self.has_fault(it))
            || self.has_fault(Part::Config) && self.config().is_none()
            || matches!(self.transport(), Transport::Closed)
        {
            StoreState::Failed
        } else if self.engine().is_some() {
            StoreState::Ready
        } else {
            StoreState::Starting
        }
    }

    pub(crate) fn status(&self) -> StoreStatus {
        let mut faults = self.faults.lock().clone();
        let config_error = faults.remove(&Part::Config);
        let engine_problems = self.engine().map(|engine| engine.problems()).unwrap_or_default();
        let stats = self.engine().map(|engine| engine.stats());
        let BucketReport { status: bucket, problems: bucket_problems } = self.bucket_report();
        let config = self.config();
        let manifest = config.as_ref().map(|config| &config.manifest);
        StoreStatus {
            state: self.state(),
            version: VERSION.to_owned(),
            tenant: manifest.map(|manifest| manifest.tenant.clone()).unwrap_or_default(),
            revision: manifest.and_then(|manifest| manifest.revision.clone()),
            token_revision: self.tokens.revision(),
            ignored_fields: manifest.map(|manifest| manifest.ignored_fields.clone()).unwrap_or_default(),
            config_error,
            bucket,
            problems: faults.into_values().chain(engine_problems).chain(bucket_problems).collect(),
            memory: self.memory.status(stats.as_ref().map_or(0, |stats| stats.series_bytes)),
            empty: stats.as_ref().is_some_and(|stats| stats.head_range.is_none() && stats.blocks == 0),
            newest_sample_ms: stats.and_then(|stats| stats.head_range).map(|range| range.max_ms),
            settings: manifest.and_then(|manifest| serde_json::to_value(&manifest.live).ok()).unwrap_or_default(),
            peers: self.peers_status(),
        }
    }
}
