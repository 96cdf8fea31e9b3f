//! Pushes that are answered straight from the bytes on the socket.
//!
//! hyper needs buffers for each connection, a header table, a channel for the body and several polls, which together
//! cost more than storing a small push. So a push that has arrived whole, in the plainest form of HTTP/1.1, is taken
//! here. Whatever is unusual in any way is left to hyper untouched, so no question of framing is decided twice.
//!
//! With 64 pushers of five samples each, a push costs 21 µs of CPU this way and 30 µs through hyper (medians of three
//! runs).

use super::kind::push_route;
use super::route::Route;
use super::write::{self, PushAnswer};
use super::{Api, RequestKind, body, raw};
use crate::admission::{Rank, Timer};
use crate::port::Port;
use crate::service::{Credentials, PendingPush, Result, Scope};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::task::{Context, Poll, ready};
use std::time::Instant;
use tenantstore_remote::WriteVersion;

const MAX_HEADERS: usize = 32;

/// A whole push, as it lies in a buffer.
#[derive(Debug, Default, PartialEq)]
struct PlainPush<'b> {
    /// Only such a push is answered here. Of another, only the length is of use.
    is_remote_write: bool,
    authorization: Option<&'b [u8]>,
    tenant: Option<&'b [u8]>,
    content_type: Option<&'b [u8]>,
    encoding: Option<&'b [u8]>,
    body: &'b [u8],
    /// The length of the head.
    head_len: usize,
    /// The length that the head declares for the body.
    body_len: usize,
}

impl<'b> PlainPush<'b> {
    fn recognise(bytes: &'b [u8]) -> Option<Self> {
        let push = Self::head(bytes).filter(|push| push.is_remote_write)?;
        Some(Self { body: bytes.get(push.head_len..push.total_len())?, ..push })
    }

    fn total_len(&self) -> usize {
        self.head_len + self.body_len
    }

    /// The push without its body.
    fn head(bytes: &'b [u8]) -> Option<Self> {
        if RequestKind::of_unparsed(bytes) != RequestKind::Push {
            return None;
        }
        let mut headers = [const { MaybeUninit::uninit() }; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut []);
        let httparse::Status::Complete(head_len) = request.parse_with_uninit_headers(bytes, &mut headers).ok()? else {
            return None;
        };
        if request.version != Some(1) || request.path?.contains('?') {
            return None;
        }
        let is_remote_write = push_route(request.path?.as_bytes()) == Some(Route::Write);
        let (mut push, mut length) = (Self { is_remote_write, head_len, ..Self::default() }, None);
        for &httparse::Header { name, value } in &*request.headers {
            let is = |known: &str| name.eq_ignore_ascii_case(known);
            let field = match name.len() {
                14 if is("content-length") => &mut length,
                12 if is("content-type") => &mut push.content_type,
                16 if is("content-encoding") => &mut push.encoding,
                13 if is("authorization") => &mut push.authorization,
                13 if is("x-scope-orgid") => &mut push.tenant,
                10 if is("connection") && !value.eq_ignore_ascii_case(b"keep-alive") => return None,
                _ if is("transfer-encoding") || is("expect") || is("upgrade") || is("origin") => return None,
                _ => continue,
            };
            if field.replace(value).is_some() {
                return None;
            }
        }
        let digits =
            length.filter(|digits| (1..=9).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit))?;
        push.body_len = digits.iter().fold(0, |number, digit| number * 10 + usize::from(digit - b'0'));
        Some(push)
    }
}

/// The rank of the push that `bytes` start with. It is bulky if its head is plain and declares a long body.
pub(crate) fn push_rank(bytes: &[u8]) -> Rank {
    if PlainPush::head(bytes).is_some_and(|push| push.body_len > body::BULKY_BYTES) {
        Rank::Bulky
    } else {
        Rank::Ordinary
    }
}

/// A push that was taken from the socket, and has yet to be answered.
pub(crate) struct DirectPush<'a> {
    api: &'a Api,
    state: Result<PendingPush<'a>>,
    is_v2: bool,
    started: Instant,
    /// Whether it is tiny and waits for a sync, so that its connection should share a task with others.
    pub(crate) suits_lane: bool,
}

