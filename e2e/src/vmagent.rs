//! A running vmagent, the sender of VictoriaMetrics.

use std::fs;
use std::ops::Deref;
use std::process::Command;

use tempfile::TempDir;

use crate::{Api, Client, Port, Process, peer};

/// A vmagent with its default settings. It is also its [`Api`], for its own metrics.
pub struct Vmagent {
    /// To stop it, and to read its log.
    pub process: Process,
    api: Api,
    // After the process, so that they are released once it has ended.
    _folder: TempDir,
    _port: Port,
}

impl Deref for Vmagent {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Vmagent {
    /// Starts one that scrapes by a configuration in Prometheus's format, and writes to `write_url`.
    pub fn start(scrape_config: &str, write_url: &str) -> Self {
        let (folder, port) = (TempDir::new().expect("a temporary folder"), Port::reserve());
        fs::write(folder.path().join("scrape.yml"), scrape_config).expect("the configuration is written");
        let mut command = Command::new(peer("vmagent"));
        command.current_dir(&folder).args(["-promscrape.config=scrape.yml", "-remoteWrite.tmpDataPath=queue"]);
        command.args([format!("-remoteWrite.url={write_url}"), format!("-httpListenAddr={}", port.address())]);
        let (mut process, api) = (Process::spawn(command), Api::new(Client::new(port.address())));
        process.await_ready(&api, "/health");
        Self { process, api, _folder: folder, _port: port }
    }
}
