//! Runs the `.test` files of a folder, and ends with "N passed, N failed".

use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    let [folder] = &Vec::from_iter(std::env::args_os().skip(1))[..] else {
        eprintln!("Usage: tenantstore-conformance FOLDER");
        return ExitCode::from(2);
    };
    match tenantstore_conformance::run_folder(Path::new(folder)) {
        Ok(report) => {
            println!("{report}");
            ExitCode::from(u8::from(!report.failures.is_empty()))
        }
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::from(2)
        }
    }
}
