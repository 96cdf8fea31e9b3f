//! Counts, durations and sizes as people type them.
//!
//! Each type parses a value and carries the CEL rule by which the API server accepts the same ones.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::{Value, json};

use crate::quantity::{Amount, MULTIPLES};

/// A value that its field does not accept. The text says what would be accepted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidValue(String);

/// Reads a number or a string through the type's `FromStr`.
fn parse_scalar<'de, D: Deserializer<'de>, T: FromStr<Err = InvalidValue>>(deserializer: D) -> Result<T, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) => text.parse(),
        other => other.to_string().parse(),
    }
    .map_err(D::Error::custom)
}

fn int_or_string(if_int: &str, if_string: &str, message: &str) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "x-kubernetes-validations": [{"rule": format!("type(self) == int ? {if_int} : {if_string}"), "message": message}],
    })
}

/// Splits off the leading digits, of which there must be between one and `most`.
fn leading_digits(text: &str, most: usize) -> Option<(u64, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    (digits.len() <= most).then_some((digits.parse().ok()?, rest))
}

/// A whole number from `MIN` to `MAX`. It may be quoted, as templates tend to leave it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Count<const MIN: u32, const MAX: u32>(pub(crate) u32);

impl<const MIN: u32, const MAX: u32> Count<MIN, MAX> {
    /// The number.
    pub fn get(self) -> u32 {
        self.0
    }

    /// The number, for a type whose `MAX` fits.
    pub fn get_u16(self) -> u16 {
        const { assert!(MAX <= u16::MAX as u32) };
        self.0 as u16
    }

    fn help() -> String {
        format!("must be a whole number from {MIN} to {MAX}")
    }
}

impl<const MIN: u32, const MAX: u32> FromStr for Count<MIN, MAX> {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        match leading_digits(text, 9) {
            Some((number, "")) if (MIN.into()..=MAX.into()).contains(&number) => Ok(Self(number as u32)),
            _ => Err(InvalidValue(Self::help())),
        }
    }
}

impl<'de, const MIN: u32, const MAX: u32> Deserialize<'de> for Count<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_scalar(deserializer)
    }
}

impl<const MIN: u32, const MAX: u32> JsonSchema for Count<MIN, MAX> {
    fn schema_name() -> Cow<'static, str> {
        format!("Count{MIN}To{MAX}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let in_range = format!("int(self) >= {MIN} && int(self) <= {MAX}");
        int_or_string(&in_range, &format!("self.matches('^[0-9]{{1,9}}$') && {in_range}"), &Self::help())
    }
}

/// Serde through `Display` and `FromStr`, and the given schema.
macro_rules! textual {
    ($type:ident, $schema:expr) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                parse_scalar(deserializer)
            }
        }

        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    };
}

/// A duration in Prometheus's syntax, such as `90s`, `1h30m` or `15d`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Period(pub Duration);

const DAY_MS: u64 = 86_400_000;
/// Name, milliseconds and most digits, in the order in which units must come. The digits keep any sum within an `i64`.
const PERIOD_UNITS: [(&str, u64, usize); 7] = [
    ("y", 365 * DAY_MS, 3),
    ("w", 7 * DAY_MS, 9),
    ("d", DAY_MS, 9),
    ("h", 3_600_000, 9),
    ("m", 60_000, 9),
    ("s", 1000, 9),
    ("ms", 1, 9),
];
const PERIOD_HELP: &str =
    "must be a duration such as 90s, 1h30m or 15d: whole numbers with the units y, w, d, h, m, s, ms, in that order";

impl FromStr for Period {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let (mut rest, mut total_ms) = (text, 0);
        for (unit, unit_ms, most_digits) in PERIOD_UNITS {
            if let Some((number, tail)) = leading_digits(rest, most_digits)
                && let Some(tail) = tail.strip_prefix(unit)
                && !tail.starts_with(char::is_alphabetic)
            {
                total_ms += number * unit_ms;
                rest = tail;
            }
        }
        if text == "0" || (rest.is_empty() && !text.is_empty()) {
            Ok(Self(Duration::from_millis(total_ms)))
        } else {
            Err(InvalidValue(PERIOD_HELP.into()))
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest_ms = self.0.as_millis();
        if rest_ms == 0 {
            return f.write_str("0s");
        }
        // Days read better than years and weeks, which serve only where days would need too many digits.
        let first_unit = if rest_ms < 1_000_000_000 * u128::from(DAY_MS) { 2 } else { 0 };
        for &(unit, unit_ms, most_digits) in &PERIOD_UNITS[first_unit..] {
            let number = (rest_ms / u128::from(unit_ms)).min(10u128.pow(most_digits as u32) - 1);
            if number > 0 {
                write!(f, "{number}{unit}")?;
                rest_ms -= number * u128::from(unit_ms);
            }
        }
        Ok(())
    }
}

