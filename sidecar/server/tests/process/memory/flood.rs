//! An endless flood of new series, with known series and wide reads beside it, and then a kill.

use super::{Confined, LIMIT_BYTES, MIB};
use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};
use tenantstore_remote::messages::{
    BucketSpan, Exemplar, Histogram, HistogramCount, Label, LabelMatcher, Query, ReadRequest, ReadResponse, TimeSeries,
    from_body, from_frames,
};
use tenantstore_test_client::{Client, Connection, Request, Response, at, query};

const KNOWN_SERIES: usize = 500;
const FLOODERS: usize = 2;
const SERIES_PER_PUSH: usize = 2000;
/// How many pushes to the known series must be acknowledged after the head has been full, while the flood goes on.
const KNOWN_PUSHES_WHEN_FULL: u64 = 50;
/// Only a test that has failed waits this long.
const PATIENCE: Duration = Duration::from_secs(240);

/// How long the flood lasts at least. It always lasts until the head has been full and has been flushed.
fn flood_time() -> Duration {
    Duration::from_secs(std::env::var("TENANTSTORE_FLOOD_SECONDS").map_or(20, |seconds| seconds.parse().unwrap()))
}

/// Clients go on until a call fails, which only the kill may cause.
struct Load {
    client: Client,
    is_ending: AtomicBool,
    refused_pushes: AtomicU64,
    /// Acknowledged pushes to the known series.
    known_pushes: AtomicU64,
    /// Readers that have had a 200.
    served_readers: AtomicU64,
}

struct KnownPushes {
    acknowledged: usize,
    retries: usize,
    /// The longest wait for an answer.
    longest: Duration,
}

impl Load {
    fn call(&self, request: &Request) -> Option<Response> {
        let call = || -> io::Result<Response> {
            let socket = std::net::TcpStream::connect(self.client.0)?;
            Connection(io::BufReader::new(socket)).call(request)
        };
        call().inspect_err(|error| assert!(self.is_ending.load(Relaxed), "{}: {error}", request.path)).ok()
    }

    fn push_known_series(&self) -> KnownPushes {
        let (mut step, mut retries, mut longest) = (0, 0, Duration::ZERO);
        loop {
            let (request, sent) = (known_push(step), Instant::now());
            match self.call(&request) {
                None => return KnownPushes { acknowledged: step, retries, longest },
                Some(response) if response.status == 503 => retries += 1,
                Some(response) => {
                    response.expect(204);
                    step += 1;
                    self.known_pushes.fetch_add(1, Relaxed);
                }
            }
            longest = longest.max(sent.elapsed());
            thread::sleep(Duration::from_millis(100));
        }
    }

    /// Returns how many series of each push were admitted. They are its first.
    fn flood(&self, sender: usize) -> BTreeMap<String, usize> {
        let mut admitted = BTreeMap::new();
        for pod in (0..).map(|push| format!("checkout-{sender}-{push}")) {
            let Some(response) = self.call(&Request::push_v2((0..SERIES_PER_PUSH).map(|n| new_series(&pod, n)))) else {
                break;
            };
            if response.status == 400 {
                assert!(response.text().contains("memory_limit (no memory for"), "{}", response.text());
                self.refused_pushes.fetch_add(1, Relaxed);
            } else {
                assert!([204, 503].contains(&response.status), "{} {}", response.status, response.text());
            }
            let written =
                |kind| response.header(&format!("X-Prometheus-Remote-Write-{kind}-Written")).unwrap().parse::<usize>();
            admitted.insert(pod, written("Samples").unwrap() + written("Histograms").unwrap());
        }
        admitted
    }

    /// Returns how often each status was the answer.
    fn read(&self, requests: &[Request]) -> BTreeMap<u16, usize> {
        let mut statuses = BTreeMap::new();
        for response in requests.iter().cycle().map_while(|request| self.call(request)) {
            assert!([200, 400, 503].contains(&response.status), "{} {}", response.status, response.text());
            if response.status == 200 && !statuses.contains_key(&200) {
                self.served_readers.fetch_add(1, Relaxed);
            }
            *statuses.entry(response.status).or_default() += 1;
            thread::sleep(Duration::from_millis(50));
        }
        statuses
    }
}

