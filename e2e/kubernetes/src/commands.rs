//! Running other programs.

use std::{
    env,
    io::Write,
    process::{Command, Output, Stdio},
    thread,
};

/// An environment variable that `e2e/run` sets or asks for.
pub fn setting(name: &str) -> String {
    env::var(name).ok().filter(|value| !value.is_empty()).unwrap_or_else(|| panic!("{name} is not set: use `make e2e`"))
}

/// The path of a file of this repository.
pub fn repository_path(path: &str) -> String {
    format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))
}

fn on_cluster(program: &str, words: &str) -> Command {
    let mut command = Command::new(program);
    command.arg("--kubeconfig").arg(setting("E2E_KUBECONFIG")).args(words.split_whitespace());
    command
}

/// `kubectl` with the given space-separated arguments.
pub fn kubectl(words: &str) -> Command {
    on_cluster("kubectl", words)
}

/// `helm` with the given space-separated arguments.
pub fn helm(words: &str) -> Command {
    on_cluster("helm", words)
}

pub(crate) fn output(command: &mut Command, input: &[u8]) -> Output {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let mut stdin = child.stdin.take().expect("stdin is piped");
    thread::scope(|scope| {
        // A program that fails may not read its input, and its exit status tells.
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().expect("the program was started")
    })
}

/// What the program prints. The error holds its standard output, then its standard error.
pub fn try_run(command: &mut Command, input: &str) -> Result<String, String> {
    let Output { status, stdout, stderr } = output(command, input.as_bytes());
    let stdout = String::from_utf8_lossy(&stdout).into_owned();
    if status.success() { Ok(stdout) } else { Err(stdout + &String::from_utf8_lossy(&stderr)) }
}

/// What the program prints. It must succeed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    match try_run(command, "") {
        Ok(printed) => printed,
        Err(error) => panic!("{command:?} failed: {error}"),
    }
}
