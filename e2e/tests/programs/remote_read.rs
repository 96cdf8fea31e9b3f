//! Remote read with our own client, for what no real reader shows.

use serde_json::json;
use tenantstore_e2e::messages::{Query, ReadHints, TimeSeries};
use tenantstore_e2e::{ReadKind, Series, Store, equal};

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
