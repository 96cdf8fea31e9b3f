//! Spreads tasks over the cores, and takes their results in order.
//!
//! The calling thread always works itself, so a query never waits for a thread. Others join it only for work that is
//! worth starting them, and only while cores are free. How work is cut into tasks never depends on the threads, so
//! neither does a result.

use super::context::{Context, Worker};
use crate::error::Result;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

/// The stack that a thread needs to parse, print and evaluate the deepest expression. Little of it is ever touched.
pub const STACK_BYTES: usize = if cfg!(debug_assertions) { 32 << 20 } else { 8 << 20 };

/// Another thread is started for at least this much remaining work, which is several times what that costs.
const WORTH_A_THREAD: Duration = Duration::from_micros(400);

static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
/// The threads that evaluate, in all queries.
static BUSY: AtomicUsize = AtomicUsize::new(0);

/// Counts a thread as busy, until it is dropped.
pub(crate) struct Busy(());

impl Busy {
    pub(crate) fn new() -> Self {
        BUSY.fetch_add(1, Relaxed);
        Self(())
    }

    fn if_a_core_is_free() -> Option<Self> {
        BUSY.fetch_update(Relaxed, Relaxed, |busy| (busy < *CORES).then_some(busy + 1)).ok().map(|_| Self(()))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY.fetch_sub(1, Relaxed);
    }
}

/// Results that wait for earlier ones.
struct Queue<T, F> {
    waiting: BTreeMap<usize, Result<T>>,
    next: usize,
    consume: F,
    outcome: Result<()>,
}

/// Runs `work` for each of the tasks `0..count`, and gives the results to `consume` in that order. It fails with the
/// first failure in that order.
pub(crate) fn run_tasks<'q, T: Send>(
    context: &'q Context<'q>,
    count: usize,
    work: impl Fn(usize, &mut Worker<'q>) -> Result<T> + Sync,
    consume: impl FnMut(T, &mut Worker<'q>) -> Result<()> + Send,
) -> Result<()> {
    let (claimed, began) = (AtomicUsize::new(0), Instant::now());
    let queue = Mutex::new(Queue { waiting: BTreeMap::new(), next: 0, consume, outcome: Ok(()) });
    let run_one = |worker: &mut Worker<'q>| {
        let task = claimed.fetch_add(1, Relaxed);
        if task >= count {
            return false;
        }
        let result = context.storage.check().and_then(|()| work(task, worker));
        let (has_failed, queue) = (result.is_err(), &mut *queue.lock());
        queue.waiting.insert(task, result);
        while let Some(result) = queue.waiting.remove(&queue.next).filter(|_| queue.outcome.is_ok()) {
            queue.next += 1;
            queue.outcome = result.and_then(|result| (queue.consume)(result, worker));
        }
        if has_failed || queue.outcome.is_err() {
            claimed.fetch_max(count, Relaxed);
        }
        true
    };
    let help = &|busy: Option<Busy>| {
        let mut worker = context.worker();
        while run_one(&mut worker) && (busy.is_none() || BUSY.load(Relaxed) <= *CORES) {}
    };
    thread::scope(|scope| {
        // Where the system has no thread to give, the caller does the work.
        let start =
            |busy| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || help(busy)).is_ok();
        (1..context.threads.unwrap_or(1)).for_each(|_| _ = start(None));
        let mut worker = context.worker();
        while run_one(&mut worker) {
            let done = claimed.load(Relaxed).min(count);
            let remaining = began.elapsed().mul_f64((count - done) as f64 / done as f64);
            let wanted = (remaining.div_duration_f64(WORTH_A_THREAD) as usize).min((count - done).saturating_sub(1));
            for _ in (0..wanted).take_while(|_| context.threads.is_none()) {
                if !Busy::if_a_core_is_free().is_some_and(|busy| start(Some(busy))) {
                    break;
                }
            }
        }
    });
    queue.into_inner().outcome
}

/// How many of `count` series make one task: enough tasks to keep the threads even, and few enough to cost nothing.
pub(crate) fn series_per_task(count: usize) -> usize {
    (count / 64).clamp(1, 256)
}

/// Runs `work` for each of the items `0..count`, and gives each with its result to `consume` in that order.
pub(crate) fn for_each<'q, T: Send>(
    context: &'q Context<'q>,
    count: usize,
    work: impl Fn(usize, &mut Worker<'q>) -> Result<T> + Sync,
    mut consume: impl FnMut(usize, T) -> Result<()> + Send,
) -> Result<()> {
    let size = series_per_task(count);
    let items = |task: usize| task * size..count.min((task + 1) * size);
    run_tasks(
        context,
        count.div_ceil(size),
        |task, worker| Ok((task, items(task).map(|item| work(item, worker)).collect::<Result<Vec<T>>>()?)),
        |(task, results), _| items(task).zip(results).try_for_each(|(item, result)| consume(item, result)),
    )
}
