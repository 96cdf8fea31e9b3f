//! Short texts: durations, sizes, times, selectors, expressions, escaped names and headers. Each parser gets each
//! input.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use tenantstore_crds::{Count, Period, RetentionSize, Size};
use tenantstore_engine::Matcher;
use tenantstore_remote::{Compression, WriteVersion, known_encodings};

use crate::store::compiler;
use tenantstore::test_support::syntax;

pub(super) fn run(input: &[u8]) {
    let _ =
        (Compression::from_header(Some(input)), WriteVersion::from_content_type(Some(input)), known_encodings(input));
    let Ok(text) = str::from_utf8(input) else { return };
    reads_back::<Period>(text);
    reads_back::<Size>(text);
    reads_back::<RetentionSize>(text);
    if let Ok(count) = text.parse::<Count<0, 999_999_999>>() {
        assert_eq!(text.parse(), Ok(count.get()));
    }
    if let Some(time) = syntax::parse_time_ms(text).ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok()) {
        assert_eq!(syntax::parse_time_ms(&time.to_string()).ok(), Some(time.as_millisecond()));
    }
    syntax::unescape_name(text);
    let _ = syntax::selectors_in(text, &compiler());
    if let Ok(selector) = syntax::parse_selector_with(text, &compiler()) {
        let written = write_selector(&selector);
        assert_eq!(write_selector(&syntax::parse_selector(&written).unwrap()), written);
    }
}

fn reads_back<T: FromStr + Display + Debug + PartialEq>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse::<T>().ok(), Some(value));
    }
}

fn write_selector(selector: &[Matcher]) -> String {
    let escaped = |text: &str| text.bytes().map(|byte| format!("\\x{byte:02x}")).collect::<String>();
    let write = |matcher: &Matcher| {
        let operator = matcher.kind().symbol();
        format!("'{}'{operator}'{}',", escaped(matcher.name()), escaped(matcher.value()))
    };
    format!("{{{}}}", selector.iter().map(write).collect::<String>())
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let seeds = [
        "999y999999999w999999999d4h5m6s7ms",
        "1.5Gi",
        "12e3",
        "1500m",
        "80%",
        "1800000000.123",
        "2027-01-15T08:00:00.5+01:00",
        "U__a_2e_b__c",
        r#"up{job=~"a|b", "x.y"!='\u00e9\101\x41\n', c!~`\d`, "name",} # comment"#,
        r#"sum by (job) (rate(a{b="c"}[5m:1m] offset 1h)) or on () -1e3 * b @ 5"#,
        r#"application/x-protobuf; proto="io.prometheus.write.v2.Request""#,
        "Prometheus/3.11.0",
        "zstd",
    ];
    seeds.map(Vec::from).into()
}
