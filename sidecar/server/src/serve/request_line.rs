//! Percent-encodes what Go's server takes in a URL and hyper refuses, such as the quotes of `?match[]=up{job="x"}`.

use std::io::Write;

/// hyper refuses the first four in a path or a query, and takes `#` for the end of the URL.
const ESCAPED: &[u8] = b"\"<>`#";

/// Follows the first line of a request through the pieces in which it arrives.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(super) enum RequestLine {
    /// Only empty lines have come so far.
    #[default]
    Awaited,
    Begun,
    Ended,
}

impl RequestLine {
    /// Takes the next `piece`. If it needs escapes, returns the bytes to take in its place, and stays where it was.
    pub(super) fn pass(&mut self, piece: &[u8]) -> Option<Vec<u8>> {
        let (mut after, mut len) = (*self, 0);
        while after != Self::Ended
            && let Some(byte) = piece.get(len)
        {
            after = match (after, byte) {
                (Self::Awaited, b'\r' | b'\n') => Self::Awaited,
                (_, b'\n') => Self::Ended,
                _ => Self::Begun,
            };
            len += 1;
        }
        let (line, rest) = piece.split_at(len);
        if !line.iter().any(|byte| ESCAPED.contains(byte)) {
            *self = after;
            return None;
        }
        let mut escaped = Vec::with_capacity(piece.len());
        for &byte in line {
            if ESCAPED.contains(&byte) {
                // Writing to a vector cannot fail.
                let _ = write!(escaped, "%{byte:02X}");
            } else {
                escaped.push(byte);
            }
        }
        escaped.extend_from_slice(rest);
        Some(escaped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_request_line_is_escaped_however_it_is_cut() {
        let request = b"\r\nGET /a<?b=\"#`> HTTP/1.1\r\nETag: \"c\"\r\n\r\n\"\n\"";
        let expected = b"\r\nGET /a%3C?b=%22%23%60%3E HTTP/1.1\r\nETag: \"c\"\r\n\r\n\"\n\"";
        for size in 1..=request.len() {
            let (mut line, mut passed) = (RequestLine::default(), Vec::<u8>::new());
            for piece in request.chunks(size) {
                let replacement = line.pass(piece).inspect(|escaped| assert_eq!(line.pass(escaped), None));
                passed.extend(replacement.as_deref().unwrap_or(piece));
            }
            assert_eq!(passed, expected, "pieces of {size}");
        }
    }
}
