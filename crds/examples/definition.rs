//! Prints the CustomResourceDefinition. `make crd` writes it to the chart.

fn main() -> Result<(), serde_saphyr::SerializeError> {
    println!("# Generated from the Rust types in crds/ by `make crd`.");
    print!("{}", serde_saphyr::to_string(&tenantstore_crds::definition())?);
    Ok(())
}
