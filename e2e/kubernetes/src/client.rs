//! Requests to a store's data port, through `kubectl port-forward`, which also reaches a sidecar's loopback.

use std::{
    io::{self, BufRead, BufReader},
    process::{Child, Command, Stdio},
    thread,
};

use tenantstore_remote::messages::{self, ChunkedSeries, LabelMatcher, Query, ReadRequest, TimeSeries, WriteRequest};

use crate::{Namespace, commands::output, now_seconds};

/// The sum of a metric's samples in a text exposition, over the series whose labels contain `labels`.
pub fn metric(exposition: &str, name: &str, labels: &str) -> f64 {
    let samples =
        exposition.lines().filter_map(|line| line.strip_prefix(name)).filter(|rest| rest.starts_with([' ', '{']));
    samples.filter(|rest| rest.contains(labels)).filter_map(|rest| rest.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}

/// A forwarded port of one pod.
pub struct Client {
    forwarder: Child,
    port: u16,
    /// The scheme and host of the URLs. Whatever the host, the connection goes to the forwarded port.
    pub origin: String,
    /// More arguments for curl.
    pub options: Vec<String>,
}

impl Client {
    /// Forwards to a port of a running pod.
    pub fn connect(namespace: &Namespace, pod: &str, port: u16) -> Self {
        let mut command = namespace.kubectl(&format!("port-forward --address 127.0.0.1 pod/{pod} :{port}"));
        let forwarder = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("kubectl starts");
        let mut client = Self { forwarder, port: 0, origin: "http://127.0.0.1".into(), options: Vec::new() };
        let mut printed = BufReader::new(client.forwarder.stdout.take().expect("stdout is piped"));
        let mut line = String::new();
        printed.read_line(&mut line).expect("kubectl prints text");
        // It says "Forwarding from 127.0.0.1:PORT -> ...", and then a line for each connection.
        client.port = line.split([':', ' ']).nth(3).and_then(|port| port.parse().ok()).expect("the port is forwarded");
        thread::spawn(move || io::copy(&mut printed, &mut io::sink()));
        client
    }

    /// Returns the status and the body. The status is 0 if no answer came. An empty token is not sent.
    pub fn request(&self, method: &str, path: &str, token: &str, body: &[u8]) -> (u16, Vec<u8>) {
        let mut curl = Command::new("curl");
        curl.args([
            "--disable",
            "--silent",
            "--globoff",
            "--noproxy",
            "*",
            "--max-time",
            "30",
            "--write-out",
            "%{http_code}",
        ]);
        curl.args(["--request", method, "--connect-to", &format!("::127.0.0.1:{}", self.port)]).args(&self.options);
        if !token.is_empty() {
            curl.args(["--header", &format!("Authorization: Bearer {token}")]);
        }
        if !body.is_empty() {
            curl.args(["--header", "Content-Type: application/x-protobuf", "--header", "Content-Encoding: snappy"]);
            // This reader is sent chunks as they are stored.
            curl.args(["--user-agent", "Prometheus/3.13.0", "--data-binary", "@-"]);
        }
        let mut answer = output(curl.arg(format!("{}{path}", self.origin)), body).stdout;
        let status = answer.split_off(answer.len() - 3);
        (String::from_utf8_lossy(&status).parse().expect("curl prints the status"), answer)
    }

    /// The body of a push of one present sample for each of `ids`, in the series `name{id="..."}`.
    pub fn push_body(name: &str, ids: impl IntoIterator<Item = u32>) -> Vec<u8> {
        let sample = [((now_seconds() * 1000.0) as i64, 1.0)];
        let series =
            ids.into_iter().map(|id| TimeSeries::floats(&[("__name__", name), ("id", &id.to_string())], sample));
        messages::to_body(&WriteRequest::new(series))
    }

    /// The body of a streamed read of every series called `name`.
    pub fn read_body(name: &str) -> Vec<u8> {
        Self::read_body_where("__name__", name)
    }

    fn read_body_where(label: &str, value: &str) -> Vec<u8> {
        let query = Query::new(0, i64::MAX, [LabelMatcher::new(LabelMatcher::EQUAL, label, value)]);
        messages::to_body(&ReadRequest { queries: vec![query], accepted_response_types: vec![ReadRequest::STREAMED] })
    }

    /// Pushes [`Self::push_body`], and returns the status.
    pub fn push(&self, token: &str, name: &str, ids: impl IntoIterator<Item = u32>) -> u16 {
        self.request("POST", "/api/v1/write", token, &Self::push_body(name, ids)).0
    }

    /// Every series called `name`.
    #[track_caller]
    pub fn read(&self, token: &str, name: &str) -> Vec<ChunkedSeries> {
        self.read_where(token, "__name__", name)
    }

    /// Every series with the given label.
    #[track_caller]
    pub fn read_where(&self, token: &str, label: &str, value: &str) -> Vec<ChunkedSeries> {
        let (status, body) = self.request("POST", "/api/v1/read", token, &Self::read_body_where(label, value));
        assert_eq!(status, 200, "{}", String::from_utf8_lossy(&body));
        messages::from_frames(&body).unwrap().into_iter().flat_map(|frame| frame.chunked_series).collect()
    }

    /// Writes 100 series to a Standalone store, for [`Self::assert_seeded`] to find.
    #[track_caller]
    pub fn seed(namespace: &Namespace, store: &str) {
        let token = namespace.secret(&format!("{store}-connection"), "write-token");
        assert_eq!(Self::connect(namespace, &format!("{store}-s0-0"), 9201).push(&token, "seeded", 0..100), 204);
    }

    /// Fails unless the store has what [`Self::seed`] wrote.
    #[track_caller]
    pub fn assert_seeded(namespace: &Namespace, store: &str) {
        let token = namespace.secret(&format!("{store}-connection"), "read-token");
        assert_eq!(Self::connect(namespace, &format!("{store}-s0-0"), 9201).read(&token, "seeded").len(), 100);
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // It has already ended if its pod has.
        let _ = self.forwarder.kill();
        let _ = self.forwarder.wait();
    }
}
