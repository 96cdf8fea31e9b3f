//! The scanner and prost read any bytes alike.

use fastrand::Rng;
use tenantstore_remote::WriteScanner;
use tenantstore_remote::WriteVersion::{self, V1, V2};
use tenantstore_remote::messages::{Exemplar, Label, Message, TimeSeries, WriteRequest};

use tenantstore_oracle::events::{Event, expected, record};
use tenantstore_oracle::generate::{WRITE_V1, WRITE_V2, Writer, mutate};

const SEEDS: u64 = 20_000;

/// Returns how many of the messages were valid. One scanner reads them all, so nothing may leak from one to the next.
fn compare(version: WriteVersion, liberties: u8, change: fn(&mut Rng, &mut Vec<u8>)) -> u64 {
    let mut scanner = WriteScanner::default();
    let mut valid = 0;
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let mut message = Writer { rng: &mut rng, liberties }.message(if version == V1 { WRITE_V1 } else { WRITE_V2 });
        change(&mut rng, &mut message);
        let scanned = match record(&mut scanner, version, &message) {
            Ok(mut recorder) => {
                if version == V1 {
                    recorder.events.sort_by_key(|event| matches!(event, Event::Metadata { family: Some(_), .. }));
                }
                Some(recorder.events)
            }
            // To prost, a message of the other version is an empty one.
            Err(error) if error.to_string().contains("Content-Type") => Some(Vec::new()),
            Err(_) => None,
        };
        assert_eq!(scanned, expected(version, &message), "{version:?}, seed {seed}: {message:02x?}");
        valid += u64::from(scanned.is_some());
    }
    valid
}

#[test]
fn scanner_equals_prost_on_messages_as_senders_write_them() {
    for version in [V1, V2] {
        assert_eq!(compare(version, 0, |_, _| {}), SEEDS);
    }
}

#[test]
fn scanner_equals_prost_in_any_field_order_with_repeated_unpacked_and_unknown_fields() {
    for (version, liberties) in [(V1, 4), (V1, 50), (V2, 4), (V2, 50)] {
        assert_eq!(compare(version, liberties, |_, _| {}), SEEDS);
    }
}

#[test]
fn scanner_accepts_and_refuses_the_same_damaged_bytes_as_prost() {
    for (version, liberties) in [(V1, 0), (V1, 20), (V2, 0), (V2, 20)] {
        let valid = compare(version, liberties, mutate);
        assert!((SEEDS / 10..SEEDS * 9 / 10).contains(&valid), "both outcomes must be common, but {valid} are valid");
    }
}

/// The scanner keeps a label that the entry before had at the same position.
#[test]
fn scanner_equals_prost_on_entries_that_share_most_labels() {
    for seed in 0..500 {
        let (mut rng, mut labels) = (Rng::with_seed(seed), Vec::new());
        let label =
            |rng: &mut Rng| Label::new(["a", "b"][rng.usize(..2)], "v".repeat([0, 1, 2, 30, 200][rng.usize(..5)]));
        let entry = |time_ms| {
            let count = if rng.u8(..4) == 0 { rng.usize(..40) } else { labels.len() };
            labels.resize_with(count, || Label::new("name", rng.u8(..2).to_string()));
            labels.iter_mut().for_each(|own| *own = if rng.u8(..30) == 0 { label(&mut rng) } else { own.clone() });
            let exemplars = Vec::from_iter(
                (rng.u8(..9) == 0)
                    .then(|| Exemplar { labels: vec![label(&mut rng); rng.usize(..40)], ..Exemplar::default() }),
            );
            TimeSeries { labels: labels.clone(), exemplars, ..TimeSeries::floats(&[], [(time_ms, 1.0)]) }
        };
        let message = WriteRequest::new((1..30).map(entry)).encode_to_vec();
        let scanned = record(&mut WriteScanner::default(), V1, &message).unwrap().events;
        assert_eq!(Some(scanned), expected(V1, &message), "seed {seed}");
    }
}
