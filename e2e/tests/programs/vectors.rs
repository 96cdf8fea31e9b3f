//! The request vectors over HTTP, against the answers that Prometheus gave to them.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tenantstore_e2e::messages::{self, Label, TimeSeries, WriteRequest, v2};
use tenantstore_e2e::{Api, ReadKind, Series, Store, everything};

use crate::fixtures::{assert_same_series, comparable};
use crate::start_timestamps::read_as;

/// Prometheus's recorded answer, changed where this store answers otherwise on purpose.
fn expected_answer(name: &str, mut answer: Value) -> Value {
    match name {
        // Prometheus rolls the whole of a 1.0 request back. We store the rest, in both versions.
        "v1-one-invalid-histogram" => answer["samples_stored"] = 1.into(),
        // Prometheus drops these samples and reports success. We never answer 2xx for a sample that was refused.
        "v1-one-series-without-name" | "v1-unordered-samples" => answer["status"] = 400.into(),
        "v2-unordered-samples" => (answer["status"], answer["written"]["samples"]) = (400.into(), 1.into()),
        // Prometheus refuses an entry with only an exemplar, although it sends them. We accept it.
        "v2-exemplar-in-own-entry" => (answer["status"], answer["written"]["exemplars"]) = (204.into(), 1.into()),
        _ => {}
    }
    answer
}

/// The entries of a body, with their start timestamps.
fn entries(content_type: &str, body: &[u8]) -> Vec<Series> {
    if content_type != v2::CONTENT_TYPE {
        return messages::from_body::<WriteRequest>(body)
            .unwrap()
            .timeseries
            .iter()
            .map(Series::from_samples)
            .collect();
    }
    let request: v2::Request = messages::from_body(body).unwrap();
    let symbol = |reference: u32| &request.symbols[reference as usize];
    let entry = |entry: &v2::TimeSeries| {
        let mut series = Series::from_samples(&TimeSeries {
            labels: entry.labels_refs.chunks(2).map(|pair| Label::new(symbol(pair[0]), symbol(pair[1]))).collect(),
            histograms: entry.histograms.clone(),
            ..TimeSeries::floats(&[], entry.samples.iter().map(|sample| (sample.timestamp, sample.value)))
        });
        for point in &mut series.points {
            let float = entry.samples.iter().find(|sample| sample.timestamp == point.time_ms);
            let histogram = entry.histograms.iter().find(|histogram| histogram.timestamp == point.time_ms);
            point.start_ms = float.map(|it| it.start_timestamp).or(histogram.map(|it| it.start_timestamp)).unwrap();
        }
        series
    };
    request.timeseries.iter().map(entry).collect()
}

fn expected_series(name: &str, mut entries: Vec<Series>) -> Vec<Series> {
    if name.ends_with("one-invalid-histogram") || name.ends_with("one-series-without-name") {
        entries.truncate(1);
    } else if name.ends_with("unordered-samples") {
        // Only the first to arrive, which is the second in time.
        entries[0].points = vec![entries[0].points[1].clone()];
    }
    comparable(entries)
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn assert_exemplars_and_metadata(store: &Api, name: &str, vector: &Value) {
    let sent = list(&vector["series"]).flat_map(|entry| list(&entry["exemplars"]));
    let mut sent: Vec<_> = sent
        .map(|exemplar| {
            let labels = list(&exemplar["labels"]).map(|pair| (pair[0].as_str().unwrap(), pair[1].clone()));
            let bits = u64::from_str_radix(exemplar["v"].as_str().unwrap(), 16).unwrap();
            (exemplar["t"].as_i64().unwrap(), bits, Value::from_iter(labels))
        })
        .collect();
    let data = store.data("/api/v1/query_exemplars", &[("query", r#"{__name__=~".+"}"#)]);
    let mut kept: Vec<_> = (list(&data).flat_map(|series| list(&series["exemplars"])))
        .map(|exemplar| {
            let value: f64 = exemplar["value"].as_str().unwrap().parse().unwrap();
            let time_ms = (exemplar["timestamp"].as_f64().unwrap() * 1000.0).round() as i64;
            (time_ms, value.to_bits(), exemplar["labels"].clone())
        })
        .collect();
    sent.sort_by_key(|exemplar| exemplar.0);
    kept.sort_by_key(|exemplar| exemplar.0);
    assert_eq!(kept, sent, "exemplars of {name}");

    let of_families = list(&vector["metadata"]).map(|metadata| (&metadata["family"], metadata));
    let of_entries = list(&vector["series"]).filter_map(|entry| Some((&entry["labels"][0][1], entry.get("metadata")?)));
    let sent = of_families.chain(of_entries).map(|(family, metadata)| {
        let kind = ["unknown", "counter", "gauge", "histogram"][metadata["type"].as_u64().unwrap() as usize];
        (family.as_str().unwrap(), json!([{ "type": kind, "help": metadata["help"], "unit": metadata["unit"] }]))
    });
    assert_eq!(store.data("/api/v1/metadata", &[]), Value::from_iter(sent), "metadata of {name}");
}

#[test]
fn every_request_vector_is_answered_and_stored_as_expected_also_after_a_crash() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../sidecar/remote/tests/vectors/requests");
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().unwrap() == "json");
    assert_eq!(paths.len(), 21);

    for path in paths {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let vector: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        let (content_type, body) =
            (vector["content_type"].as_str().unwrap(), fs::read(path.with_extension("snappy")).unwrap());
        let mut store = Store::with_spec(json!({ "outOfOrderWindow": "0s", "retention": { "time": "100y" } }));
        let response = store.post(Api::WRITE, &[("Content-Type", content_type), ("Content-Encoding", "snappy")], &body);

        let stored: usize = store.read(ReadKind::Sampled, everything()).iter().map(|series| series.points.len()).sum();
        let mut answer = json!({ "status": response.status, "samples_stored": stored });
        if let (v2::CONTENT_TYPE, Some([samples, histograms, exemplars])) = (content_type, response.written()) {
            answer["written"] = json!({ "samples": samples, "histograms": histograms, "exemplars": exemplars });
        }
        assert_eq!(answer, expected_answer(name, vector["prometheus_response"].clone()), "{name}: {response:?}");

        let expected = expected_series(name, entries(content_type, &body));
        let check = |store: &Store| {
            assert_same_series(&comparable(read_as(store, "Prometheus/3.14.0")), &expected, name);
            assert_exemplars_and_metadata(store, name, &vector);
        };
        check(&store);
        store.crash_and_restart();
        check(&store);
    }
}
