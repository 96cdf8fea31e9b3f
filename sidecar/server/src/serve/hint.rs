//! The lines that connect Grafana and a Prometheus, printed for someone who starts a store without a config.

use crate::cli::ServeOptions;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

pub(super) fn print(address: SocketAddr, options: &ServeOptions) {
    let scheme = if options.tls.cert.is_some() { "https" } else { "http" };
    let host =
        if address.ip().is_unspecified() { format!("localhost:{}", address.port()) } else { address.to_string() };
    let [write_token, read_token] = [&options.tokens.write, &options.tokens.read].map(authorization);
    let _ = write!(
        io::stdout(),
        "\
# The status page is at {scheme}://{host}/
# In Grafana, add a Prometheus data source with the URL {scheme}://{host}
# Add to prometheus.yml:
remote_write:
  - url: {scheme}://{host}/api/v1/write
    protobuf_message: io.prometheus.write.v2.Request
    send_exemplars: true
    send_native_histograms: true
{write_token}  # This entry sends metadata, which the first does only under --enable-feature=metadata-wal-records.
  - url: {scheme}://{host}/api/v1/write
    write_relabel_configs: [{{action: keep, source_labels: [__name__], regex: scrape_series_added}}]
{write_token}remote_read:
  - url: {scheme}://{host}/api/v1/read
    # Rules read what Prometheus holds itself, so they go on while the store is away.
    read_recent: false
    remote_timeout: 10s
{read_token}"
    );
}

fn authorization(token_file: &Option<PathBuf>) -> String {
    let lines = |path: &Path| {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        // A JSON string is a YAML string, whatever the path holds.
        format!("    authorization:\n      credentials_file: {}\n", serde_json::Value::from(path.to_string_lossy()))
    };
    token_file.as_deref().map(lines).unwrap_or_default()
}
