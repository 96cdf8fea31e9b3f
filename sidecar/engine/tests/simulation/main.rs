//! Seeded runs of the whole engine on a disk that fails, against a plain model.
//!
//! `TENANTSTORE_SIM_SEEDS` chooses other seeds: `20000` for the first 20,000, or `17..18` for one, whose steps
//! `--nocapture` then shows. `TENANTSTORE_SIM_EVERY_BYTE=1` flips every byte of every file, and not a sample of them.

mod faults;
mod flips;
mod model;
mod regressions;
mod run;
mod samples;
mod time;
mod traffic;

use faults::{CALLS, SyncKind};
use run::Run;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const DEFAULT_SEEDS: Range<u64> = 0..300;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("TENANTSTORE_SIM_SEEDS") else { return DEFAULT_SEEDS };
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    let number = |text: &str| text.parse().expect("TENANTSTORE_SIM_SEEDS is COUNT or FIRST..END");
    number(first)..number(end)
}

#[test]
fn no_acknowledged_sample_is_lost_and_none_is_invented() {
    let (seeds, mut failed, mut events) = (seeds(), Vec::new(), BTreeMap::<String, u64>::new());
    for seed in seeds.clone() {
        let outcome = std::panic::catch_unwind(|| {
            let mut run = Run::new(seed, None);
            run.is_traced = seeds.end - seeds.start == 1;
            run.play().map(|()| run.events())
        });
        match outcome.unwrap_or_else(|_| Err("it panicked".into())) {
            Ok(counts) => counts.into_iter().for_each(|(event, count)| *events.entry(event).or_default() += count),
            Err(problem) => {
                println!("seed {seed}: {problem}");
                failed.push(seed);
            }
        }
    }
    println!("{events:#?}");
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");

    if seeds.count() >= DEFAULT_SEEDS.count() {
        let faults = CALLS.iter().flat_map(|call| ["error", "crash"].map(|fault| format!("{fault} at {call:?}")));
        let work = [
            "late samples",
            "samples over a day late",
            "samples sent again after a deletion",
            "clock jumps",
            "volumes filled by the head",
            "flushes",
            "early flushes",
            "checkpoints",
            "compactions",
            "blocks expired",
            "failed starts",
            "interruptions",
        ];
        for event in faults.chain(work.map(String::from)) {
            assert!(events.get(&event).is_some_and(|count| *count > 0), "no run had {event}");
        }
    }
}

#[test]
fn taking_out_any_kind_of_sync_is_noticed() {
    let mut kinds = BTreeSet::new();
    for seed in 0..30 {
        let mut run = Run::new(seed, None);
        run.play().unwrap();
        kinds.extend(run.disk.syncs_seen());
    }
    assert!(kinds.len() >= 12, "{kinds:#?}");
    let is_noticed = |kind: &SyncKind| {
        let failure = (0..400).find_map(|seed| Some((seed, Run::new(seed, Some(kind.clone())).play().err()?)));
        // The same run must pass with the sync in place.
        let failure = failure.filter(|(seed, _)| Run::new(*seed, None).play().is_ok());
        failure.inspect(|(seed, problem)| println!("without {kind:?}, seed {seed}: {problem}")).is_some()
    };
    kinds.retain(|kind| !is_noticed(kind));
    assert!(kinds.is_empty(), "no run missed these: {kinds:#?}");
}
