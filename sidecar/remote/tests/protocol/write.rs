//! What the scanner promises beyond reading protobuf.

use tenantstore_remote::WriteScanner;
use tenantstore_remote::WriteVersion::{self, V1, V2};
use tenantstore_remote::messages::{BucketSpan, Histogram, Label, Message, TimeSeries, WriteRequest, v2};

use tenantstore_oracle::events::{Event, Recorder, record};

fn scan(version: WriteVersion, message: &[u8]) -> Result<Recorder, String> {
    record(&mut WriteScanner::default(), version, message).map_err(|error| error.to_string())
}

/// The first entry takes the fast path, and the second the general one.
fn two_entries() -> WriteRequest {
    let labels = [("__name__", "kiln_heat")];
    WriteRequest::new([TimeSeries::floats(&labels, [(1, 1.0)]), TimeSeries::floats(&labels, [(2, 2.0), (3, 3.0)])])
}

#[test]
fn errors_name_the_cause_and_the_offset() {
    let cases: [(&[u8], &str); 9] = [
        (b"\x0a\x05\x0a", "field 1 runs past the end of its message at byte 0"),
        (b"\x0a\x00\x0a\x04\x12\x02\x09\x00", "field 1 runs past the end of its message at byte 6"),
        (b"\x0a\x04\x12\x02\x10\x80", "a varint is cut short or exceeds 64 bits at byte 5"),
        (b"\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02", "a varint is cut short or exceeds 64 bits at byte 1"),
        (b"\x0a\x04\x0a\x02\x10\x01", "field 2 has the wrong wire type at byte 4"),
        (b"\x0a\x00\x00", "a field has no valid number at byte 2"),
        (b"\x17", "wire type 7 does not exist at byte 0"),
        (b"\x33\x3c", "group 7 ends without having started at byte 1"),
        (&[0x33; 100_000], "groups nest more than 64 deep at byte 64"),
    ];
    for (message, cause) in cases {
        assert_eq!(scan(V1, message).unwrap_err(), format!("malformed protobuf: {cause}"));
    }
}

#[test]
fn a_body_of_the_other_version_is_refused_and_not_taken_for_an_empty_one() {
    let as_v1 = scan(V1, &v2::Request::from(&two_entries()).encode_to_vec()).unwrap_err();
    assert!(as_v1.contains("is remote write 2.0") && as_v1.contains(v2::CONTENT_TYPE), "{as_v1}");
    let as_v2 = scan(V2, &two_entries().encode_to_vec()).unwrap_err();
    assert!(as_v2.contains("is remote write 1.0"), "{as_v2}");
}

#[test]
fn references_to_one_symbol_are_one_slice_of_the_message() {
    let message = v2::Request::from(&two_entries()).encode_to_vec();
    let address = |text: &[u8]| message.windows(text.len()).find(|window| *window == text).unwrap().as_ptr().addr();
    assert_eq!(scan(V2, &message).unwrap().addresses, [[address(b"__name__"), address(b"kiln_heat")]; 2]);
}

#[test]
fn an_unusable_entry_is_reported_with_its_samples_and_the_others_go_on() {
    type Spoil = fn(&mut v2::TimeSeries);
    let cases: [(Spoil, u32, &str); 5] = [
        (|entry| entry.labels_refs[0] = 3, 1, "an entry refers to symbol 3, but the table has 3 symbols"),
        (|entry| entry.labels_refs.push(1), 1, "an entry of \"kiln_heat\" has an odd number of label references"),
        (|entry| entry.samples.clear(), 0, "an entry of \"kiln_heat\" has no sample, histogram or exemplar"),
        (
            |entry| entry.metadata = Some(v2::Metadata { unit_ref: 9, ..Default::default() }),
            1,
            "an entry of \"kiln_heat\" refers to symbol 9, but the table has 3 symbols",
        ),
        (
            |entry| entry.exemplars.push(v2::Exemplar { labels_refs: vec![1], ..Default::default() }),
            0,
            "an exemplar has an odd number of label references",
        ),
    ];
    let intact = scan(V2, &v2::Request::from(&two_entries()).encode_to_vec()).unwrap().events;
    for (spoil, samples, problem) in cases {
        let mut request = v2::Request::from(&two_entries());
        spoil(&mut request.timeseries[0]);
        let recorder = scan(V2, &request.encode_to_vec()).unwrap();
        assert_eq!(recorder.problems, [problem]);
        assert!(recorder.events.ends_with(&[&[Event::Invalid { samples }], &intact[2..]].concat()), "{recorder:?}");
    }
}

#[test]
fn the_labels_of_one_entry_are_bounded() {
    for (labels, accepted) in [(65_536, true), (65_537, false)] {
        let mut request = two_entries();
        request.timeseries[0].labels = vec![Label::new("a", "b"); labels];
        for (version, message) in [(V1, request.encode_to_vec()), (V2, v2::Request::from(&request).encode_to_vec())] {
            let error = scan(version, &message).err();
            assert_eq!(error.is_none(), accepted, "{version:?} with {labels} labels");
            assert!(error.is_none_or(|error| error.contains("more than 65536 labels")));
        }
    }
}

#[test]
fn every_list_of_a_histogram_is_bounded() {
    for (length, accepted) in [(65_536, true), (65_537, false)] {
        let (spans, empty) = (vec![BucketSpan::default(); length], Histogram::default);
        for histogram in [
            Histogram { positive_deltas: vec![0; length], ..empty() },
            Histogram { negative_deltas: vec![0; length], ..empty() },
            Histogram { positive_counts: vec![0.0; length], ..empty() },
            Histogram { negative_counts: vec![0.0; length], ..empty() },
            Histogram { positive_spans: spans.clone(), ..empty() },
            Histogram { negative_spans: spans.clone(), ..empty() },
            Histogram { custom_values: vec![0.0; length], ..empty() },
        ] {
            let request = WriteRequest::new([TimeSeries::histograms(&[("__name__", "h")], [histogram])]);
            let error = scan(V1, &request.encode_to_vec()).err();
            assert_eq!(error.is_none(), accepted);
            assert!(error.is_none_or(|error| error.contains("more than 65536 buckets")));
        }
    }
}

#[test]
fn the_table_of_symbols_is_bounded() {
    let empty_symbol = v2::Request { symbols: vec![Vec::new()], timeseries: Vec::new() }.encode_to_vec();
    assert!(scan(V2, &empty_symbol.repeat(1 << 22)).is_ok());
    let too_many = empty_symbol.repeat((1 << 22) + 1);
    // An unknown field first takes the scanner off its fast path.
    for message in [[&[0x78, 0], &too_many[..]].concat(), too_many] {
        assert!(scan(V2, &message).err().unwrap().contains("more than 4194304 symbols"));
    }
}
