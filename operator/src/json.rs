//! JSON values, for the work that does not depend on a type: hashing, comparing and rendering as YAML.

use serde::Serialize;
use serde_json::Value;

pub fn to_json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("every map has strings for keys")
}

/// The keys come out sorted.
pub fn to_yaml(value: &impl Serialize) -> String {
    serde_saphyr::to_string(&to_json(value)).expect("JSON can be written as YAML")
}

/// Removes the fields that were serialized from a `None`.
pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let set = fields.into_iter().filter(|(_, field)| !field.is_null());
            set.map(|(name, field)| (name, without_nulls(field))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}
