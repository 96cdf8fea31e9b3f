//! Decoding of read requests.

use fastrand::Rng;
use tenantstore_chunks::TimeRange;
use tenantstore_remote::ResponseType::{Samples, Streamed};
use tenantstore_remote::messages::{self, Message, Query, ReadHints};
use tenantstore_remote::{ReadQuery, ReadRequest};

use tenantstore_oracle::generate::{READ, Writer, mutate};
use tenantstore_oracle::meaning::meaning;

fn decode(queries: Vec<Query>, accepted: &[i32]) -> Result<ReadRequest, String> {
    let request = messages::ReadRequest { queries, accepted_response_types: accepted.to_vec() };
    ReadRequest::decode(&request.encode_to_vec()).map_err(|error| error.to_string())
}

#[test]
fn decoder_equals_prost_in_any_field_order_and_on_damaged_bytes() {
    let mut valid = 0;
    for seed in 0..20_000 {
        let mut rng = Rng::with_seed(seed);
        let mut message = Writer { liberties: rng.u8(..50), rng: &mut rng }.message(READ);
        if seed % 2 == 0 {
            mutate(&mut rng, &mut message);
        }
        let decoded = ReadRequest::decode(&message).ok();
        valid += usize::from(decoded.is_some());
        match messages::ReadRequest::decode(&*message) {
            Ok(request) => assert_eq!(decoded, meaning(request), "seed {seed}"),
            // Hints that change no answer are skipped unread, so only prost sees damage in them.
            Err(error) => assert!(decoded.is_none() || error.to_string().contains("ReadHints"), "seed {seed}: {error}"),
        }
    }
    assert!((5_000..15_000).contains(&valid), "both outcomes must be common, but {valid} are valid");
}

#[test]
fn the_first_known_response_type_wins() {
    for (accepted, response) in [(&[][..], Samples), (&[1, 0], Streamed), (&[0, 1], Samples), (&[7, 1], Streamed)] {
        assert_eq!(decode(vec![], accepted).unwrap().response, response, "{accepted:?}");
    }
    assert!(decode(vec![], &[7]).unwrap_err().contains("accepts neither SAMPLES"));
}

#[test]
fn hints_override_the_range_if_they_have_one() {
    for (hinted, range) in [((15, 30), TimeRange::new(15, 30)), ((0, 0), TimeRange::new(10, 20))] {
        let hints = ReadHints { func: "series".into(), start_ms: hinted.0, end_ms: hinted.1, ..ReadHints::default() };
        let request = decode(vec![Query { hints: Some(hints), ..Query::new(10, 20, []) }], &[]).unwrap();
        assert_eq!(request.queries, [ReadQuery { range, matchers: vec![], series_only: true }]);
    }
}

#[test]
fn errors_name_an_unknown_matcher_type_and_a_flood_of_queries() {
    let odd = Query::new(0, 0, [messages::LabelMatcher::new(4, "a", "b")]);
    assert_eq!(decode(vec![odd], &[]).unwrap_err(), "malformed protobuf: matcher type 4 does not exist at byte 4");
    assert!(decode(vec![Query::default(); 65_537], &[]).unwrap_err().contains("more than 65536 queries and matchers"));
}