fn known_sample(step: usize) -> (i64, f64) {
    (at(0) + 100 * step as i64, (step as f64).sqrt())
}

fn known_push(step: usize) -> Request {
    let series = |n: usize| TimeSeries::floats(&[("__name__", "known"), ("n", &n.to_string())], [known_sample(step)]);
    Request::push((0..KNOWN_SERIES).map(series))
}

/// Each has a label of its own. Some have a histogram or an exemplar.
fn new_series(pod: &str, n: usize) -> TimeSeries {
    let (id, n_text, timestamp) = (format!("{pod}-request-{n}"), n.to_string(), at(0));
    let labels = [("__name__", "flood"), ("id", &id), ("job", "shop"), ("n", &n_text), ("pod", pod), ("zone", "a")];
    let mut series = if n.is_multiple_of(10) {
        let (positive_spans, positive_deltas) = (vec![BucketSpan { offset: 0, length: 40 }], vec![0; 40]);
        let count = Some(HistogramCount::Integer(0));
        TimeSeries::histograms(
            &labels,
            [Histogram { count, positive_spans, positive_deltas, timestamp, ..Histogram::default() }],
        )
    } else {
        TimeSeries::floats(&labels, [(timestamp, 1.0)])
    };
    series.exemplars.extend(n.is_multiple_of(3).then(|| Exemplar {
        labels: vec![Label::new("trace", &id)],
        value: 1.0,
        timestamp,
    }));
    series
}

fn read_all(response_type: i32, names: &str) -> Request {
    Request::read(response_type, [Query::new(0, i64::MAX, [LabelMatcher::new(LabelMatcher::REGEX, "__name__", names)])])
}

/// The labels and the number of samples of each series of a metric.
fn stored(client: Client, name: &str) -> impl Iterator<Item = (Vec<Label>, usize)> {
    let frames = from_frames(&client.call(&read_all(ReadRequest::STREAMED, name)).expect(200).body).unwrap();
    frames.into_iter().flat_map(|frame| frame.chunked_series).map(|series| {
        (series.labels, series.chunks.iter().map(|chunk| usize::from(chunk.view().unwrap().sample_count())).sum())
    })
}

fn check_stored(client: Client, known_pushes: usize, admitted: &BTreeMap<String, usize>) {
    let known: Vec<usize> = stored(client, "known").map(|(_, samples)| samples).collect();
    assert!(known.len() == KNOWN_SERIES && known.iter().all(|&samples| samples >= known_pushes), "{known:?}");
    let known_samples = (0..known_pushes).map(known_sample);
    let one =
        client.call(&Request::read(ReadRequest::SAMPLES, [query(&[("__name__", "known"), ("n", "0")])])).expect(200);
    let samples = from_body::<ReadResponse>(&one.body).unwrap().results.remove(0).timeseries.remove(0).samples;
    assert!(samples.iter().map(|sample| (sample.timestamp, sample.value)).take(known_pushes).eq(known_samples));

    let mut found: BTreeMap<String, usize> = admitted.keys().map(|pod| (pod.clone(), 0)).collect();
    for (labels, samples) in stored(client, "flood") {
        // A push that the kill left without an answer may be there or not.
        if let Some(count) = found.get_mut(&labels[4].to_strings().1) {
            *count += samples;
        }
    }
    assert!(found == *admitted, "{:?}", found.iter().zip(admitted).find(|(found, sent)| found != sent));
}

