//! Compression and CORS.

use super::*;
use flate2::read::{GzDecoder, ZlibDecoder};
use std::io::Read;

#[test]
fn answers_are_compressed_as_the_client_asks() {
    let server = Setup::small().start();
    push_numbered(&server, 3000);
    let start = second(0);
    let look_ups = ["labels", "label/n/values", "series?match[]=m", "metadata", "status/tsdb", "search/label_names"];
    let requests = look_ups.map(|route| Request::get(&format!("/api/v1/{route}"))).into_iter().chain([
        instant("1", 0, &[]),
        range("sin(m + time())", 9, "1"),
        Request::get(&format!("/api/v1/query_exemplars?query=m&start={start}")),
    ]);
    for request in requests {
        let plain = server.call(&request).expect(200);
        assert_eq!((plain.header("Content-Encoding"), plain.header("Vary")), (None, Some("Accept-Encoding")));
        for (accepted, used) in
            [("br, GZIP, deflate", Some("gzip")), ("gzip;q=0, deflate", Some("deflate")), ("br", None)]
        {
            let response = server.call(&request.clone().header("Accept-Encoding", accepted)).expect(200);
            assert_eq!(response.header("Content-Encoding"), used);
            let (body, mut text) = (&response.body[..], Vec::new());
            match used {
                Some("gzip") => GzDecoder::new(body).read_to_end(&mut text),
                Some(_) => ZlibDecoder::new(body).read_to_end(&mut text),
                None => { body }.read_to_end(&mut text),
            }
            .unwrap();
            assert!(text == plain.body, "{} as {used:?}", request.path);
        }
    }
}

#[test]
fn only_a_named_origin_may_read_and_only_with_its_token() {
    const NAMED: &str = "https://perses.example.com";
    let server = Setup::default().spec("{}").file("read-token-file", "r").file("admin-token-file", "a").start();
    let call = |request: Request, origin| {
        let response = server.call(&request.header("Origin", origin));
        assert_eq!(response.header("Access-Control-Allow-Credentials"), None);
        (response.status, response.header("Access-Control-Allow-Origin") == Some(origin))
    };
    let (preflight, query) = (|path| Request::new("OPTIONS", path, ""), || instant("1", 0, &[]));
    assert_eq!(
        [call(preflight("/api/v1/query"), NAMED), call(query().bearer("r"), NAMED)],
        [(401, false), (200, false)]
    );

    reconfigure(&server, &format!("{{query: {{corsOrigins: ['{NAMED}']}}}}"));
    for (request, origin, expected) in [
        (preflight("/api/v1/query"), NAMED, (204, true)),
        (preflight("/api/v1/label/a/values"), NAMED, (204, true)),
        (query().bearer("r"), NAMED, (200, true)),
        (query(), NAMED, (401, true)),
        (preflight("/api/v1/query"), "https://perses.example.com.test", (401, false)),
        (query().bearer("r"), "http://perses.example.com", (200, false)),
        (preflight("/api/v1/admin/flush"), NAMED, (401, false)),
        (Request::get("/page/overview").bearer("r"), NAMED, (200, false)),
    ] {
        assert_eq!(call(request.clone(), origin), expected, "{} from {origin}", request.path);
    }
}
