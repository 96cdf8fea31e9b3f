//! Runs every target on its seeds and on a few seeded changes of them, so that none rots between runs of the fuzzer.

use fastrand::Rng;
use tenantstore_fuzz::{TARGETS, mutate};

const CHANGES_PER_TARGET: usize = 200;

#[test]
fn every_target_passes_on_its_seeds_and_on_changes_of_them() {
    for target in &TARGETS {
        let (seeds, mut rng) = ((target.seeds)(), Rng::with_seed(0));
        assert!(!seeds.is_empty(), "{}", target.name);
        let changed = seeds.iter().cycle().take(CHANGES_PER_TARGET).cloned().map(|mut input| {
            mutate(&mut rng, &mut input);
            input
        });
        for input in seeds.iter().cloned().chain(changed) {
            let outcome = std::panic::catch_unwind(|| (target.run)(&input));
            assert!(outcome.is_ok(), "{} fails on \"{}\"", target.name, input.escape_ascii());
        }
    }
}
