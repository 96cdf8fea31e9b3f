//! Copies `docs/resource.md` from standard input, with the tables between its markers made anew from the schema.
//! `make crd` writes the result back.

use std::error::Error;
use std::io;

use serde_json::Value;

const START: &str = "<!-- Generated from the schema by `make crd`. -->\n";
const END: &str = "<!-- End of the generated part. -->\n";

fn main() -> Result<(), Box<dyn Error>> {
    let page = io::read_to_string(io::stdin())?;
    let (before, rest) = page.split_once(START).ok_or("the page lacks the first marker")?;
    let (_, after) = rest.split_once(END).ok_or("the page lacks the second marker")?;
    let definition = tenantstore_crds::definition();
    let fields = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];

    print!("{before}{START}");
    println!("\n## Spec\n\n| `spec.` | Value | Default | Meaning |\n| --- | --- | --- | --- |");
    for_each_field("", &fields["spec"], &mut |path, field| {
        println!("| `{path}` | {} | {} | {} |", values(field), default(field), cell(&field["description"]));
    });
    println!("\n## Rules\n\n| `spec.` | Rule |\n| --- | --- |");
    let mut rules = Vec::from_iter(fields["spec"]["x-kubernetes-validations"].as_array().into_iter().flatten());
    rules.sort_by_key(|rule| cell(&rule["fieldPath"]));
    for rule in rules {
        println!("| `{}` | {} |", cell(&rule["fieldPath"]).trim_start_matches('.'), cell(&rule["message"]));
    }
    println!("\n## Status\n\n| `status.` | Meaning |\n| --- | --- |");
    for_each_field("", &fields["status"], &mut |path, field| {
        println!("| `{path}` | {} |", cell(&field["description"]))
    });
    print!("\n{END}{after}");
    Ok(())
}

/// Visits each field, and then those inside it unless they are Kubernetes's own.
fn for_each_field(prefix: &str, schema: &Value, visit: &mut dyn FnMut(&str, &Value)) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        visit(&format!("{prefix}{name}"), field);
        if prefix != "pod." && name != "conditions" {
            let (inner, brackets) = field.get("items").map_or((field, ""), |item| (item, "[]"));
            for_each_field(&format!("{prefix}{name}{brackets}."), inner, visit);
        }
    }
}

fn cell(text: &Value) -> String {
    text.as_str().unwrap_or_default().replace('|', "\\|").replace("'_", "'\\_")
}

fn values(field: &Value) -> String {
    if let Some(choices) = field["enum"].as_array() {
        return choices.iter().map(code).collect::<Vec<_>>().join(", ");
    }
    if field["items"]["enum"].is_array() {
        return format!("list of {}", values(&field["items"]));
    }
    // A count, a duration or a size, as its rule words it.
    if let Some(rule) = field["x-kubernetes-validations"][0]["message"].as_str() {
        let kind = rule.split(" such as ").next().unwrap_or(rule);
        return kind.trim_start_matches("must be a ").replace("whole number from ", "");
    }
    let (kind, bound, unit) = match field["type"].as_str().unwrap_or_default() {
        "string" => ("text", &field["maxLength"], "characters"),
        "array" => ("list", &field["maxItems"], "items"),
        "object" if field.get("additionalProperties").is_some() => ("map", &field["maxProperties"], "entries"),
        other => (other, &Value::Null, ""),
    };
    bound.as_u64().map_or_else(|| kind.to_owned(), |most| format!("{kind}, up to {most} {unit}"))
}

fn default(field: &Value) -> String {
    match &field["default"] {
        Value::Null | Value::Object(_) => String::new(),
        Value::Array(items) => items.iter().map(code).collect::<Vec<_>>().join(", "),
        value => code(value),
    }
}

fn code(value: &Value) -> String {
    format!("`{}`", value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}