textual!(Period, {
    let units: String = PERIOD_UNITS.iter().map(|(unit, _, digits)| format!("([0-9]{{1,{digits}}}{unit})?")).collect();
    let rule = format!("self != '' && self.matches('^(0|{units})$')");
    json_schema!({"type": "string", "maxLength": 80, "x-kubernetes-validations": [{"rule": rule, "message": PERIOD_HELP}]})
});

/// A number of bytes, written as a Kubernetes quantity or a plain integer. A fraction of a byte is dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub(crate) u64);

const EXBIBYTE: u64 = 1 << 60;
const SIZE_HELP: &str = "must be a size such as 512Mi, 10Gi or 1000000, of at least one byte and under 1Ei";
const SIZE_IF_INT: &str = "self >= 1 && self < 1152921504606846976";
const SIZE_IF_STRING: &str = "self.matches('^[0-9]{1,19}([.][0-9]{1,6})?([KMGTPE]i|[mkMGTPE]|[eE][0-9]{1,2})?$') \
    && !quantity(self).isLessThan(quantity('1')) && quantity(self).isLessThan(quantity('1Ei'))";

impl Size {
    /// The number of bytes.
    pub fn bytes(self) -> u64 {
        self.0
    }

    /// Accepts the spellings that [`SIZE_IF_STRING`] does, which are fewer than a quantity's.
    fn parse_bytes(text: &str) -> Option<u64> {
        let (_, mut suffix) = leading_digits(text, 19)?;
        if let Some(decimals) = suffix.strip_prefix('.') {
            suffix = leading_digits(decimals, 6)?.1;
        }
        let is_allowed = suffix.len() <= 3 && !suffix.contains(['+', '-', 'u', 'n']);
        Amount::parse(text).filter(|_| is_allowed).map(Amount::whole)
    }
}

impl FromStr for Size {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let bytes = Self::parse_bytes(text).filter(|bytes| (1..EXBIBYTE).contains(bytes));
        bytes.map(Self).ok_or_else(|| InvalidValue(SIZE_HELP.into()))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match MULTIPLES.iter().find(|(_, factor)| self.0 >= *factor && self.0.is_multiple_of(*factor)) {
            Some((unit, factor)) => write!(f, "{}{unit}", self.0 / factor),
            None => write!(f, "{}", self.0),
        }
    }
}

textual!(Size, int_or_string(SIZE_IF_INT, SIZE_IF_STRING, SIZE_HELP));

/// A [`Size`] that is never meant to be tiny. A small number without a unit, such as `50`, is refused as a slip.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LargeSize(pub(crate) u64);

const LEAST_WITHOUT_UNIT: u64 = 100_000;
const UNIT_HELP: &str = "needs a unit, as in 50Mi or 50Gi: a plain number counts bytes, and m means thousandths of one";

impl LargeSize {
    /// The number of bytes.
    pub fn bytes(self) -> u64 {
        self.0
    }

    /// Adds the rule on units to the schema of a size.
    fn demand_unit(mut schema: Schema) -> Schema {
        let rule = format!(
            "type(self) == int ? self < 1 || self >= {LEAST_WITHOUT_UNIT} \
             : !self.matches('^[0-9.]+(m|[eE][0-9]{{1,2}})?$') || !isQuantity(self) \
             || !quantity(self).isLessThan(quantity('{LEAST_WITHOUT_UNIT}'))"
        );
        if let Some(Value::Array(rules)) = schema.get_mut("x-kubernetes-validations") {
            rules.push(json!({"rule": rule, "message": UNIT_HELP}));
        }
        schema
    }
}

impl FromStr for LargeSize {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let has_unit = MULTIPLES.iter().any(|(unit, _)| text.ends_with(unit));
        if !has_unit && Size::parse_bytes(text).is_some_and(|bytes| bytes < LEAST_WITHOUT_UNIT) {
            return Err(InvalidValue(UNIT_HELP.into()));
        }
        text.parse().map(|Size(bytes)| Self(bytes))
    }
}

