//! Checks the encodings against chunks that Prometheus wrote. See `tests/vectors/README.md`.
//!
//! The cases ignore the size limit, which only code inside the crate can do.

use crate::*;
use serde_json::Value as Json;

fn list<'a>(json: &'a Json, field: &str) -> &'a [Json] {
    json[field].as_array().map_or(&[], Vec::as_slice)
}

fn float(json: &Json) -> f64 {
    f64::from_bits(u64::from_str_radix(json.as_str().unwrap(), 16).unwrap())
}

fn integer<T: TryFrom<i64, Error: std::fmt::Debug>>(json: &Json) -> T {
    json.as_i64().unwrap().try_into().unwrap()
}

fn histogram(json: &Json, kind: CountKind) -> Histogram {
    let count = |json: &Json| json.as_u64().map_or_else(|| Count::float(float(json)), Count::integer);
    let side = |name: &str| {
        let span = |pair: &Json| Span { offset: integer(&pair[0]), length: integer(&pair[1]) };
        let summed = list(json, &format!("{name}_deltas")).iter().scan(0, |total: &mut i64, delta| {
            *total += integer::<i64>(delta);
            Some(Count::integer(*total as u64))
        });
        Buckets {
            spans: list(json, &format!("{name}_spans")).iter().map(span).collect(),
            counts: summed.chain(list(json, &format!("{name}_counts")).iter().map(count)).collect(),
        }
    };
    let hint = match json["hint"].as_str().unwrap() {
        "reset" => ResetHint::Reset,
        "no_reset" => ResetHint::NoReset,
        "gauge" => ResetHint::Gauge,
        _ => ResetHint::Unknown,
    };
    Histogram {
        kind,
        hint,
        schema: integer(&json["schema"]),
        zero_threshold: float(&json["zero_threshold"]),
        zero_count: count(&json["zero_count"]),
        count: count(&json["count"]),
        sum: float(&json["sum"]),
        positive: side("pos"),
        negative: side("neg"),
        custom_bounds: list(json, "custom_values").iter().map(float).collect(),
    }
}

fn with_sample<T>(json: &Json, use_it: impl FnOnce(Sample<'_>) -> T) -> T {
    let kinds = [("h", CountKind::Integer), ("fh", CountKind::Float)];
    let held = kinds.iter().find_map(|(field, kind)| json.get(field).map(|json| histogram(json, *kind)));
    let value = held.as_ref().map_or_else(|| Value::Float(float(&json["v"])), Value::Histogram);
    use_it(Sample { time_ms: integer(&json["t"]), start_ms: json.get("st").map_or(0, integer), value })
}

fn check(file: &str, floats: FloatEncoding, cases: usize) {
    let text = std::fs::read_to_string(format!("{}/tests/vectors/{file}.jsonl", env!("CARGO_MANIFEST_DIR"))).unwrap();
    assert_eq!(text.lines().count(), cases);
    for line in text.lines() {
        let case: Json = serde_json::from_str(line).unwrap();
        let name = &case["name"];
        let (mut chunks, mut open) = (ChunkList::default(), None::<OpenChunk>);
        for (index, json) in list(&case, "samples").iter().enumerate() {
            with_sample(json, |sample| {
                let was_cut = open.as_mut().is_some_and(|chunk| !chunk.append_at_any_size(sample));
                assert_eq!(was_cut, case["actions"][index] == "cut", "{name}, sample {index}");
                if was_cut || open.is_none() {
                    open.iter().for_each(|full| chunks.push_open(full));
                    open = Some(OpenChunk::start(sample, floats, open.as_ref()));
                }
            });
        }
        chunks.push_open(&open.unwrap());

        let ours: Vec<_> =
            chunks.iter().map(|it| (it.encoding as u8, it.sample_count(), hex::encode(it.data))).collect();
        let theirs = list(&case, "chunks").iter().map(|chunk| {
            (integer(&chunk["encoding"]), integer(&chunk["num_samples"]), chunk["hex"].as_str().unwrap().to_owned())
        });
        assert_eq!(ours, theirs.collect::<Vec<_>>(), "{name}");

        let mut expected = list(&case, if case.get("decoded").is_some() { "decoded" } else { "samples" }).iter();
        let compare = |ours: Sample<'_>| with_sample(expected.next().unwrap(), |it| assert_eq!(ours, it, "{name}"));
        Merger::default().for_each(&chunks, TimeRange::ALL, compare).unwrap();
        assert_eq!(expected.len(), 0, "{name}");
    }
}

#[test]
fn xor_chunks_equal_prometheus() {
    check("xor", FloatEncoding::Xor, 98);
}

#[test]
fn xor2_chunks_equal_prometheus() {
    check("xor2", FloatEncoding::Xor2, 98);
}

#[test]
fn xor2_chunks_with_start_timestamps_equal_prometheus() {
    check("xor2-st", FloatEncoding::Xor2, 60);
}

#[test]
fn integer_histogram_chunks_equal_prometheus() {
    check("histogram", FloatEncoding::Xor, 90);
}

#[test]
fn float_histogram_chunks_equal_prometheus() {
    check("floathistogram", FloatEncoding::Xor, 83);
}

#[test]
fn histogram_chunks_with_start_timestamps_equal_prometheus() {
    check("histogram-st", FloatEncoding::Xor, 75);
}
