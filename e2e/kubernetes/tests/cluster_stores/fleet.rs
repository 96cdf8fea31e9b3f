//! The store `a`, a Prometheus that writes to it and one that reads from it, with only the generated configuration.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tenantstore_cluster_tests::{Client, Namespace, Prometheus, eventually, expect_eq, items, now_seconds};

/// Enough metrics to be on every shard, and few enough to compare every sample often.
const COMPARED: &str = "{__name__=~'go_memstats_.*|scrape_.*|up'}";
const EXTERNAL_LABELS: [&str; 2] = ["prometheus", "prometheus_replica"];
const READER: &str = "global: {external_labels: {role: reader}}\n";

/// A series' labels, less the writer's external ones.
pub type Labels = BTreeMap<String, String>;

fn labels(pairs: impl Iterator<Item = (String, String)>) -> Labels {
    pairs.filter(|(name, _)| !EXTERNAL_LABELS.contains(&name.as_str())).collect()
}

fn labels_of(series: &Value) -> Labels {
    labels(serde_json::from_value::<Labels>(series["metric"].clone()).unwrap().into_iter())
}

pub struct Fleet<'a> {
    namespace: &'a Namespace,
    /// It reads nothing remote, so its answers are the truth.
    writer: Prometheus<'a>,
    reader: Prometheus<'a>,
    /// The `writer.yaml` that the writer was last given.
    written_with: String,
    /// When the writer was ready, in seconds since 1970.
    started: f64,
    /// When it last dropped entries.
    since: f64,
}

impl<'a> Fleet<'a> {
    pub fn start(namespace: &'a Namespace) -> Self {
        let start = |name, base: &str, key| {
            Prometheus::start(
                namespace,
                name,
                &(base.to_owned() + &namespace.secret("a-connection", key)),
                json!({}),
                None,
            )
        };
        let writer = start("writer", Prometheus::scraping(), "writer.yaml");
        let since = now_seconds();
        let (reader, written_with) =
            (start("reader", READER, "reader.yaml"), namespace.secret("a-connection", "writer.yaml"));
        Self { namespace, writer, reader, written_with, started: since, since }
    }

    fn config(&self, base: &str, key: &str) -> String {
        base.to_owned() + &self.namespace.secret("a-connection", key)
    }

    /// Hands out the present configuration, in the documented order.
    pub fn reconfigure(&mut self) {
        self.reconfigure_reader();
        self.add_new_entries();
        self.drop_old_entries();
    }

    pub fn reconfigure_reader(&self) {
        self.reader.reload(&self.config(READER, "reader.yaml"));
    }

    /// Gives the writer the present entries beside those that it has, and waits until it has scraped for both.
    pub fn add_new_entries(&self) {
        let present = self.namespace.secret("a-connection", "writer.yaml");
        let entries = present.strip_prefix("remote_write:\n").unwrap();
        self.writer.reload(&[Prometheus::scraping(), &self.written_with, entries].concat());
        self.await_scrapes();
    }

    /// Leaves the writer with only the present entries.
    pub fn drop_old_entries(&mut self) {
        self.written_with = self.namespace.secret("a-connection", "writer.yaml");
        self.writer.reload(&[Prometheus::scraping(), &self.written_with].concat());
        self.since = now_seconds();
    }

    /// Makes the reader a copy of the writer that has lost its data, and reads its own history back.
    pub fn read_back(&self) {
        let (global, _) = Prometheus::scraping().split_once("scrape_configs:").unwrap();
        self.reader.reload(&self.config(global, "prometheus.yaml"));
    }

    /// Waits for a few more scrapes, and returns a time after them up to which the writer's data will not change.
    pub fn await_scrapes(&self) -> f64 {
        let from = now_seconds();
        eventually("more scrapes", || {
            let time = now_seconds() - 2.0;
            expect_eq(self.writer.query(&format!("timestamp(up) > {} and up == 1", from + 2.0), time)?.len(), 1)
                .map(|()| time)
        })
    }

    /// Succeeds if the reader has each of the writer's samples up to `end`, once. Returns its number of warnings.
    pub fn compare(&self, end: f64) -> Result<usize, String> {
        let promql = format!("{COMPARED}[{:.0}ms]", (end - self.started) * 1000.0);
        let samples = |result: &[Value]| {
            let mut all: Vec<_> =
                result.iter().map(|series| (labels_of(series), series["values"].to_string())).collect();
            all.sort();
            all
        };
        let written = samples(&self.writer.query(&promql, end)?);
        let answer = self.reader.answer(&promql, end)?;
        let read = samples(items(&answer["data"]["result"]));
        assert!(written.len() > 20, "{promql} finds {} series", written.len());
        expect_eq(read.len(), written.len())?;
        read.iter().zip(&written).try_for_each(|(read, written)| expect_eq(read, written))?;
        Ok(items(&answer["warnings"]).len())
    }

    /// Waits until the reader has all that has been scraped by now, with a warning for each of `absent` pods.
    #[track_caller]
    pub fn await_complete(&self, absent: usize) -> f64 {
        let end = self.await_scrapes();
        eventually("the reader to answer like the writer", || expect_eq(self.compare(end)?, absent));
        end
    }

    /// The series of which a pod holds a sample from after `since`.
    pub fn series_in(&self, pod: &str) -> BTreeSet<Labels> {
        let token = self.namespace.secret("a-connection", "read-token");
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        (Client::connect(self.namespace, pod, 9201).read_where(&token, "job", "self").iter())
            .filter(|series| series.chunks.iter().any(|chunk| chunk.max_time_ms > (self.since * 1000.0) as i64))
            .map(|series| labels(series.labels.iter().map(|label| (text(&label.name), text(&label.value)))))
            .collect()
    }

    /// Waits until each series that the writer has at `time` is on both replicas of one shard, and on no other.
    #[track_caller]
    pub fn assert_split(&self, shards: u32, time: f64) {
        let written: Vec<Labels> = self.writer.query("{job='self'}", time).unwrap().iter().map(labels_of).collect();
        assert!(written.len() > 300);
        let counts = eventually("each series to be on exactly one shard", || {
            let held: Vec<_> =
                (0..shards).map(|shard| [0, 1].map(|at| self.series_in(&format!("a-s{shard}-{at}")))).collect();
            for series in &written {
                let mut copies: Vec<_> =
                    held.iter().map(|pods| pods.iter().filter(|pod| pod.contains(series)).count()).collect();
                copies.retain(|&copies| copies > 0);
                expect_eq((series, copies), (series, vec![2]))?;
            }
            Ok(held.iter().map(|[pod, _]| pod.len()).collect::<Vec<_>>())
        });
        println!("{} series are split as {counts:?}", written.len());
        assert!(counts.iter().all(|&count| count > written.len() / 10));
    }
}