impl fmt::Display for LargeSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 < LEAST_WITHOUT_UNIT && !self.0.is_multiple_of(1000) && !self.0.is_multiple_of(1024) {
            return write!(f, "{}.{:03}k", self.0 / 1000, self.0 % 1000);
        }
        Size(self.0).fmt(f)
    }
}

textual!(LargeSize, LargeSize::demand_unit(int_or_string(SIZE_IF_INT, SIZE_IF_STRING, SIZE_HELP)));

/// How much of its volume a store may fill.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RetentionSize {
    /// A fixed number of bytes.
    Bytes(u64),
    /// A share of the volume, from 1 to 99.
    PercentOfVolume(u8),
}

const RETENTION_SIZE_HELP: &str = "must be a size such as 512Mi or 10Gi, or a share of the volume from 1% to 99%";

impl FromStr for RetentionSize {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        match (leading_digits(text, 2), text.parse()) {
            (Some((percent, "%")), _) if !text.starts_with('0') => Ok(Self::PercentOfVolume(percent as u8)),
            (_, Ok(LargeSize(bytes))) => Ok(Self::Bytes(bytes)),
            (_, Err(error)) if error.0 == UNIT_HELP => Err(error),
            _ => Err(InvalidValue(RETENTION_SIZE_HELP.into())),
        }
    }
}

impl fmt::Display for RetentionSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bytes(bytes) => LargeSize(bytes).fmt(f),
            Self::PercentOfVolume(percent) => write!(f, "{percent}%"),
        }
    }
}

textual!(RetentionSize, {
    let if_string = format!("self.matches('^[1-9][0-9]?%$') || {SIZE_IF_STRING}");
    LargeSize::demand_unit(int_or_string(SIZE_IF_INT, &if_string, RETENTION_SIZE_HELP))
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_add_their_units() {
        for (text, ms) in [("0", 0), ("90s", 90_000), ("1h30m", 5_400_000), ("5ms", 5), ("1m5ms", 60_005)] {
            assert_eq!(text.parse(), Ok(Period(Duration::from_millis(ms))), "{text}");
        }
        assert_eq!("1y2w".parse::<Period>().unwrap().to_string(), "379d");
    }

    #[test]
    fn the_longest_duration_fits_a_timestamp_and_prints_as_it_parses() {
        let text: String = PERIOD_UNITS.iter().map(|(unit, _, digits)| "9".repeat(*digits) + unit).collect();
        let longest: Period = text.parse().unwrap();
        assert!(longest.0.as_millis() < i64::MAX as u128 / 8);
        assert_eq!(longest.to_string().parse(), Ok(longest));
    }

    #[test]
    fn sizes_mean_what_they_mean_to_kubernetes() {
        let sizes = [("1", 1), ("1k", 1000), ("1.5Gi", 3 << 29), ("2e3", 2000), ("1E", 10u64.pow(18)), ("2500m", 2)];
        for (text, bytes) in sizes {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
        assert_eq!(Size(3 << 29).to_string(), "1536Mi");
    }

    #[test]
    fn a_tiny_size_with_a_unit_prints_with_one() {
        for (text, printed) in [("1.5k", "1.500k"), ("0.001k", "0.001k"), ("40Ki", "40Ki"), ("100000", "100k")] {
            assert_eq!(text.parse::<LargeSize>().unwrap().to_string(), printed);
        }
    }

    #[test]
    fn any_text_is_refused_or_prints_as_it_parses() {
        fn check<T: FromStr<Err = InvalidValue> + fmt::Display + fmt::Debug + PartialEq>(text: &str) -> u32 {
            let Ok(value) = text.parse::<T>() else { return 0 };
            assert_eq!(value.to_string().parse(), Ok(value), "{text}");
            1
        }
        let pieces = ["0", "1", "99", "999999999", ".", "e", "E", "i", "Gi", "k", "m", "s", "w", "y", "%", "-", "é"];
        let mut random = fastrand::Rng::with_seed(1);
        let (mut periods, mut sizes) = (0, 0);
        for _ in 0..50_000 {
            let text: String = (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            periods += check::<Period>(&text);
            sizes += check::<RetentionSize>(&text);
        }
        assert!(periods > 500 && sizes > 500, "{periods} durations and {sizes} sizes parsed");
    }
}
