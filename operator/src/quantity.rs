//! Kubernetes quantities as numbers. Unlike a size, one may be a fraction, as CPU is.

use serde_json::Value;

/// The number that a quantity stands for, or `None` if it is not one.
pub fn amount(quantity: &Value) -> Option<f64> {
    let text = quantity.as_str()?;
    let number = text.trim_end_matches(char::is_alphabetic);
    let power_among = |units: [&str; 6], unit| Some(units.iter().position(|known| *known == unit)? as i32 + 1);
    let factor = match &text[number.len()..] {
        "" => 1.0,
        "m" => 1e-3,
        unit if unit.ends_with('i') => 1024f64.powi(power_among(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"], unit)?),
        unit => 1000f64.powi(power_among(["k", "M", "G", "T", "P", "E"], unit)?),
    };
    Some(number.parse::<f64>().ok()? * factor)
}
