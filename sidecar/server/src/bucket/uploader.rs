//! The thread that uploads blocks, and what it reports.

use super::client::{Client, Files, key};
use super::layout::{self, Identity, META_FILE, Stream};
use crate::store::{Part, Store};
use anyhow::{Context, Result};
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};
use tenantstore_crds::{BucketSettings, BucketStatus, StoreConfig};
use tenantstore_engine::{Upload, Uploads};

const POLL_PERIOD: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Each attempt writes its block anew, so that it honours deletions. While attempts fail, that gets at most about one
/// part in so many of a core.
const PAUSE_PER_EXPORT: u32 = 10;
/// Uploads that are further behind are a problem, even if they do not fail.
const TOLERATED_LAG: Duration = Duration::from_hours(1);
/// How long a lost block remains a problem.
const LOSS_REPORTED_FOR: Duration = Duration::from_hours(24);

pub(crate) struct Uploader {
    /// As they were at the start. The credentials cannot change in a running process, so neither do these.
    pub(crate) settings: BucketSettings,
    stream: Stream,
    uploads: AtomicU64,
    uploaded_bytes: AtomicU64,
    failures: AtomicU64,
}

impl Uploader {
    /// `None` if the manifest has no bucket.
    pub(crate) fn new(manifest: &StoreConfig, identity: &Identity) -> Result<Option<Self>> {
        let Some(settings) = manifest.bucket.clone() else { return Ok(None) };
        let (tenant, identity) = (manifest.tenant.clone(), identity.clone());
        let stream = Stream { location: settings.url.parse()?, layout: settings.layout, tenant, identity };
        let [uploads, uploaded_bytes, failures] = <[AtomicU64; 3]>::default();
        Ok(Some(Self { settings, stream, uploads, uploaded_bytes, failures }))
    }

    pub(crate) fn destination(&self) -> String {
        self.stream.destination()
    }

    /// The present state, and the problems that no failed attempt has reported.
    pub(crate) fn report(&self, uploads: &Uploads) -> (BucketStatus, Vec<String>) {
        let (backlog, url) = (uploads.backlog(), &self.settings.url);
        let lag = backlog.lag.unwrap_or_default();
        let mut problems = Vec::new();
        if backlog.since_loss.is_some_and(|since| since < LOSS_REPORTED_FOR) {
            problems.push(format!(
                "retention.size removed blocks before they reached {url}, and their samples are lost ({} so far); \
                 mend the uploads, or make more room",
                backlog.lost_blocks
            ));
        }
        if lag > TOLERATED_LAG {
            problems.push(format!("uploads to {url} are more than an hour behind"));
        }
        let status = BucketStatus {
            url: url.clone(),
            layout: self.settings.layout,
            pending_blocks: backlog.pending_blocks,
            lag_seconds: lag.as_secs(),
            uploads: self.uploads.load(Ordering::Relaxed),
            uploaded_bytes: self.uploaded_bytes.load(Ordering::Relaxed),
            failures: self.failures.load(Ordering::Relaxed),
            lost_blocks: backlog.lost_blocks,
        };
        (status, problems)
    }

    /// Uploads until the store stops. An upload is as safe to abandon as to kill, so nothing waits for this.
    pub(crate) fn run(&self, store: &Store, uploads: &Uploads) {
        let (mut client, mut backoff) = (None, POLL_PERIOD);
        while !store.is_stopping() {
            let mut export_time = Duration::ZERO;
            let pause = match self.attempt(store, uploads, &mut client, &mut export_time) {
                Ok(has_uploaded) => {
                    store.clear_fault(Part::Bucket);
                    backoff = POLL_PERIOD;
                    if has_uploaded { Duration::ZERO } else { POLL_PERIOD }
                }
                Err(_) if store.is_stopping() => return,
                Err(error) => {
                    client = None;
                    self.failures.fetch_add(1, Ordering::Relaxed);
                    store.report_fault(Part::Bucket, &error.context(format!("uploads to {} fail", self.settings.url)));
                    let pause = backoff.max(export_time * PAUSE_PER_EXPORT);
                    backoff = (backoff * 2).min(LONGEST_PAUSE);
                    pause
                }
            };
            thread::sleep(pause);
        }
    }

    /// Returns whether an upload was due.
    fn attempt(
        &self,
        store: &Store,
        uploads: &Uploads,
        client: &mut Option<Client>,
        export_time: &mut Duration,
    ) -> Result<bool> {
        let client = match client {
            Some(client) => client,
            none => {
                // Wrong credentials show at the start, and not hours later with the first block.
                let client = Client::new(&self.stream.location)?;
                client.files(&key(&self.stream.folder(), "tenantstore-probe"))?;
                none.insert(client)
            }
        };
        // Beginning waits for a running merge, so it is not tried for nothing.
        if uploads.backlog().lag.is_none() {
            return Ok(false);
        }
        let Some(upload) = uploads.begin()? else { return Ok(false) };
        self.send(store, client, &upload, export_time)?;
        upload.finish().context("cannot record a finished upload")?;
        Ok(true)
    }

    /// `meta.json` goes last, because it tells every reader, and a later attempt, that the block is whole.
    fn send(&self, store: &Store, client: &Client, upload: &Upload, export_time: &mut Duration) -> Result<()> {
        let folder = key(&self.stream.folder(), &upload.id().to_string());
        if client.files(&folder)?.contains_key(META_FILE) {
            return Ok(());
        }
        let external = store.config().map(|config| config.external_labels.clone()).unwrap_or_default();
        let (of_block, of_series) = self.stream.labels(&external, |name, value| upload.contradicts(name, value));
        let started = Instant::now();
        let export = upload.export(&of_series);
        *export_time = started.elapsed();
        client.clear_unfinished(&folder)?;
        let Some(export) = export? else { return Ok(()) };

        let mut sent = Files::new();
        for (path, contents) in export.files() {
            client.put(&key(&folder, &path), &contents)?;
            sent.insert(path, contents.len() as u64);
        }
        client.confirm(&folder, &sent)?;
        let bytes: u64 = sent.values().sum();
        client.put(&key(&folder, META_FILE), &layout::meta_json(&export, &of_block, &external).into())?;
        self.uploads.fetch_add(1, Ordering::Relaxed);
        self.uploaded_bytes.fetch_add(bytes, Ordering::Relaxed);
        let range = upload.range();
        tracing::info!(block = %upload.id(), min_ms = range.min_ms, max_ms = range.max_ms, bytes, "uploaded a block");
        Ok(())
    }
}
