//! The thread that uploads blocks, and what it reports.

use super::client::{Client, Files, key};
use super::lanes::Lanes;
use super::layout::{Identity, Stream};
use super::meta::{self, META_FILE};
use super::records::Records;
use crate::store::{Part, Store};
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use object_store::path::Path as Key;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};
use tenantstore_crds::{BucketLayout, BucketSettings, BucketStatus, StoreConfig};
use tenantstore_engine::{LabelSet, Ulid, Upload, Uploads};

const POLL_PERIOD: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Each attempt writes its block anew, so that it honours deletions. While attempts fail, that gets at most about one
/// part in so many of a core.
const PAUSE_PER_EXPORT: u32 = 10;
/// Uploads that are further behind are a problem, even if they do not fail.
const TOLERATED_LAG: Duration = Duration::from_hours(1);
/// How long a lost block, or a block of another store with the same labels, remains a problem.
const REPORTED_FOR: Duration = Duration::from_hours(24);

pub(crate) struct Uploader {
    /// As they were at the start. The credentials cannot change in a running process, so neither do these.
    pub(crate) settings: BucketSettings,
    stream: Stream,
    lanes: Lanes,
    uploads: AtomicU64,
    uploaded_bytes: AtomicU64,
    failures: AtomicU64,
}

impl Uploader {
    /// `None` if the manifest has no bucket.
    pub(crate) fn new(manifest: &StoreConfig, identity: &Identity) -> Result<Option<Self>> {
        let Some(settings) = manifest.bucket.clone() else { return Ok(None) };
        let stream = Stream::new(settings.url.parse()?, settings.layout, &manifest.tenant, identity);
        let [uploads, uploaded_bytes, failures] = <[AtomicU64; 3]>::default();
        Ok(Some(Self { settings, stream, lanes: Lanes::default(), uploads, uploaded_bytes, failures }))
    }

    pub(crate) fn destination(&self) -> String {
        self.stream.destination()
    }

