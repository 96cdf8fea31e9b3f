//! Encoding and decoding one chunk of 120 samples.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use tenantstore_chunks::{ChunkCutter, ChunkList, Count, EncodingSet, Histogram, Merger, Sample, Span, TimeRange};

use tenantstore_bench::shop;

const SAMPLES: u32 = 120;

fn histogram(round: u32) -> Histogram {
    let counts = (1..=20).map(|bucket| u64::from(round * bucket + shop::value(30, round) as u32 % bucket.min(2)));
    let mut histogram =
        Histogram { count: Count::integer(counts.clone().sum()), sum: round.into(), ..Default::default() };
    histogram.positive.spans = vec![Span { offset: 0, length: 20 }];
    histogram.positive.counts = counts.map(Count::integer).collect();
    histogram.normalize().expect("a valid histogram");
    histogram
}

pub fn bench(criterion: &mut Criterion) {
    let floats = |start_ms| {
        let scrapes = (0..SAMPLES).map(|round| shop::scrape(1 << 40, 0, round));
        scrapes.map(|(time_ms, value)| Sample { start_ms, ..Sample::float(time_ms, value) }).collect::<Vec<_>>()
    };
    let histograms: Vec<Histogram> = (0..SAMPLES).map(histogram).collect();
    let histograms =
        floats(0).iter().zip(&histograms).map(|(at, value)| Sample::histogram(at.time_ms, value)).collect();

    let mut group = criterion.benchmark_group("codecs");
    group.throughput(Throughput::Elements(SAMPLES.into()));
    for (name, samples) in [("xor", floats(0)), ("xor2", floats(1 << 39)), ("histogram", histograms)] {
        let (mut cutter, mut merger, mut chunks) =
            (ChunkCutter::new(EncodingSet::All), Merger::default(), ChunkList::default());
        let mut encode = |chunks: &mut ChunkList| {
            chunks.clear();
            samples.iter().for_each(|sample| cutter.push(*sample, chunks));
            cutter.finish(chunks);
        };
        encode(&mut chunks);
        group.bench_function(format!("encode {name}"), |timer| timer.iter(|| encode(&mut chunks)));
        group.bench_function(format!("decode {name}"), |timer| {
            timer.iter(|| merger.for_each(&chunks, TimeRange::ALL, |sample| _ = black_box(sample)).expect("samples"));
        });
    }
}
