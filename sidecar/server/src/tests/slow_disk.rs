//! A disk that is slow or stalled: memory stays bounded, the store says how it is, and senders lose nothing.

use super::*;
use crate::admission::Timeouts;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

fn expect_operations_to_answer(server: &TestServer) {
    for path in ["/-/healthy", "/-/ready", "/-/status", "/metrics"] {
        server.get(path).expect(200);
    }
}

/// Senders of one series each, who send a push again until it is acknowledged.
struct Senders {
    client: Client,
    samples_per_push: i64,
    attempts: AtomicUsize,
    told_to_retry: AtomicUsize,
    stop: AtomicBool,
}

impl Senders {
    fn new(server: &TestServer, samples_per_push: i64) -> Self {
        Self { client: **server, samples_per_push, attempts: 0.into(), told_to_retry: 0.into(), stop: false.into() }
    }

    /// Runs `meanwhile` beside a sender for each of `patiences`, and then checks what a loss of power leaves.
    fn run(&self, server: &TestServer, patiences: &[Duration], meanwhile: impl FnOnce()) {
        let acknowledged: Vec<_> = thread::scope(|scope| {
            let start = |(sender, &patience)| scope.spawn(move || self.send(&format!("m{sender}"), patience));
            let senders: Vec<_> = patiences.iter().enumerate().map(start).collect();
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
            self.stop.store(true, Relaxed);
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            senders.into_iter().map(|sender| sender.join().unwrap()).collect()
        });
        let survivor = server.after_power_loss();
        for (sender, acknowledged) in acknowledged.into_iter().enumerate() {
            assert!(survivor.samples(&format!("m{sender}")) == acknowledged, "sender {sender}");
        }
    }

    /// Hangs up on a push that is not answered within `patience`.
    fn send(&self, name: &str, mut patience: Duration) -> Vec<(i64, f64)> {
        let mut acknowledged = Vec::new();
        while acknowledged.is_empty() || !self.stop.load(Relaxed) {
            let steps = (acknowledged.len() as i64..).take(self.samples_per_push as usize);
            let samples: Vec<_> = steps.map(|step| (at(0) + step, (step as f64).sqrt())).collect();
            let request = Request::push([floats(name, &samples)]);
            wait_until("the push is acknowledged", || {
                patience = if self.stop.load(Relaxed) { PATIENCE } else { patience };
                let mut connection = self.client.connect();
                connection.0.get_ref().set_read_timeout(Some(patience)).unwrap();
                let response = connection.call(&request);
                self.attempts.fetch_add(1, Relaxed);
                match response {
                    Ok(response) if response.status == 204 => return true,
                    Ok(response) => drop(response.expect_retry("")),
                    Err(_) => return false,
                }
                self.told_to_retry.fetch_add(1, Relaxed);
                false
            });
            acknowledged.extend(samples);
        }
        acknowledged
    }
}