    /// The present state, and the problems that no failed attempt has reported.
    pub(crate) fn report(&self, uploads: &Uploads) -> (BucketStatus, Vec<String>) {
        let (backlog, url) = (uploads.backlog(), &self.settings.url);
        let lag = backlog.lag.unwrap_or_default();
        let mut problems = Vec::new();
        if backlog.since_loss.is_some_and(|since| since < REPORTED_FOR) {
            problems.push(format!(
                "retention.size removed blocks before they reached {url}, and their samples are lost ({} so far); \
                 mend the uploads, or make more room",
                backlog.lost_blocks
            ));
        }
        if self.lanes.since_twin().is_some_and(|since| since < REPORTED_FOR) {
            problems.push(format!(
                "another store uploads blocks with the same labels to {url}, and a refill cannot tell them apart; \
                 give each its own tenant, externalLabels or prefix"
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
        let (mut connection, mut backoff) = (None, POLL_PERIOD);
        while !store.is_stopping() {
            let mut export_time = Duration::ZERO;
            let pause = match self.attempt(store, uploads, &mut connection, &mut export_time) {
                Ok(has_uploaded) => {
                    store.clear_fault(Part::Bucket);
                    backoff = POLL_PERIOD;
                    if has_uploaded { Duration::ZERO } else { POLL_PERIOD }
                }
                Err(_) if store.is_stopping() => return,
                Err(error) => {
                    connection = None;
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
        connection: &mut Option<Connection>,
        export_time: &mut Duration,
    ) -> Result<bool> {
        let config = store.config().unwrap_or_default();
        let (namespace, external) = (config.manifest.namespace.as_deref(), &config.external_labels);
        let connection = match connection {
            Some(known) if known.namespace.as_deref() == namespace && known.external == *external => known,
            other => {
                // Wrong credentials and a clash show at the start, and not hours later with the first block.
                let connection = Connection {
                    client: Client::new(&self.stream.location)?,
                    namespace: namespace.map(str::to_owned),
                    external: external.clone(),
                    sent_deletions: BTreeSet::new(),
                };
                let records = Records::new(&connection.client, &self.stream, external);
                records.claim(namespace)?;
                uploads.add_sender(&records.sender())?;
                other.insert(connection)
            }
        };
        // Beginning waits for a running merge, so it is not tried for nothing.
        let upload = if uploads.backlog().lag.is_some() { uploads.begin()? } else { None };
        // Only now, so that the bucket has every deletion that came before the upload.
        self.send_deletions(uploads, connection)?;
        let Some(mut upload) = upload else { return Ok(false) };
        if self.stream.layout == BucketLayout::Thanos {
            upload.set_block_tenant(&self.stream.tenant);
        }
        match self.send(connection, &upload, export_time) {
            Err(_) if upload.is_outdated() => {}
            sent => sent.and_then(|()| upload.finish().context("cannot record a finished upload"))?,
        }
        Ok(true)
    }

    fn send_deletions(&self, uploads: &Uploads, connection: &mut Connection) -> Result<()> {
        let Connection { client, external, sent_deletions, .. } = connection;
        let records = Records::new(client, &self.stream, external);
        for name in uploads.deletions()? {
            if !sent_deletions.contains(&name.id) {
                let record = uploads.deletion_record(name)?;
                uploads.senders().iter().try_for_each(|sender| records.put_deletion(sender, name, &record))?;
                sent_deletions.insert(name.id);
                tracing::info!(deletion = %name.id, "recorded a deletion in the bucket");
            }
            uploads.finish_deletion(name)?;
        }
        Ok(())
    }

    /// `meta.json` goes last, because it tells every reader, and a later attempt, that the block is whole.
    fn send(&self, connection: &Connection, upload: &Upload, export_time: &mut Duration) -> Result<()> {
        let Connection { client, namespace, external, .. } = connection;
        let (folder, records) =
            (key(&self.stream.folder, &upload.id().to_string()), Records::new(client, &self.stream, external));
        if client.files(&folder)?.contains_key(META_FILE) {
            return Ok(());
        }
        records.claim(namespace.as_deref())?;
        let (of_block, of_series) = self.stream.labels(external, |name, value| upload.contradicts(name, value));
        let started = Instant::now();
        let export = upload.export(&of_series);
        *export_time = started.elapsed();
        client.clear_unfinished(&folder)?;
        let Some(export) = export? else { return Ok(()) };
        let put = |key: &Key, contents: &Bytes| {
            ensure!(!upload.is_outdated(), "series were deleted");
            client.put(key, contents)
        };

        let mut sent = Files::new();
        for (path, contents) in export.files() {
            put(&key(&folder, &path), &contents)?;
            sent.insert(path, contents.len() as u64);
        }
        let deletions = records.own_deletions_within(export.range())?;
        if !deletions.is_empty() {
            put(&records.later_key(upload.id()), &upload.later_record(&export, &deletions, external)?)?;
        }
        let of_block = self.lanes.assign(&records, of_block, upload.id(), export.range())?;
        client.confirm(&folder, &sent)?;
        let bytes: u64 = sent.values().sum();
        put(&key(&folder, META_FILE), &meta::encode(&export, &of_block, external).into())?;
        self.uploads.fetch_add(1, Ordering::Relaxed);
        self.uploaded_bytes.fetch_add(bytes, Ordering::Relaxed);
        let range = upload.range();
        tracing::info!(block = %upload.id(), min_ms = range.min_ms, max_ms = range.max_ms, bytes, "uploaded a block");
        Ok(())
    }
}

/// A client whose store has its place in the bucket under this namespace and these external labels.
struct Connection {
    client: Client,
    namespace: Option<String>,
    external: LabelSet,
    /// A record may stay in the folder after it has gone up.
    sent_deletions: BTreeSet<Ulid>,
}
