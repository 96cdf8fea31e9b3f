//! A blocking HTTP client that hides nothing: a test sees each connection, and a body that breaks off.

#![allow(missing_docs, reason = "only tests use it, and most of it is named after the parts of HTTP")]

use serde_json::Value;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};
use tenantstore_remote::messages::{
    LabelMatcher, Query, ReadRequest, ReadResponse, TimeSeries, WriteRequest, from_body, to_body, v2,
};

/// Only a test that has failed waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The timestamp `seconds` after a whole second that lay 20 minutes back when the tests began.
pub fn at(seconds: i64) -> i64 {
    static ORIGIN: LazyLock<i64> = LazyLock::new(|| SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 - 1200);
    (*ORIGIN + seconds) * 1000
}

/// The resident memory of a process that no file backs.
pub fn anonymous_bytes(process: u32) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() << 10
}

pub fn manifest(spec: &str) -> String {
    format!("apiVersion: tenantstore.dev/v1alpha1\nkind: TenantStore\nmetadata:\n  name: shop\nspec: {spec}\n")
}

/// A series that has only a name.
pub fn floats(name: &str, samples: &[(i64, f64)]) -> TimeSeries {
    TimeSeries::floats(&[("__name__", name)], samples.iter().copied())
}

/// A query over all time, by equality.
pub fn query(labels: &[(&str, &str)]) -> Query {
    Query::new(0, i64::MAX, labels.iter().map(|(name, value)| LabelMatcher::new(LabelMatcher::EQUAL, name, value)))
}

#[derive(Clone)]
pub struct Request {
    pub method: &'static str,
    pub path: String,
    headers: String,
    pub body: Vec<u8>,
}

impl Request {
    pub fn new(method: &'static str, path: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { method, path: path.to_owned(), headers: String::new(), body: body.into() }
    }

    pub fn get(path: &str) -> Self {
        Self::new("GET", path, "")
    }

    pub fn get_with(path: &str, params: &[(&str, &str)]) -> Self {
        Self::get(&format!("{path}?{}", encode(params)))
    }

    pub fn form(path: &str, params: &[(&str, &str)]) -> Self {
        Self::new("POST", path, encode(params)).header("Content-Type", "application/x-www-form-urlencoded")
    }

    pub fn push(series: impl IntoIterator<Item = TimeSeries>) -> Self {
        Self::new("POST", "/api/v1/write", to_body(&WriteRequest::new(series)))
    }

    pub fn push_v2(series: impl IntoIterator<Item = TimeSeries>) -> Self {
        let message = v2::Request::from(&WriteRequest::new(series));
        Self::new("POST", "/api/v1/write", to_body(&message)).header("Content-Type", v2::CONTENT_TYPE)
    }

