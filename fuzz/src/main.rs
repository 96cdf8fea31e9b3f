//! Runs the target named by `FUZZ_TARGET` under libFuzzer, or lists the targets.

#![no_main]

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs, process, thread};

use rustix::process::{Signal, getpid, kill_process};
use tenantstore_fuzz::{TARGETS, Target};

/// The CPU time after which one input counts as a hang. libFuzzer's own limit is by the wall clock, which a busy
/// machine would trip, so that one is left to catch deadlocks.
const HANG: Duration = Duration::from_secs(5);

static TARGET: OnceLock<&Target> = OnceLock::new();
static INPUTS: AtomicU64 = AtomicU64::new(0);

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    INPUTS.fetch_add(1, Relaxed);
    (TARGET.wait().run)(input);
});

fn start() {
    let Ok(name) = env::var("FUZZ_TARGET") else {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        process::exit(0);
    };
    let target = TARGET.get_or_init(|| TARGETS.iter().find(|target| target.name == name).expect("no such target"));
    if let Some(dir) = env::var_os("FUZZ_SEEDS").map(PathBuf::from) {
        for (number, seed) in (target.seeds)().iter().enumerate() {
            fs::write(dir.join(format!("seed-{number}")), seed).expect("cannot write a seed");
        }
    }
    let seconds = env::var("FUZZ_SECONDS").map_or(u64::MAX, |text| text.parse().expect("FUZZ_SECONDS is no number"));
    thread::spawn(move || watch(Duration::from_secs(seconds)));
}

/// Aborts on a hang, and asks libFuzzer to stop once the process has had `budget` of CPU time.
fn watch(budget: Duration) {
    let (mut input, mut since) = (0, Duration::ZERO);
    loop {
        thread::sleep(Duration::from_secs(1));
        let (current, now) = (INPUTS.load(Relaxed), cpu_time());
        if current != input {
            (input, since) = (current, now);
        } else if now - since > HANG {
            eprintln!("an input has run for more than {HANG:?} of CPU time");
            process::abort();
        }
        if now >= budget {
            eprintln!("stopping after {now:?} of CPU time");
            kill_process(getpid(), Signal::USR1).expect("a process may signal itself");
        }
    }
}

fn cpu_time() -> Duration {
    let stat = fs::read_to_string("/proc/self/stat").expect("fuzzing needs Linux");
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    let ticks: u64 = after_name.split_whitespace().skip(11).take(2).filter_map(|field| field.parse::<u64>().ok()).sum();
    Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
}
