//! A program to scrape, whose metrics change with every scrape.

mod exposition;

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use crate::time::PATIENCE;

/// Serves these metrics until it is dropped, where `n` counts the scrapes from 1:
///
/// | Series | Value |
/// | --- | --- |
/// | `kiln_firings_total{kiln="north"}`, `{kiln="south"}` | `n` and `3n`, each with an exemplar |
/// | `kiln_heat_celsius`, `kiln_heat_celsius{a="b"}` | Gauges |
/// | `ferry_wait_seconds` | A native histogram that gains buckets |
///
/// Only a scraper that accepts protobuf gets the exemplars and the histogram.
pub struct ScrapeTarget {
    address: SocketAddr,
    stopping: Arc<AtomicBool>,
    server: Option<JoinHandle<()>>,
}

impl ScrapeTarget {
    /// Starts serving on a free loopback port.
    pub fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free loopback port");
        let address = listener.local_addr().expect("the socket is bound");
        let stopping = Arc::new(AtomicBool::new(false));
        let stop = Arc::clone(&stopping);
        let server = thread::spawn(move || {
            let connections = listener.incoming().take_while(|_| !stop.load(Ordering::SeqCst)).flatten();
            for (connection, scrape) in connections.zip(1..) {
                // A scraper that hangs up is no fault of the target.
                _ = answer(&connection, scrape);
            }
        });
        Self { address, stopping, server: Some(server) }
    }

    /// The `scrape_configs` section that scrapes this target five times a second, as the job `kilns`.
    pub fn scrape_config(&self) -> String {
        format!(
            "scrape_configs:\n- {{ job_name: kilns, scrape_interval: 200ms, static_configs: [{{ targets: ['{}'] }}] }}\n",
            self.address
        )
    }
}

fn answer(mut connection: &TcpStream, scrape: u32) -> io::Result<()> {
    connection.set_read_timeout(Some(PATIENCE))?;
    let mut accepts_protobuf = false;
    for line in BufReader::new(connection).lines() {
        match line?.as_str() {
            "" => break,
            header => accepts_protobuf |= header.contains("application/vnd.google.protobuf"),
        }
    }
    let (content_type, body) = if accepts_protobuf { exposition::protobuf(scrape) } else { exposition::text(scrape) };
    let len = body.len();
    let head = format!(
        "HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\nContent-Length: {len}\r\nConnection: close\r\n\r\n"
    );
    connection.write_all(&[head.as_bytes(), &body].concat())
}

impl Drop for ScrapeTarget {
    fn drop(&mut self) {
        self.stopping.store(true, Ordering::SeqCst);
        // The connection wakes the server.
        if let (Ok(_), Some(server)) = (TcpStream::connect(self.address).map(drop), self.server.take()) {
            _ = server.join();
        }
    }
}
