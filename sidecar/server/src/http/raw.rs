//! Answers as bytes, for a connection on which hyper is not running.

use super::failure::Failure;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimePrinter;
use std::cell::RefCell;
use std::io::Write;
use std::time::SystemTime;

thread_local! {
    /// A second, and the `date` header for it.
    static DATE: RefCell<(u64, String)> = const { RefCell::new((0, String::new())) };
}

/// A failure as plain text, or else a 204.
pub(super) fn answer(
    failure: Option<&Failure>,
    counts: impl Iterator<Item = (&'static str, u32)>,
    closes: bool,
) -> Vec<u8> {
    // Writing to a vector cannot fail.
    let mut out = Vec::with_capacity(256);
    match failure {
        None => out.extend_from_slice(b"HTTP/1.1 204 No Content\r\n"),
        Some(failure) => {
            let (status, length) = (failure.status(), failure.error.message.len() + 1);
            let _ = write!(out, "HTTP/1.1 {status}\r\ncontent-type: text/plain; charset=utf-8\r\n");
            let _ = write!(out, "content-length: {length}\r\n");
            for (name, value) in failure.headers() {
                let _ = write!(out, "{name}: {value}\r\n");
            }
        }
    }
    for (name, count) in counts {
        out.extend_from_slice(name.as_bytes());
        let _ = write!(out, ": {count}\r\n");
    }
    if closes {
        out.extend_from_slice(b"connection: close\r\n");
    }
    put_date(&mut out);
    out.extend_from_slice(b"\r\n");
    if let Some(failure) = failure {
        let _ = writeln!(out, "{}", failure.error.message);
    }
    out
}

fn put_date(out: &mut Vec<u8>) {
    let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs());
    DATE.with_borrow_mut(|(second, line)| {
        if *second != now {
            let date = Timestamp::from_second(now.cast_signed())
                .and_then(|time| DateTimePrinter::new().timestamp_to_rfc9110_string(&time));
            (*second, *line) = (now, date.map(|date| format!("date: {date}\r\n")).unwrap_or_default());
        }
        out.extend_from_slice(line.as_bytes());
    });
}
