//! Remote read with our own client, for what no real reader shows.

use serde_json::json;
use tenantstore_chunks::{Encoding, TimeRange};
use tenantstore_e2e::messages::{self, Query, ReadHints, TimeSeries, WriteRequest, v2};
use tenantstore_e2e::{Api, ReadKind, Series, Store, equal};

use crate::fixtures::{metric, minutes_ago, stored_floats};

#[test]
fn external_labels_leave_the_result_sorted_and_each_label_set_in_it_once() {
    let (store, time_ms) = (Store::with_spec(json!({ "externalLabels": { "site": "quay" } })), minutes_ago(5));
    let extra_labels: [&[_]; 4] = [&[], &[("a", "b")], &[("site", "quay")], &[("site", "dock")]];
    let series = extra_labels.iter().zip(0..).map(|(labels, index)| {
        TimeSeries::floats(&[&[("__name__", "m")], *labels].concat(), [(time_ms + index, index as f64)])
    });
    store.write(series).expect(204);

    let expected = [
        ("__name__=m,a=b,site=quay".to_owned(), vec![(time_ms + 1, 1.0)]),
        ("__name__=m,site=dock".to_owned(), vec![(time_ms + 3, 3.0)]),
        ("__name__=m,site=quay".to_owned(), vec![(time_ms, 0.0), (time_ms + 2, 2.0)]),
    ];
    assert_eq!(stored_floats(&store), expected);
    store.flush();
    assert_eq!(stored_floats(&store), expected);
    let on_the_quay = store.read(ReadKind::Streamed, Query::new(0, i64::MAX, [equal("site", "quay")]));
    assert_eq!(on_the_quay.iter().map(Series::identity).collect::<Vec<_>>(), [&*expected[0].0, &*expected[2].0]);
}

#[test]
fn xor2_and_start_timestamps_go_only_to_a_user_agent_that_reads_them() {
    let (store, time_ms) = (Store::with_spec(json!({ "chunks": { "floatEncoding": "xor2" } })), minutes_ago(5));
    let samples: Vec<_> = (0..300).map(|step| (time_ms + step, step as f64)).collect();
    let mut request =
        v2::Request::from(&WriteRequest::new([TimeSeries::floats(&[("__name__", "m")], samples.clone())]));
    request.timeseries[0].samples.iter_mut().for_each(|sample| sample.start_timestamp = time_ms - 7);
    store.write_v2(&request).expect(204);

    for (agent, encoding, start_ms) in [
        ("Prometheus/3.11.0", Encoding::Xor2, time_ms - 7),
        ("Prometheus/3.10.2", Encoding::Xor, 0),
        ("Thanos/0.43.0", Encoding::Xor, 0),
    ] {
        let response = store.post(Api::READ, &[("User-Agent", agent)], &ReadKind::Streamed.request(&[metric("m")]));
        let frames = messages::from_frames(&response.expect(200).body).unwrap();
        let chunked = &frames[0].chunked_series[0];
        assert!(chunked.chunks.iter().all(|chunk| chunk.encoding == encoding as i32), "{agent}");
        let series = Series::from_chunks(chunked, TimeRange::ALL);
        assert_eq!(series.floats(), samples, "{agent}");
        assert!(series.points.iter().all(|point| point.start_ms == start_ms), "{agent}");
    }
}

#[test]
fn each_query_of_a_request_is_answered_by_its_own_range_and_hints() {
    let (store, time_ms) = (Store::start(), minutes_ago(5));
    let samples: Vec<_> = (0..4).map(|step| (time_ms + step, step as f64)).collect();
    store.write([TimeSeries::floats(&[("__name__", "m")], samples.clone())]).expect(204);
    let queries = [
        Query::new(time_ms + 1, time_ms + 2, [equal("__name__", "m")]),
        metric("absent"),
        Query { hints: Some(ReadHints { func: "series".into(), ..ReadHints::default() }), ..metric("m") },
        Query { hints: Some(ReadHints { start_ms: 1, end_ms: 2, ..ReadHints::default() }), ..metric("m") },
    ];
    for kind in ReadKind::ALL {
        let results = store.read_many(kind, &queries);
        let floats: Vec<Vec<_>> = results.iter().map(|result| result.iter().map(Series::floats).collect()).collect();
        assert_eq!(floats, [vec![samples[1..3].to_vec()], vec![], vec![vec![]], vec![]], "{kind:?}");
    }
}
