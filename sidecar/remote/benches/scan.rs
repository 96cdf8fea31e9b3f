//! The cost per sample of reading a write request, beside prost's: `cargo bench -p tenantstore-remote`.
//!
//! The request is what Prometheus sends: 2,000 entries, each with 11 labels and one float.

use std::fmt::Display;
use std::hint::black_box;
use std::time::Instant;

use tenantstore_chunks::Sample;
use tenantstore_remote::messages::{self, Message, TimeSeries, WriteRequest, v2};
use tenantstore_remote::{Compression, WriteScanner, WriteSink, WriteVersion, decompress};

const ENTRIES: u32 = 2_000;

struct Discard;

impl<'a> WriteSink<'a> for Discard {
    fn series(&mut self, labels: &[(&'a [u8], &'a [u8])]) {
        black_box(labels);
    }
    fn sample(&mut self, sample: Sample<'_>) {
        black_box(sample);
    }
    fn exemplar(&mut self, _labels: &[(&[u8], &[u8])], _value: f64, _time_ms: i64) {}
    fn metadata(&mut self, _family: Option<&'a [u8]>, _kind: i32, _help: &'a [u8], _unit: &'a [u8]) {}
    fn invalid_entry(&mut self, _samples: u32, _problem: &dyn Display) {}
}

fn request() -> WriteRequest {
    WriteRequest::new((0..ENTRIES).map(|index| {
        let labels = [
            ("__name__", &*format!("kiln_firing_duration_seconds_{}", index % 97)),
            ("cluster", "harbour-production"),
            ("code", &format!("{}", 200 + index % 7)),
            ("container", "kiln"),
            ("instance", &format!("10.4.{}.17:9090", index / 100)),
            ("job", "kilns"),
            ("method", "POST"),
            ("namespace", "pottery"),
            ("node", &format!("worker-{}", index / 400)),
            ("path", &format!("/api/v1/firings/{}", index % 211)),
            ("pod", &format!("kiln-7d9f8b6c54-{:05x}", index / 100)),
        ];
        TimeSeries::floats(&labels, [(1_760_000_400_000 + i64::from(index), f64::from(index % 5))])
    }))
}

/// Nanoseconds per sample in the fastest of many runs.
fn cost<T>(mut work: impl FnMut() -> T) -> f64 {
    let run = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed()
    };
    (0..300).map(run).min().unwrap().as_secs_f64() * 1e9 / f64::from(ENTRIES)
}

fn report<M: Message + Default>(version: WriteVersion, request: &M) {
    let (message, body) = (request.encode_to_vec(), messages::to_body(request));
    let (mut scanner, mut buffer) = (WriteScanner::default(), Vec::new());
    let snappy = cost(|| decompress(Compression::Snappy, &body, usize::MAX, &mut buffer).unwrap().len());
    let scan = cost(|| scanner.scan(version, &message, &mut Discard).unwrap());
    let prost = cost(|| M::decode(&*message).unwrap());
    println!(
        "{version:?}: snappy {snappy:.0} ns, scanner {scan:.0} ns, prost {prost:.0} ns ({:.0} times)",
        prost / scan
    );
}

fn main() {
    report(WriteVersion::V1, &request());
    report(WriteVersion::V2, &v2::Request::from(&request()));
}
