//! What is left of a deleted series in a real folder, in the answers and in the log.

use crate::program::{Folder, files_under};
use std::fs;
use tenantstore_remote::messages::{Exemplar, Label, TimeSeries};
use tenantstore_test_client::{Request, at};

const ADDRESS: &str = "a@example.com";

#[test]
fn a_deleted_address_is_in_no_answer_no_file_and_no_line_of_the_log() {
    let folder = Folder::new();
    let mut store = folder.serve(&[]);
    let mut series = TimeSeries::floats(&[("__name__", "logins"), ("user", ADDRESS)], [(at(0), 1.0)]);
    series.exemplars.push(Exemplar { labels: Label::list(&[("trace", "1")]), value: 1.0, timestamp: at(0) });
    store.call(&Request::push([series])).expect(204);
    let has_address = |bytes: &[u8]| bytes.windows(ADDRESS.len()).any(|part| part == ADDRESS.as_bytes());
    let holders = || {
        Vec::from_iter(
            files_under(&folder.path("data"))
                .into_iter()
                .filter(|file| has_address(&fs::read(file).unwrap_or_default())),
        )
    };
    assert!(!holders().is_empty());

    let selector = format!("logins{{user=\"{ADDRESS}\"}}");
    store.call(&Request::form("/api/v1/admin/tsdb/delete_series", &[("match[]", &selector)])).expect(204);
    store.call(&Request::form("/api/v1/admin/tsdb/clean_tombstones", &[])).expect(204);
    let logged = &store.process.logged("deleted series")[0];
    assert!(logged["series"] == 1 && logged["peer"].as_str().unwrap().starts_with("127.0.0.1:"), "{logged}");
    for _ in 0..2 {
        assert!(holders().is_empty() && !store.process.log().contains(ADDRESS), "{:?}", holders());
        for route in ["query_exemplars?query=logins", "label/user/values", "series?match[]=logins", "status/tsdb"] {
            assert!(!has_address(&store.get(&format!("/api/v1/{route}")).expect(200).body), "{route}");
        }
        store.stop();
        store = folder.serve(&[]);
    }
}
