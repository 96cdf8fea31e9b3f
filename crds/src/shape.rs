//! Checks a document's shape against the definition's schema, as the API server does before it runs any rule.

use serde_json::{Map, Value};

use crate::{UnknownFields, manifest::Problem};

pub(crate) struct ShapeCheck {
    unknown: UnknownFields,
    pub problems: Vec<Problem>,
    pub ignored_fields: Vec<String>,
}

impl ShapeCheck {
    pub fn new(unknown: UnknownFields) -> Self {
        Self { unknown, problems: Vec::new(), ignored_fields: Vec::new() }
    }

    /// Returns whether `value` fits. Parts that do not fit are reported and removed, so that the rest can be checked.
    pub fn check(&mut self, path: &str, value: &mut Value, schema: &Value) -> bool {
        // kubectl sends 128.0 and 1e3 as integers.
        if let Some(number) = value.as_f64().filter(|n| value.is_f64() && n.fract() == 0.0 && n.abs() < 9e18) {
            *value = (number as i64).into();
        }
        // The YAML parser has lost the spelling of these, so they must not pass for a setting's text.
        if path.starts_with("spec.") && matches!(value.as_str(), Some(".inf" | "-.inf" | ".nan")) {
            self.problems
                .push(Problem::new(path, "reads as a number that is not finite; if it is text, put it in quotes"));
            return false;
        }
        if let Some(message) = misfit(value, schema) {
            self.problems.push(Problem::new(path, message));
            return false;
        }
        match value {
            Value::Object(fields) => self.check_fields(path, fields, schema),
            Value::Array(items) => {
                let mut indices = 0..;
                items.retain_mut(|item| {
                    self.check(&format!("{path}[{}]", indices.next().unwrap_or_default()), item, &schema["items"])
                });
            }
            _ => {}
        }
        true
    }

    fn check_fields(&mut self, path: &str, fields: &mut Map<String, Value>, schema: &Value) {
        let path_of = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
        for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if fields.get(name).is_none_or(Value::is_null) {
                let hint = if name == "spec" { "; write `spec: {}` for the defaults" } else { "" };
                self.problems.push(Problem::new(&path_of(name), format!("is required{hint}")));
            }
        }
        fields.retain(|name, value| {
            let field_schema = match schema["properties"].as_object() {
                None => &schema["additionalProperties"],
                Some(known) if known.contains_key(name) => &known[name],
                Some(known) => {
                    match self.unknown {
                        UnknownFields::Ignore => self.ignored_fields.push(path_of(name)),
                        UnknownFields::Refuse => {
                            let message = format!("unknown field; the fields here are {}", list(known.keys()));
                            self.problems.push(Problem::new(&path_of(name), message));
                        }
                    }
                    return false;
                }
            };
            !value.is_null() && self.check(&path_of(name), value, field_schema)
        });
    }
}

fn list(words: impl Iterator<Item = impl AsRef<str>>) -> String {
    words.map(|word| word.as_ref().to_owned()).collect::<Vec<_>>().join(", ")
}

/// What is wrong with the value itself, leaving aside its parts.
fn misfit(value: &Value, schema: &Value) -> Option<String> {
    if let Some(choices) = schema["enum"].as_array() {
        let names = choices.iter().filter_map(Value::as_str);
        return (!choices.contains(value)).then(|| format!("{value} is not one of {}", list(names)));
    }
    let (fits, wanted) = match schema["type"].as_str() {
        Some("object") => (value.is_object(), "a mapping"),
        Some("array") => (value.is_array(), "a list"),
        Some("string") => (value.is_string(), "a string; put it in quotes"),
        Some("boolean") => (value.is_boolean(), "true or false, without quotes"),
        Some("integer") => (value.is_i64(), "a whole number, without quotes"),
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (value.is_i64() || value.is_string(), "a whole number or a string")
        }
        _ => (true, ""),
    };
    if !fits {
        // A count, a duration or a size has a rule that says more. Quotes would not mend `outOfOrderWindow: 60`.
        let rule = schema["x-kubernetes-validations"][0]["message"].as_str().filter(|_| schema["type"] != "object");
        return Some(rule.map_or_else(|| format!("must be {wanted}"), str::to_owned));
    }
    let (length, keyword, unit) = match value {
        Value::String(text) => (text.chars().count(), "Length", "characters"),
        Value::Array(items) => (items.len(), "Items", "items"),
        Value::Object(fields) => (fields.len(), "Properties", "entries"),
        _ => return None,
    };
    let bound = |end: &str| schema[format!("{end}{keyword}")].as_u64();
    match (bound("min"), bound("max")) {
        (Some(least), _) if (length as u64) < least => Some(format!("must have {least} or more {unit}")),
        (_, Some(most)) if length as u64 > most => Some(format!("must have at most {most} {unit}")),
        _ => None,
    }
}
