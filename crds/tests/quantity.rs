//! Quantities mean what they mean to Kubernetes.

use tenantstore_crds::{Amount, Size};

fn amount(text: &str) -> Amount {
    Amount::parse(text).unwrap_or_else(|| panic!("{text} is a quantity"))
}

#[test]
fn spellings_of_one_value_are_equal() {
    for spellings in [
        ["0.5", ".5", "500m", "5e-1"],
        ["1Gi", "1024Mi", "+1073741824", "1073741824."],
        ["0.1Gi", "107374182400m", "107374182.4", "102.4Mi"],
        ["0.0005", "500u", "500000n", "0.5m"],
        ["1E", "1E18", "1e+18", "1000P"],
    ] {
        assert_eq!(spellings.map(amount), [amount(spellings[0]); 4], "{spellings:?}");
    }
}

#[test]
fn amounts_are_ordered_by_value() {
    assert!(["-1", "0", "1n", "999m", "1", "1G", "1Gi", "8Ei"].map(amount).is_sorted_by(|a, b| a < b));
    assert_eq!(["-1", "2500m", "1.5Ki", "99Ei"].map(|text| amount(text).whole()), [0, 2, 1536, u64::MAX]);
    assert_eq!(amount("2Ki"), Amount::from(2048));
}

#[test]
fn malformed_and_overflowing_text_is_no_quantity() {
    for text in ["", ".", "Gi", "2GB", "1K", "1 Gi", "1.2.3", ".-5", "1e", "1e3Gi", "1é", "NaN", "1e99", "1e999"] {
        assert_eq!(Amount::parse(text), None, "{text}");
    }
}

#[test]
fn a_size_accepts_only_the_spellings_that_the_api_server_does() {
    for text in ["+1", ".5Gi", "5.", "1.0000001Gi", "10e-1", "1e+3", "1e003", "2000000u", "2000000000n"] {
        assert!(amount(text).whole() >= 1 && text.parse::<Size>().is_err(), "{text}");
    }
}
