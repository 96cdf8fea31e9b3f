//! Negotiation.

use tenantstore_chunks::EncodingSet;
use tenantstore_remote::WriteVersion::{V1, V2};
use tenantstore_remote::{Compression, WriteVersion, known_encodings};

#[test]
fn the_proto_parameter_picks_the_version() {
    assert_eq!(WriteVersion::from_content_type(None), Ok(V1));
    for (header, version) in [
        ("", Some(V1)),
        ("application/x-protobuf", Some(V1)),
        ("application/x-protobuf;", Some(V1)),
        ("application/vnd.google.protobuf", Some(V1)),
        ("application/x-protobuf;proto=prometheus.WriteRequest", Some(V1)),
        ("application/x-protobuf;proto=io.prometheus.write.v2.Request", Some(V2)),
        ("application/x-protobuf; proto=io.prometheus.write.v2.Request", Some(V2)),
        ("Application/X-Protobuf ; charset=utf-8;\tPROTO=\"io.prometheus.write.v2.Request\" ", Some(V2)),
        ("application/x-protobuf;proto=io.prometheus.write.v3.Request", None),
        ("application/x-protobuf;proto=", None),
        ("application/x-protobuf;io.prometheus.write.v2.Request", None),
        ("application/json", None),
        ("text/plain;proto=prometheus.WriteRequest", None),
    ] {
        assert_eq!(WriteVersion::from_content_type(Some(header.as_bytes())).ok(), version, "{header}");
    }
}

#[test]
fn snappy_is_the_default_and_zstd_the_only_other_encoding() {
    assert_eq!(Compression::from_header(None), Ok(Compression::Snappy));
    for (header, compression) in [
        ("Snappy", Some(Compression::Snappy)),
        (" zstd", Some(Compression::Zstd)),
        ("gzip", None),
        ("identity", None),
        ("snappy, zstd", None),
    ] {
        assert_eq!(Compression::from_header(Some(header.as_bytes())).ok(), compression, "{header}");
    }
}

#[test]
fn a_refusal_quotes_the_header_briefly_and_says_what_works() {
    let refusal = |header: &[u8]| Compression::from_header(Some(header)).unwrap_err().to_string();
    assert_eq!(refusal(b"a\n\xff"), r#"unsupported Content-Encoding "a\n\xff": use snappy or zstd"#);
    assert!(refusal(&[0xff; 10_000]).len() < 500);
}

#[test]
fn only_a_prometheus_that_is_new_enough_gets_the_encodings_with_start_timestamps() {
    let older = ["Prometheus/3.10.9", "Prometheus/3.2.0", "Prometheus/2.55.1", "Prometheus/", "Thanos/3.14.0", ""];
    for (agents, encodings) in [
        (&["Prometheus/3.14.0-rc.0", "Prometheus/3.100.2+ds1", "Prometheus/4.0.0"][..], EncodingSet::All),
        (&["Prometheus/3.11.0", "Prometheus/3.11.0-rc.0", "Prometheus/3.13.9"], EncodingSet::WithXor2),
        (&older, EncodingSet::Basic),
    ] {
        agents.iter().for_each(|agent| assert_eq!(known_encodings(agent.as_bytes()), encodings, "{agent}"));
    }
}