#[test]
#[ignore = "needs root; run it with `make cgroup`"]
fn a_flood_kills_neither_the_store_nor_its_restart_and_known_series_flow() {
    let confined = Confined::new(LIMIT_BYTES);
    let (process, client) = confined.serve(LIMIT_BYTES);
    client.call(&known_push(0)).expect(204);
    let [refused_pushes, known_pushes, served_readers] = <[AtomicU64; 3]>::default();
    let load = &Load { client, is_ending: AtomicBool::new(false), refused_pushes, known_pushes, served_readers };
    let streams = [read_all(ReadRequest::STREAMED, ".+")];
    let others = [
        read_all(ReadRequest::SAMPLES, ".+"),
        Request::get("/api/v1/label/id/values"),
        Request::get_with("/api/v1/series", &[("match[]", "flood")]),
        Request::get_with("/api/v1/query_exemplars", &[("query", "flood")]),
        Request::get("/api/v1/status/tsdb"),
    ];

    let (known_pushes, admitted) = thread::scope(|scope| {
        // Inside the scope, so that a failure here kills the store and thereby ends the clients.
        let process = process;
        let known = scope.spawn(|| load.push_known_series());
        let floods: [_; FLOODERS] = std::array::from_fn(|sender| scope.spawn(move || load.flood(sender)));
        let readers = [&streams[..], &streams, &others].map(|requests| scope.spawn(move || load.read(requests)));
        let (began, mut peak_bytes) = (Instant::now(), 0);
        let mut flood_until = |what: &str, is_done: &dyn Fn() -> bool| {
            while !is_done() {
                assert!(began.elapsed() < flood_time() + PATIENCE, "gave up waiting until {what}");
                assert_eq!(confined.cgroup.oom_kills(), 0);
                peak_bytes = confined.cgroup.anonymous_bytes().max(peak_bytes);
                thread::sleep(Duration::from_millis(20));
            }
        };
        let has_been_full = || load.refused_pushes.load(Relaxed) > 0 && client.metric("early_flushes_total") > 0.0;
        flood_until("the head has been full", &has_been_full);
        let wanted = load.known_pushes.load(Relaxed) + KNOWN_PUSHES_WHEN_FULL;
        flood_until("known series have flowed", &|| load.known_pushes.load(Relaxed) >= wanted);
        flood_until("every reader is served", &|| load.served_readers.load(Relaxed) == readers.len() as u64);
        flood_until("the flood has lasted", &|| began.elapsed() >= flood_time());
        let [held, evicted] = ["head_series", "series_evicted_total"].map(|name| client.metric(name));
        let (lasted, status) = (began.elapsed(), client.status());
        assert_eq!(status["problems"].as_array().map(Vec::len), Some(0), "{status}");
        load.is_ending.store(true, Relaxed);
        drop(process);

        let KnownPushes { acknowledged: known_pushes, retries, longest } = known.join().unwrap();
        let admitted: BTreeMap<String, usize> = floods.into_iter().flat_map(|flood| flood.join().unwrap()).collect();
        let reads = readers.map(|reader| reader.join().unwrap());
        let (offered, taken) = (admitted.len() * SERIES_PER_PUSH, admitted.values().sum::<usize>());
        println!("{lasted:.0?}: peak anonymous memory {} MiB; {}", peak_bytes / MIB, status["memory"]);
        println!("new series: {offered} offered, {taken} admitted, {evicted} evicted, {held} held at the end");
        println!("known pushes: {known_pushes} accepted, {retries} told to retry, the slowest in {longest:.0?}");
        println!("answers to two streaming readers and one of the other kinds: {reads:?}");
        assert!(taken > 100_000 && reads.iter().all(|read| read.contains_key(&200)));
        (known_pushes, admitted)
    });

    // The second start has half the memory that the series were admitted under.
    for limit_bytes in [LIMIT_BYTES, LIMIT_BYTES / 2] {
        confined.cgroup.set_limit(limit_bytes);
        let began = Instant::now();
        let (_process, client) = confined.serve(limit_bytes);
        let (took, bytes) = (began.elapsed(), confined.cgroup.anonymous_bytes());
        println!("under {} MiB: ready {took:.2?} after SIGKILL, in {} MiB", limit_bytes / MIB, bytes / MIB);
        check_stored(client, known_pushes, &admitted);
        client.call(&known_push(known_pushes + 1)).expect(204);
    }
    assert_eq!(confined.cgroup.oom_kills(), 0);
}
