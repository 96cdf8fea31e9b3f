//! Runs the commands of a Markdown page as they are written.
//!
//! Two things differ from a reader's machine. `docker` only checks that it is given the image under test, which has
//! been built from the Dockerfile already. And the examples' Prometheus image is the one that the cluster can run.

use std::{collections::VecDeque, fs, os::unix::fs::symlink, process::Command};

use tempfile::TempDir;

use crate::{Namespace, kubectl, repository_path, run, setting};

const EXAMPLES: &str = "docs/examples";
const PROMETHEUS_IMAGE: &str = "prom/prometheus:v3.5.0";
const PRELUDE: &str =
    r#"docker() { [[ " $* " == *" $E2E_IMAGE "* ]] || { echo "the image is $E2E_IMAGE" >&2; false; }; }"#;

/// The `sh` blocks of a page that have yet to run.
pub struct Guide {
    /// Each with the heading that it is under.
    blocks: VecDeque<(String, String)>,
    /// Stands in for the root of the repository, so that the commands leave nothing there.
    folder: TempDir,
}

impl Guide {
    /// The blocks of a page that use the cluster. `namespace` is their current namespace.
    pub fn read(page: &str, namespace: &Namespace) -> Self {
        let (mut blocks, mut heading) = (VecDeque::new(), "");
        let text = fs::read_to_string(repository_path(page)).unwrap();
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            if let Some(title) = line.strip_prefix("## ") {
                heading = title;
            } else if let Some(language) = line.trim_start().strip_prefix("```") {
                let body: Vec<&str> = lines.by_ref().take_while(|line| line.trim() != "```").collect();
                let body = body.join("\n");
                assert!(!body.contains("apiVersion:") || language == "sh", "no command of {page} applies:\n{body}");
                if language == "sh" && ["kubectl ", "helm "].iter().any(|program| body.contains(program)) {
                    blocks.push_back((heading.to_owned(), body));
                }
            }
        }

        let folder = tempfile::tempdir().unwrap();
        for shared in ["charts", "crds"] {
            symlink(repository_path(shared), folder.path().join(shared)).unwrap();
        }
        let examples = folder.path().join(EXAMPLES);
        fs::create_dir_all(&examples).unwrap();
        for file in fs::read_dir(repository_path(EXAMPLES)).unwrap().map(Result::unwrap) {
            let text =
                fs::read_to_string(file.path()).unwrap().replace(PROMETHEUS_IMAGE, &setting("E2E_PROMETHEUS_IMAGE"));
            fs::write(examples.join(file.file_name()), text).unwrap();
        }
        fs::write(folder.path().join("kubeconfig"), run(&mut kubectl("config view --minify --flatten"))).unwrap();
        let guide = Self { blocks, folder };
        guide.shell(&format!("kubectl config set-context --current --namespace {}", namespace.name));
        guide
    }

    /// Runs the blocks under `heading`, which must be the next ones, and returns what they print.
    #[track_caller]
    pub fn follow(&mut self, heading: &str) -> String {
        assert_eq!(self.blocks.front().map(|(next, _)| next.as_str()), Some(heading));
        let mut printed = String::new();
        while let Some((_, script)) = self.blocks.pop_front_if(|(under, _)| under == heading) {
            printed += &self.shell(&script);
        }
        printed
    }

    /// Runs the remaining blocks, of which there must be some.
    #[track_caller]
    pub fn finish(&mut self) {
        assert!(!self.blocks.is_empty(), "the page has no more commands");
        while let Some((_, script)) = self.blocks.pop_front() {
            self.shell(&script);
        }
    }

    /// Runs a script where the page's commands run. Every command in it must succeed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let image = setting("E2E_IMAGE");
        let (registry, _) = image.rsplit_once('/').expect("E2E_IMAGE is REGISTRY/tenantstore:VERSION");
        run(Command::new("bash")
            .args(["-euo", "pipefail", "-c", &format!("{PRELUDE}\n{script}")])
            .current_dir(self.folder.path())
            .env("KUBECONFIG", self.folder.path().join("kubeconfig"))
            .env("REGISTRY", registry))
    }
}
