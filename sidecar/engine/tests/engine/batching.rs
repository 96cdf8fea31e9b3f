//! Any batching of any pushes gives the answers, counters and data of separate commits.

use crate::support::*;
use crate::traffic::*;
use fastrand::Rng;
use tenantstore_engine::{Outcome, Reason, Stats, Ticket, Unavailable};

fn counters(stats: Stats) -> impl PartialEq + std::fmt::Debug {
    (
        stats.samples_appended,
        stats.samples_late,
        stats.exemplars_appended,
        stats.discarded,
        stats.head_range,
        stats.series_bytes,
    )
}

/// What is stored, whichever chunks it is in.
fn samples(rig: &Rig) -> impl PartialEq + std::fmt::Debug + use<> {
    let plain = |point: &Point| (point.time_ms, point.start_ms, point.number().to_bits());
    let series = rig.dump().into_iter().map(|(name, points)| (name, points.iter().map(plain).collect::<Vec<_>>()));
    (
        series.collect::<Vec<_>>(),
        rig.engine.exemplars(&everything(), &Default::default()).unwrap(),
        rig.engine.stats().head_series,
    )
}

/// `None` for a backfill that is asked to wait.
fn answer(ticket: Ticket) -> Option<Outcome> {
    match ticket.wait() {
        Err(Unavailable::ShortOfMemory) => None,
        answer => Some(answer.unwrap()),
    }
}

#[test]
fn any_batching_equals_separate_commits() {
    let (mut seen_reasons, mut merged_pushes) = (Vec::new(), 0);
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let (mut settings, requests) = (random_settings(rng), random_requests(rng, 40));
        settings.coalescing.max_requests = [2, 5, 128][rng.usize(..3)];
        settings.coalescing.max_samples = [4, 20, 20_000][rng.usize(..3)];
        settings.coalescing.max_bytes = rng.bool().then_some(300);
        if seed % 2 == 1 {
            tighten(&mut settings, rng);
        }
        let has_budget = settings.memory.head_bytes < usize::MAX;
        let (separate, batched) = (Rig::new(settings.clone()), Rig::new(settings));
        // By the later clock, the pushes are a backfill.
        let now_ms = T0 + if seed % 8 < 2 { 100 * HOUR } else { 2 * HOUR };
        [&separate, &batched].iter().for_each(|rig| rig.clock.set(now_ms));

        let commit_alone = |request: &Request| separate.engine.commit(request.prepare(&separate));
        let expected: Vec<Option<Outcome>> = requests.iter().map(commit_alone).map(answer).collect();
        let committed = expected.iter().flatten().count() as u64;

        // Some pushes are prepared long before their commit, when none of their series exists yet.
        let early: Vec<_> =
            requests.iter().map(|request| (rng.u8(..4) == 0).then(|| request.prepare(&batched))).collect();
        let mut pushes =
            early.into_iter().zip(&requests).map(|(early, request)| early.unwrap_or_else(|| request.prepare(&batched)));
        let (mut answers, mut plugs) = (Vec::new(), 0);
        while answers.len() < requests.len() {
            let batch = pushes.by_ref().take(rng.usize(1..25));
            let tickets = batched.while_committing(|| Vec::from_iter(batch.map(|push| batched.engine.commit(push))));
            answers.extend(tickets.into_iter().map(answer));
            plugs += 1;
        }

        assert_eq!(answers, expected, "seed {seed}");
        let (stats, expected_stats) = (batched.engine.stats(), separate.engine.stats());
        assert_eq!((stats.pushes - plugs, expected_stats.commits), (committed, committed), "seed {seed}");
        merged_pushes += stats.pushes - stats.commits;
        assert!(has_budget || stats.head_chunks == expected_stats.head_chunks, "seed {seed}");
        assert_eq!(counters(stats), counters(expected_stats), "seed {seed}");
        if has_budget {
            // Which chunks are closed early, and which metadata makes room, may differ.
            assert_eq!(samples(&batched), samples(&separate), "seed {seed}");
            assert_eq!(samples(&batched.after_power_loss()), samples(&separate), "seed {seed}, replayed");
        } else {
            assert_eq!(contents(&batched), contents(&separate), "seed {seed}");
            assert_eq!(contents(&batched.after_power_loss()), contents(&separate), "seed {seed}, replayed");
        }
        seen_reasons.extend(answers.iter().flatten().flat_map(reasons).map(|(reason, _)| reason));
    }
    assert!(merged_pushes > 5000, "only {merged_pushes} pushes shared a commit");
    let unseen: Vec<_> = Reason::ALL.iter().filter(|reason| !seen_reasons.contains(reason)).collect();
    assert_eq!(unseen, [&Reason::InvalidEntry], "only a decoder reports that one");
}
