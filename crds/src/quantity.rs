//! Parses Kubernetes quantities, such as `500m`, `1.5Gi` and `2e3`.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

/// The suffixes that multiply, largest first.
pub(crate) const MULTIPLES: [(&str, u64); 12] = [
    ("Ei", 1 << 60),
    ("E", 10u64.pow(18)),
    ("Pi", 1 << 50),
    ("P", 10u64.pow(15)),
    ("Ti", 1 << 40),
    ("T", 10u64.pow(12)),
    ("Gi", 1 << 30),
    ("G", 10u64.pow(9)),
    ("Mi", 1 << 20),
    ("M", 10u64.pow(6)),
    ("Ki", 1 << 10),
    ("k", 1000),
];

/// Kubernetes keeps this many decimal places.
const DECIMALS: i32 = 9;
const ONE: i128 = 10i128.pow(DECIMALS as u32);

/// The value of a quantity, exact to nine decimal places. Two spellings of one value are equal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount(i128);

impl Amount {
    /// Nothing.
    pub const ZERO: Self = Self(0);

    /// The value of `quantity`, or `None` if it is malformed or too large to hold.
    pub fn of(quantity: &Quantity) -> Option<Self> {
        Self::parse(&quantity.0)
    }

    /// [`Self::of`] for a quantity's text.
    pub fn parse(text: &str) -> Option<Self> {
        let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let (factor, exponent): (u64, i8) = match (suffix, MULTIPLES.iter().find(|(unit, _)| *unit == suffix)) {
            (_, Some(&(_, factor))) => (factor, 0),
            ("", _) => (1, 0),
            ("m", _) => (1, -3),
            ("u", _) => (1, -6),
            ("n", _) => (1, -9),
            _ => (1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
        };
        let digits = format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(factor.into())?;
        let shift = (DECIMALS + i32::from(exponent)).checked_sub(fraction.len().try_into().ok()?)?;
        let scale = 10i128.checked_pow(shift.unsigned_abs())?;
        Some(Self(if shift < 0 { digits / scale } else { digits.checked_mul(scale)? }))
    }

    /// The value without its fraction, clamped to the range of a `u64`.
    pub fn whole(self) -> u64 {
        (self.0 / ONE).clamp(0, u64::MAX.into()) as u64
    }
}

impl From<u64> for Amount {
    fn from(whole: u64) -> Self {
        Self(i128::from(whole) * ONE)
    }
}
