//! The shape that binary inputs share: a byte of choices, then parts.

/// A separator lets a part grow or shrink without a length to mend.
const SEPARATOR: &[u8] = b"\xfe--\xfd";

/// The first byte of an input.
#[derive(Clone, Copy)]
pub(crate) struct Choices(u8);

impl Choices {
    pub(crate) fn split(input: &[u8]) -> (Self, &[u8]) {
        input.split_first().map_or((Self(0), input), |(first, rest)| (Self(*first), rest))
    }

    /// Whether to go on to what is slow: commits, flushes and restarts.
    pub(crate) fn goes_on(self) -> bool {
        self.0 & 1 == 1
    }

    /// One of `count` forms that the target's input can take.
    pub(crate) fn form(self, count: u8) -> u8 {
        (self.0 >> 1) % count
    }
}

/// The two inputs that have `body` in one form: that which goes on, and that which does not.
pub(crate) fn seeds(form: u8, body: &[u8]) -> [Vec<u8>; 2] {
    [0, 1].map(|goes_on| [&[form << 1 | goes_on], body].concat())
}

pub(crate) fn parts(body: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(body);
    std::iter::from_fn(move || {
        let bytes = rest?;
        let end = bytes.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
        rest = end.map(|end| &bytes[end + SEPARATOR.len()..]);
        Some(&bytes[..end.unwrap_or(bytes.len())])
    })
}

pub(crate) fn join(parts: &[Vec<u8>]) -> Vec<u8> {
    parts.join(SEPARATOR)
}