impl<'a> DirectPush<'a> {
    /// Commits or refuses the push that `bytes` start with, and returns its length. `None` means that nothing was done.
    pub(crate) fn begin(api: &'a Api, port: Port, bytes: &[u8], is_in_lane: bool) -> Option<(Self, usize)> {
        let (service, plain) = (&api.shared.service, PlainPush::recognise(bytes)?);
        let waits_for_sync = service.store.syncs_pushes();
        if plain.body.len() > service.store.admission.push_sizes().message || (is_in_lane && !waits_for_sync) {
            return None;
        }
        let started = Instant::now();
        let version = WriteVersion::from_content_type(plain.content_type);
        let is_v2 = matches!(version, Ok(WriteVersion::V2));
        let credentials =
            Credentials { authorization: plain.authorization, tenants: plain.tenant.into_iter(), local: None };
        let state = write::admit(service, Scope::of(port), credentials, version, plain.encoding)
            .and_then(|ingest| ingest.commit_small(plain.body, is_in_lane));
        let state = state.transpose()?;
        let suits_lane = waits_for_sync && state.as_ref().is_ok_and(PendingPush::is_tiny);
        Some((Self { api, suits_lane, state, is_v2, started }, plain.total_len()))
    }

    /// Whether it is on its way to several pods.
    pub(crate) fn is_routed(&self) -> bool {
        self.state.as_ref().is_ok_and(PendingPush::is_routed)
    }

    /// The bytes of the answer, once it is known.
    pub(crate) fn poll(&mut self, context: &mut Context<'_>, timer: &mut Timer, peer: SocketAddr) -> Poll<Vec<u8>> {
        let shared = &*self.api.shared;
        let outcome = match &mut self.state {
            Ok(pending) => ready!(pending.poll(context, timer)),
            Err(error) => Err(error.clone()),
        };
        let answer =
            PushAnswer::record(shared, Route::Write, outcome.map_err(Into::into), self.is_v2, self.started, peer);
        Poll::Ready(raw::answer(answer.failure.as_ref(), answer.written(), shared.service.store.is_stopping()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recognised(line: &str, headers: &str, body: &str) -> Option<usize> {
        let request = format!("{line}\r\nHost: store\r\n{headers}\r\n{body}");
        PlainPush::recognise(request.as_bytes()).map(|push| push.body.len())
    }

    const LINE: &str = "POST /api/v1/write HTTP/1.1";

    #[test]
    fn a_whole_plain_push_is_taken_without_what_follows() {
        assert_eq!(recognised(LINE, "content-LENGTH: 3\r\nConnection: Keep-Alive\r\n", "abcPOST"), Some(3));
        let request = format!("{LINE}\r\nContent-Length: 3\r\n\r\nabc");
        assert!((0..request.len()).all(|cut| PlainPush::recognise(&request.as_bytes()[..cut]).is_none()));
    }

    #[test]
    fn every_other_framing_is_left_to_hyper() {
        for line in [
            "POST /api/v1/write HTTP/1.0",
            "POST /api/v1/read HTTP/1.1",
            "POST /v1/metrics HTTP/1.1",
            "PUT /api/v1/write HTTP/1.1",
        ] {
            assert_eq!(recognised(line, "Content-Length: 3\r\n", "abc"), None, "{line}");
        }
        for length in ["", "+3", "-3", "3, 3", "0x3", "3 3", "18446744073709551619"] {
            assert_eq!(recognised(LINE, &format!("Content-Length: {length}\r\n"), "abc"), None, "{length}");
        }
        for header in [
            "Content-Length: 3",
            "Transfer-Encoding: chunked",
            "Transfer-Encoding : chunked",
            " folded",
            "Expect: 100-continue",
            "Connection: close",
            "Upgrade: h2c",
            "X-Scope-OrgID: a\r\nX-Scope-OrgID: b",
        ] {
            assert_eq!(recognised(LINE, &format!("Content-Length: 3\r\n{header}\r\n"), "abc"), None, "{header}");
        }
        assert_eq!(recognised(LINE, "", ""), None);
    }
}
