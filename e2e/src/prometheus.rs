//! A running Prometheus.

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::{Api, Client, Port, Process, peer};

const FEATURES: &str = "--enable-feature=native-histograms,exemplar-storage,metadata-wal-records";

/// A Prometheus that accepts remote write, native histograms and exemplars. It is also its [`Api`].
pub struct Prometheus {
    /// To stop it, and to read its log.
    pub process: Process,
    api: Api,
    // After the process, so that they are released once it has ended.
    _folder: TempDir,
    _port: Port,
}

impl Deref for Prometheus {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Prometheus {
    /// Starts an empty server with this `prometheus.yml`, and waits until it is ready.
    pub fn start(config: &str) -> Self {
        Self::with_data(config, &[], |_| {})
    }

    /// Starts an empty server with only these feature flags, which commas separate.
    pub fn with_features(config: &str, features: &str) -> Self {
        Self::launch(config, &["--storage.tsdb.path=data", &format!("--enable-feature={features}")], |_| {})
    }

    /// Starts one in agent mode.
    pub fn agent(config: &str) -> Self {
        Self::launch(config, &[FEATURES, "--agent", "--storage.agent.path=data"], |_| {})
    }

    /// Starts a server with more flags, after `prepare` has had the path of its data folder, which is empty.
    pub fn with_data(config: &str, flags: &[&str], prepare: impl FnOnce(PathBuf)) -> Self {
        Self::launch(
            config,
            &[&[FEATURES, "--storage.tsdb.path=data", "--web.enable-remote-write-receiver"], flags].concat(),
            prepare,
        )
    }

    /// Starts an empty server that answers queries only by remote read from `url`.
    pub fn reading(url: &str) -> Self {
        Self::start(&format!("remote_read: [{{ url: '{url}', read_recent: true, filter_external_labels: false }}]"))
    }

    fn launch(config: &str, flags: &[&str], prepare: impl FnOnce(PathBuf)) -> Self {
        let (folder, port) = (TempDir::new().expect("a temporary folder"), Port::reserve());
        fs::write(folder.path().join("prometheus.yml"), config).expect("the configuration is written");
        fs::create_dir(folder.path().join("data")).expect("the data folder is created");
        prepare(folder.path().join("data"));

        let mut command = Command::new(peer("prometheus"));
        command.current_dir(&folder).args(flags).arg(format!("--web.listen-address={}", port.address())).args([
            "--config.file=prometheus.yml",
            // Otherwise the first scrape comes after 5 s.
            "--scrape.discovery-reload-interval=100ms",
        ]);
        let (mut process, api) = (Process::spawn(command), Api::new(Client::new(port.address())));
        process.await_ready(&api, "/-/ready");
        Self { process, api, _folder: folder, _port: port }
    }

    /// Its major and minor version.
    pub fn version(&self) -> (u32, u32) {
        let info = self.data("/api/v1/status/buildinfo", &[]);
        let mut numbers = info["version"].as_str().expect("a version").split('.').map_while(|part| part.parse().ok());
        numbers.next().zip(numbers.next()).expect("a version of the form 3.5.0")
    }
}
