//! Merging the chunks of 10,000 series: with one scratch lent to each in turn, as reads do, and with a scratch each.
//!
//! It is a program of its own, because it counts its allocations.

use criterion::{Criterion, Throughput};
use tenantstore_bench::shop;
use tenantstore_chunks::{ChunkCutter, ChunkList, EncodingSet, MergeOptions, Merger, Sample, TimeRange};

const SERIES: usize = 10_000;
const SAMPLES: u32 = 120;

/// Two chunks, with each round's sample in the one that `chunk_of` names.
fn two_chunks(chunk_of: fn(u32) -> u32) -> ChunkList {
    let (mut cutter, mut chunks) = (ChunkCutter::new(EncodingSet::Basic), ChunkList::default());
    for chunk in 0..2 {
        for (time_ms, value) in (0..SAMPLES).filter(|&it| chunk_of(it) == chunk).map(|it| shop::scrape(1 << 40, 0, it))
        {
            cutter.push(Sample::float(time_ms, value), &mut chunks);
        }
        cutter.finish(&mut chunks);
    }
    chunks
}

fn merge_all(input: &ChunkList, scratches: usize) {
    let options = MergeOptions { range: TimeRange::ALL, trim: false, encodings: EncodingSet::Basic };
    let (mut mergers, mut out): (Vec<Merger>, _) =
        ((0..scratches).map(|_| Merger::default()).collect(), ChunkList::default());
    for series in 0..SERIES {
        mergers[series % scratches].merge(input, options, &mut out).expect("valid chunks");
        assert_eq!(out.iter().map(|chunk| u32::from(chunk.sample_count())).sum::<u32>(), SAMPLES);
    }
}

fn bench(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("merging");
    group.throughput(Throughput::Elements(SERIES as u64)).sample_size(20);
    let inputs = [("apart", two_chunks(|round| round * 2 / SAMPLES)), ("interleaved", two_chunks(|round| round % 2))];
    for (shape, input) in inputs {
        for (name, scratches) in [("lent scratch", 1), ("scratch each", SERIES)] {
            let ((peak_bytes, _), usage) =
                tenantstore_heap::on_thread(|| tenantstore_heap::in_process(|| merge_all(&input, scratches)));
            println!("merging/{shape}, {name}: {} allocations, at most {peak_bytes} bytes", usage.calls);
            group.bench_function(format!("{shape}, {name}"), |timer| timer.iter(|| merge_all(&input, scratches)));
        }
    }
}

criterion::criterion_group!(merging, bench);
criterion::criterion_main!(merging);
