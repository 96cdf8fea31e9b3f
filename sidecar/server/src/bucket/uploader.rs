//! The thread that uploads blocks, and what it reports.

use super::client::{BucketClient, FileSizes, key};
use super::lanes::Lanes;
use super::layout::{BlockSet, Identity, SplitLabels};
use super::meta::{self, META_FILE};
use super::records::Records;
use crate::config::Config;
use anyhow::{Context, Result, ensure};
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use bytes::Bytes;
use object_store::path::Path as Key;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use tenantstore_crds::{BucketLayout, BucketSettings, BucketStatus, StoreConfig};
use tenantstore_engine::{LabelSet, Ulid, Upload, Uploads};

const POLL_PERIOD: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(POLL_PERIOD).with_max_delay(LONGEST_PAUSE).without_max_times();
/// Each attempt writes its block anew, so that it honours deletions. While attempts fail, the pause is at least this
/// many times as long as that writing took, which bounds its share of a core.
const PAUSE_PER_EXPORT: u32 = 10;
/// Uploads that are further behind are a problem, even if they do not fail.
const TOLERATED_LAG: Duration = Duration::from_hours(1);
/// How long a lost block, or a block of another store with the same labels, remains a problem.
const REPORTED_FOR: Duration = Duration::from_hours(24);

/// The state of the uploads.
#[derive(Default)]
pub(crate) struct BucketReport {
    /// `None` without a bucket.
    pub(crate) status: Option<BucketStatus>,
    /// The problems that no failed attempt has reported.
    pub(crate) problems: Vec<String>,
}

pub(crate) struct Uploader {
    /// The settings as they were at the start. The credentials cannot change in a running process, so neither do these.
    pub(crate) settings: BucketSettings,
    block_set: BlockSet,
    lanes: Lanes,
    uploads: AtomicU64,
    uploaded_bytes: AtomicU64,
    failures: AtomicU64,
}

impl Uploader {
    /// `None` if the manifest has no bucket.
    pub(crate) fn new(manifest: &StoreConfig, identity: &Identity) -> Result<Option<Self>> {
        let Some(settings) = manifest.bucket.clone() else { return Ok(None) };
        let block_set = BlockSet::new(settings.url.parse()?, settings.layout, &manifest.tenant, identity);
        let [uploads, uploaded_bytes, failures] = <[AtomicU64; 3]>::default();
        Ok(Some(Self { settings, block_set, lanes: Lanes::default(), uploads, uploaded_bytes, failures }))
    }

    pub(crate) fn destination(&self) -> String {
        self.block_set.destination()
    }

    pub(crate) fn report(&self, uploads: &Uploads) -> BucketReport {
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
        BucketReport { status: Some(status), problems }
    }

    /// Returns whether an upload was due.
    fn attempt(
        &self,
        config: &Config,
        uploads: &Uploads,
        connection: &mut Option<Connection>,
        export_time: &mut Duration,
    ) -> Result<bool> {
        let (namespace, external) = (config.manifest.namespace.as_deref(), &config.external_labels);
        let connection = match connection {
            Some(known) if known.namespace.as_deref() == namespace && known.external == *external => known,
            other => {
                // Wrong credentials and a clash show at the start, and not hours later with the first block.
                let connection = Connection {
                    client: BucketClient::new(&self.block_set.location)?,
                    namespace: namespace.map(str::to_owned),
                    external: external.clone(),
                    sent_deletions: BTreeSet::new(),
                };
                let records = Records::new(&connection.client, &self.block_set, external);
                records.claim(namespace)?;
                uploads.add_sender(&records.sender())?;
                other.insert(connection)
            }
        };
        // `begin` waits for a running merge, so it is called only when an upload is due.
        let upload = if uploads.backlog().lag.is_some() { uploads.begin()? } else { None };
        // Deletions are sent after `begin`, so that the bucket has every deletion that came before the upload.
        self.send_deletions(uploads, connection)?;
        let Some(mut upload) = upload else { return Ok(false) };
        if self.block_set.layout == BucketLayout::Thanos {
            upload.set_block_tenant(&self.block_set.tenant);
        }
        match self.send(connection, &upload, export_time) {
            Err(_) if upload.is_outdated() => {}
            sent => sent.and_then(|()| upload.finish().context("cannot record a finished upload"))?,
        }
        Ok(true)
    }

    fn send_deletions(&self, uploads: &Uploads, connection: &mut Connection) -> Result<()> {
        let Connection { client, external, sent_deletions, .. } = connection;
        let records = Records::new(client, &self.block_set, external);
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
            (key(&self.block_set.folder, &upload.id().to_string()), Records::new(client, &self.block_set, external));
        if client.files(&folder)?.contains_key(META_FILE) {
            return Ok(());
        }
        records.claim(namespace.as_deref())?;
        let SplitLabels { of_block, of_series } =
            self.block_set.labels(external, |name, value| upload.contradicts(name, value));
        let started = Instant::now();
        let export = upload.export(&of_series);
        *export_time = started.elapsed();
        client.clear_unfinished(&folder)?;
        let Some(export) = export? else { return Ok(()) };
        let put = |key: &Key, contents: &Bytes| {
            ensure!(!upload.is_outdated(), "series were deleted");
            client.put(key, contents)
        };

        let mut sent = FileSizes::new();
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

/// What the uploading thread keeps from one attempt to the next.
pub(crate) struct Attempts<'a> {
    uploader: &'a Uploader,
    uploads: &'a Uploads,
    connection: Option<Connection>,
    /// The pauses after failures in a row. It is `None` after a success.
    backoff: Option<ExponentialBackoff>,
    /// How long the last attempt took to write its block.
    export_time: Duration,
}

impl<'a> Attempts<'a> {
    pub(crate) fn new(uploader: &'a Uploader, uploads: &'a Uploads) -> Self {
        Self { uploader, uploads, connection: None, backoff: None, export_time: Duration::ZERO }
    }

    /// Uploads a block if one is due, and returns the pause before the next attempt.
    pub(crate) fn run_next(&mut self, config: &Config) -> Result<Duration> {
        self.export_time = Duration::ZERO;
        let outcome = self.uploader.attempt(config, self.uploads, &mut self.connection, &mut self.export_time);
        let has_uploaded = outcome.with_context(|| format!("uploads to {} fail", self.uploader.settings.url))?;
        self.backoff = None;
        Ok(if has_uploaded { Duration::ZERO } else { POLL_PERIOD })
    }

    /// Counts the last attempt as failed, and returns the pause before the next.
    pub(crate) fn back_off(&mut self) -> Duration {
        self.connection = None;
        self.uploader.failures.fetch_add(1, Ordering::Relaxed);
        let pause = self.backoff.get_or_insert_with(|| BACKOFF.build()).next().unwrap_or(LONGEST_PAUSE);
        pause.max(self.export_time * PAUSE_PER_EXPORT)
    }
}

/// A client that has claimed this namespace and these external labels in the bucket.
struct Connection {
    client: BucketClient,
    namespace: Option<String>,
    external: LabelSet,
    /// A record may stay in the folder after it has gone up.
    sent_deletions: BTreeSet<Ulid>,
}