fn slow_syncs(server: &TestServer) {
    server.disk.set_hook(|call, _| {
        if call == Call::Sync {
            thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    });
}

#[test]
fn slow_syncs_are_shared_and_refuse_nobody() {
    let server = Setup::small().start();
    slow_syncs(&server);
    let senders = Senders::new(&server, 10);
    senders.run(&server, &[PATIENCE; 64], || {
        wait_until("many pushes are stored", || {
            expect_operations_to_answer(&server);
            senders.attempts.load(Relaxed) > 1000
        });
    });
    assert_eq!(senders.told_to_retry.load(Relaxed), 0);
    assert!(server.metric("wal_syncs_total") < server.metric("pushes_total"));
}

#[test]
fn all_pushes_that_wait_for_one_sync_share_the_next() {
    const PUSHES: usize = 64;
    let server = Setup::small().start();
    let push = |n: usize, second| Request::push([floats(&format!("m{n:02}"), &[(at(second), 1.0)])]);
    (0..PUSHES).for_each(|n| drop(server.call(&push(n, 0)).expect(204)));
    let (syncs_before, in_flight) = (server.metric("wal_syncs_total"), &server.store.admission.pushes);

    let hold = Hold::new(&server.disk, Call::Sync);
    let mut connections = vec![server.begin(&push(0, 1))];
    hold.wait_for_call();
    for n in 1..PUSHES {
        let before = in_flight.used();
        connections.push(server.begin(&push(n, 1)));
        wait_until("the push is admitted", || in_flight.used() > before);
    }
    drop(hold);
    for mut connection in connections {
        connection.receive().unwrap().expect(204);
    }
    // The held sync, the shared one, and one for the last push if it was admitted but not yet queued.
    let syncs = server.metric("wal_syncs_total") - syncs_before;
    assert!((2.0..=3.0).contains(&syncs), "{syncs} syncs");
}

#[test]
fn slow_syncs_keep_pushes_within_the_inflight_limit_and_lose_nothing() {
    let server = Setup::default().spec("{limits: {maxInflightBytes: 20k}}").start();
    slow_syncs(&server);
    let senders = Senders::new(&server, 100);
    senders.run(&server, &[PATIENCE; 32], || {
        wait_until("many are refused and many stored", || {
            expect_operations_to_answer(&server);
            assert!(server.metric("inflight_bytes") <= 20_000.0);
            senders.told_to_retry.load(Relaxed) > 200 && server.metric("pushes_total") > 100.0
        });
    });
    assert_eq!(server.refused("inflight_limit") as usize, senders.told_to_retry.load(Relaxed));
}

pub(super) fn impatient() -> Setup {
    let mut setup = Setup::small();
    setup.api =
        |store| Api::with_timeouts(store, Timeouts { disk_stall: Duration::from_secs(1), ..Timeouts::default() });
    setup
}

#[test]
fn a_push_that_a_stalled_disk_holds_up_is_told_to_retry() {
    for held in [Call::Write, Call::Sync] {
        let server = impatient().start();
        let hold = Hold::new(&server.disk, held);
        let _leader = server.begin(&Request::push([floats("leader", &[(at(0), 1.0)])]));
        hold.wait_for_call();
        let push = Request::push([floats("a", &[(at(0), 1.0)])]);
        // The second goes through hyper.
        for mut connection in [server.begin(&push), server.begin(&push.clone().header("Connection", "close"))] {
            connection.receive().unwrap().expect_retry("the disk");
        }
        assert!(server.refused("disk_stalled") >= 2.0);
        drop(hold);
        wait_until("a retry succeeds", || server.call(&push).status == 204);
        assert_eq!(server.after_power_loss().samples("a"), [(at(0), 1.0)]);
    }
}

#[test]
fn a_queue_that_moves_is_no_stall() {
    let server = impatient().spec("{coalescing: {enabled: false}}").start();
    slow_syncs(&server);
    let push = |n| server.begin(&Request::push([floats(&format!("m{n}"), &[(at(0), 1.0)])]));
    // The last waits for 2 seconds.
    for mut connection in Vec::from_iter((0..100).map(push)) {
        connection.receive().unwrap().expect(204);
    }
}

/// Whether this process runs only the calling test. If not, it has run one that does.
fn is_alone() -> bool {
    const ALONE: &str = "TENANTSTORE_TEST_ALONE";
    if std::env::var_os(ALONE).is_some() {
        return true;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output =
        command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]).env(ALONE, "1").output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
    print!("{text}");
    false
}

/// Every call to the disk that `stalls` picks hangs, those of background work too, while senders retry and hang up.
fn survives_a_stall(stalls: fn(Call) -> bool) {
    if !is_alone() {
        return;
    }
    let server = Setup { maintenance: Maintenance::Background, ..impatient() }.start();
    let senders = Senders::new(&server, 10_000);
    let patiences = [[Duration::from_millis(20); 12], [Duration::from_secs(2); 12]].concat();
    senders.run(&server, &patiences, || {
        wait_until("pushes are stored", || server.metric("pushes_total") > 5.0);
        let hold = Hold::of(&server.disk, stalls);
        hold.wait_for_call();
        let (attempts, before) = (senders.attempts.load(Relaxed), anonymous_bytes(std::process::id()));
        let mut peak = before;
        // Kept whole, these would take 480 MB.
        wait_until("many attempts have failed", || {
            expect_operations_to_answer(&server);
            peak = peak.max(anonymous_bytes(std::process::id()));
            senders.attempts.load(Relaxed) > attempts + 1500 && senders.told_to_retry.load(Relaxed) > 0
        });
        println!("memory grew by {} MiB", (peak - before) >> 20);
        assert!(peak - before < 100 << 20);
    });
}

#[test]
fn a_stalled_disk_takes_bounded_memory_and_loses_nothing() {
    survives_a_stall(|_| true);
}

#[test]
fn stalled_syncs_take_bounded_memory_and_lose_nothing() {
    survives_a_stall(|call| call == Call::Sync);
}
