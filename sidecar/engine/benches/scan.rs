//! Sums 100 million stored samples through a snapshot, on one thread and on two. See `docs/performance.md`.

use rustix::time::{ClockId, clock_gettime};
use std::convert::Infallible;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};
use tenantstore_chunks::{Columns, Sample, TimeRange};
use tenantstore_engine::sim::ManualClock;
use tenantstore_engine::{
    Durability, Engine, Environment, Maintenance, PushOptions, Query, ReadContext, ReadScratch, Settings,
};

const SERIES: usize = 20_000;
const SAMPLES_PER_SERIES: i64 = 5_000;
const SAMPLES_PER_PUSH: i64 = 250;
const INTERVAL_MS: i64 = 15_000;
const START_MS: i64 = 1_800_000_000_000;
const RUNS: usize = 5;

/// A third each of constants, counters and gauges. All values are whole numbers, so their sum is exact in any order.
fn next_value(series: usize, last: f64, rng: &mut fastrand::Rng) -> f64 {
    match series % 3 {
        0 => 1.0,
        1 => last + f64::from(rng.u8(..20)),
        _ => f64::from(rng.u16(..)),
    }
}

/// Stores the samples as a running store would, in blocks and the head. Returns their sum.
fn fill(engine: &Engine, clock: &ManualClock) -> f64 {
    let (mut rng, mut values, mut sum) = (fastrand::Rng::with_seed(1), vec![0.0; SERIES], 0.0);
    for first in (0..SAMPLES_PER_SERIES).step_by(SAMPLES_PER_PUSH as usize) {
        clock.set(START_MS + (first + SAMPLES_PER_PUSH) * INTERVAL_MS);
        for (series, value) in values.iter_mut().enumerate() {
            let (name, pod) = (format!("metric_{}", series % 100), format!("pod-{}", series / 100));
            let Ok(push) = engine.prepare(PushOptions::default(), |push| {
                push.series(&[(b"__name__", name.as_bytes()), (b"job", b"shop"), (b"pod", pod.as_bytes())]);
                for step in first..first + SAMPLES_PER_PUSH {
                    *value = next_value(series, *value, &mut rng);
                    sum += *value;
                    push.sample(Sample::float(START_MS + step * INTERVAL_MS, *value));
                }
                Ok::<(), Infallible>(())
            });
            assert_eq!(engine.commit(push).wait().expect("the push is stored").refusals(), []);
        }
        engine.maintain().expect("the disk has space");
    }
    sum
}

fn sum_all(engine: &Engine, threads: usize) -> f64 {
    let snapshot = engine.snapshot(TimeRange::ALL, &ReadContext::default()).expect("nothing is lost");
    let set = &snapshot.select(&Query::new(Vec::new(), TimeRange::ALL)).expect("the matches fit");
    let sum_of = |positions: std::ops::Range<usize>| {
        let (mut scratch, mut columns) = (ReadScratch::default(), Columns::default());
        let sum_series = |position| {
            set.samples(position, &mut scratch)
                .and_then(|mut samples| samples.decode_into(&mut columns))
                .expect("nothing is damaged");
            columns.values.iter().sum::<f64>()
        };
        positions.map(sum_series).sum::<f64>()
    };
    thread::scope(|scope| {
        let workers = Vec::from_iter(set.split(threads).map(|positions| scope.spawn(move || sum_of(positions))));
        workers.into_iter().map(|worker| worker.join().expect("no worker panics")).sum()
    })
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().expect("CPU time is not negative")
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    times[times.len() / 2].as_secs_f64()
}

fn main() {
    let (dir, clock) = (tempfile::tempdir().expect("a temporary folder"), Arc::new(ManualClock::new(START_MS)));
    let mut settings = Settings::default();
    settings.durability = Durability::Buffered;
    let environment = Environment { clock: clock.clone(), maintenance: Maintenance::Manual, ..Environment::default() };
    let engine = Engine::open(dir.path(), settings, environment).expect("an empty folder opens");
    let (expected, stats) = (fill(&engine, &clock), engine.stats());
    println!(
        "{} samples in the head and {} blocks of {} MB",
        stats.samples_appended,
        stats.blocks,
        stats.block_bytes / 1_000_000
    );

    let (mut wall, mut cpu) = ([vec![], vec![]], [vec![], vec![]]);
    for threads in [1, 2].repeat(RUNS) {
        let (began, began_cpu) = (Instant::now(), cpu_time());
        assert_eq!(sum_all(&engine, threads), expected);
        wall[threads - 1].push(began.elapsed());
        cpu[threads - 1].push(cpu_time() - began_cpu);
    }
    let ([alone, together], cpu_ns) =
        (wall.map(median), cpu.map(|times| median(times) * 1e9 / stats.samples_appended as f64));
    println!("one thread: {alone:.3} s, {:.2} ns of CPU a sample", cpu_ns[0]);
    println!(
        "two threads: {together:.3} s, {:.2} ns of CPU a sample, {:.2} times the speed",
        cpu_ns[1],
        alone / together
    );
}