    pub fn read(response_type: i32, queries: impl IntoIterator<Item = Query>) -> Self {
        let message = ReadRequest { queries: Vec::from_iter(queries), accepted_response_types: vec![response_type] };
        Self::new("POST", "/api/v1/read", to_body(&message))
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub fn bearer(self, token: &str) -> Self {
        self.header("Authorization", &format!("Bearer {token}"))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let Self { method, path, headers, body } = self;
        let head =
            format!("{method} {path} HTTP/1.1\r\nHost: store\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
        [head.as_bytes(), body].concat()
    }
}

fn encode(params: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(params).finish()
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn json(&self) -> Value {
        assert_eq!(self.header("Content-Type"), Some("application/json"), "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text());
        self
    }

    /// Checks for a refusal that tells the sender to try again, and why.
    #[track_caller]
    pub fn expect_retry(self, cause: &str) -> Self {
        assert!(self.header("Retry-After").is_some() && self.text().contains(cause), "{} {}", self.status, self.text());
        self.expect(503)
    }

    /// The `data` of a success in Prometheus's envelope.
    #[track_caller]
    pub fn data(self) -> Value {
        let mut envelope = self.expect(200).json();
        assert_eq!(envelope["status"], "success");
        envelope["data"].take()
    }
}

pub struct Connection<S = TcpStream>(pub BufReader<S>);

impl<S: Read + Write> Connection<S> {
    pub fn call(&mut self, request: &Request) -> io::Result<Response> {
        self.send(&request.to_bytes())?;
        self.receive()
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)
    }

    pub fn receive(&mut self) -> io::Result<Response> {
        let mut response = self.receive_head()?;
        self.receive_body(&mut response)?;
        Ok(response)
    }

    pub fn receive_head(&mut self) -> io::Result<Response> {
        let status = self.line()?.split(' ').nth(1).unwrap().parse().unwrap();
        let mut headers = Vec::new();
        while let Some((name, value)) = self.line()?.split_once(": ") {
            headers.push((name.to_owned(), value.to_owned()));
        }
        Ok(Response { status, headers, body: Vec::new() })
    }

    pub fn receive_body(&mut self, response: &mut Response) -> io::Result<()> {
        if response.header("Transfer-Encoding").is_none() {
            response.body.resize(response.header("Content-Length").map_or(0, |length| length.parse().unwrap()), 0);
            return self.0.read_exact(&mut response.body);
        }
        loop {
            let mut chunk = vec![0; usize::from_str_radix(&self.line()?, 16).unwrap()];
            self.0.read_exact(&mut chunk)?;
            self.line()?;
            if chunk.is_empty() {
                return Ok(());
            }
            response.body.append(&mut chunk);
        }
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        line.strip_suffix("\r\n").map(str::to_owned).ok_or(io::ErrorKind::UnexpectedEof.into())
    }
}

impl Connection {
    /// Whether the server says nothing for a while.
    pub fn stays_silent(&mut self) -> bool {
        self.0.get_ref().set_read_timeout(Some(Duration::from_millis(200))).unwrap();
        let silent = self.0.fill_buf().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        self.0.get_ref().set_read_timeout(Some(PATIENCE)).unwrap();
        silent
    }
}

#[derive(Clone, Copy)]
pub struct Client(pub SocketAddr);

impl Client {
    pub fn socket(self) -> TcpStream {
        let socket = TcpStream::connect(self.0).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket
    }

    pub fn connect(self) -> Connection {
        Connection(BufReader::new(self.socket()))
    }

    /// Sends a request on a new connection, and does not wait for the answer.
    pub fn begin(self, request: &Request) -> Connection {
        let mut connection = self.connect();
        connection.send(&request.to_bytes()).unwrap();
        connection
    }

    pub fn call(self, request: &Request) -> Response {
        self.begin(request).receive().unwrap()
    }

    pub fn get(self, path: &str) -> Response {
        self.call(&Request::get(path))
    }

    pub fn push(self, name: &str, samples: &[(i64, f64)]) -> Response {
        self.call(&Request::push([floats(name, samples)]))
    }

    /// The float samples of the metric `name`.
    pub fn samples(self, name: &str) -> Vec<(i64, f64)> {
        let response = self.call(&Request::read(ReadRequest::SAMPLES, [query(&[("__name__", name)])])).expect(200);
        let results = from_body::<ReadResponse>(&response.body).unwrap().results;
        let samples = results[0].timeseries.iter().flat_map(|series| &series.samples);
        samples.map(|sample| (sample.timestamp, sample.value)).collect()
    }

    pub fn status(self) -> Value {
        self.get("/-/status").expect(200).json()
    }

    /// The value of one of the store's own series, named as on the page but without `tenantstore_`.
    pub fn metric(self, series: &str) -> f64 {
        let (page, prefix) = (self.get("/metrics").expect(200).text(), format!("tenantstore_{series} "));
        let value = page.lines().find_map(|line| line.strip_prefix(&prefix));
        value.unwrap_or_else(|| panic!("no {series} in\n{page}")).parse().unwrap()
    }

    /// How many requests were refused for `reason`.
    pub fn refused(self, reason: &str) -> f64 {
        self.metric(&format!("requests_refused_total{{reason=\"{reason}\"}}"))
    }

    pub fn wait_ready(self) {
        wait_until("the store is ready", || self.get("/-/ready").status == 200);
    }
}
