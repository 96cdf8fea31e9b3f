//! Random protobuf, written from a table of each message's fields.

use fastrand::Rng;

#[derive(Clone, Copy)]
pub enum Kind {
    Varint(fn(&mut Rng) -> u64),
    Varints(fn(&mut Rng) -> u64),
    Double,
    Doubles,
    Text,
    Message(Shape),
}

/// Each field's number, its kind, and the counts from which its occurrences are drawn.
pub type Shape = &'static [(u64, Kind, &'static [usize])];

use Kind::{Double, Doubles, Message, Text, Varint, Varints};

const MOSTLY: &[usize] = &[1, 1, 1, 1, 1, 1, 1, 0];
const MAYBE: &[usize] = &[0, 1];
const RARELY: &[usize] = &[0, 0, 0, 0, 0, 0, 1, 2];
const SAMPLES: &[usize] = &[1, 1, 1, 1, 1, 0, 3];
const SEVERAL: &[usize] = &[0, 1, 2, 3, 6];

const LABEL: Shape = &[(1, Text, MOSTLY), (2, Text, MOSTLY)];
const SPAN: Shape = &[(1, Varint(integer), MOSTLY), (2, Varint(integer), MOSTLY)];
const HISTOGRAM: Shape = &[
    (1, Varint(integer), MAYBE),
    (2, Double, MAYBE),
    (3, Double, MOSTLY),
    (4, Varint(integer), MOSTLY),
    (5, Double, MOSTLY),
    (6, Varint(integer), MAYBE),
    (7, Double, MAYBE),
    (8, Message(SPAN), SEVERAL),
    (9, Varints(integer), MAYBE),
    (10, Doubles, MAYBE),
    (11, Message(SPAN), SEVERAL),
    (12, Varints(integer), MAYBE),
    (13, Doubles, MAYBE),
    (14, Varint(enumeration), MAYBE),
    (15, Varint(time), MOSTLY),
    (16, Doubles, MAYBE),
    (17, Varint(time), MAYBE),
];

const V1_ENTRY: Shape = &[
    (1, Message(LABEL), SEVERAL),
    (2, Message(&[(1, Double, MOSTLY), (2, Varint(time), MOSTLY), (3, Varint(time), RARELY)]), SAMPLES),
    (3, Message(&[(1, Message(LABEL), SEVERAL), (2, Double, MOSTLY), (3, Varint(time), MOSTLY)]), RARELY),
    (4, Message(HISTOGRAM), RARELY),
];
const V1_METADATA: Shape = &[(1, Varint(enumeration), MOSTLY), (2, Text, MOSTLY), (4, Text, MAYBE), (5, Text, MAYBE)];
pub const WRITE_V1: Shape = &[(1, Message(V1_ENTRY), SEVERAL), (3, Message(V1_METADATA), RARELY)];

const V2_METADATA: Shape =
    &[(1, Varint(enumeration), MAYBE), (3, Varint(reference), MAYBE), (4, Varint(reference), MAYBE)];
const V2_ENTRY: Shape = &[
    (1, Varints(reference), MOSTLY),
    (2, Message(&[(1, Double, MOSTLY), (2, Varint(time), MOSTLY), (3, Varint(time), MAYBE)]), SAMPLES),
    (3, Message(HISTOGRAM), RARELY),
    (4, Message(&[(1, Varints(reference), MOSTLY), (2, Double, MOSTLY), (3, Varint(time), MOSTLY)]), RARELY),
    (5, Message(V2_METADATA), MAYBE),
];
pub const WRITE_V2: Shape = &[(4, Text, &[0, 12, 12, 12, 12, 12, 12, 140]), (5, Message(V2_ENTRY), SEVERAL)];

const MATCHER: Shape = &[(1, Varint(enumeration), MOSTLY), (2, Text, MOSTLY), (3, Text, MOSTLY)];
const HINTS: Shape =
    &[(1, Varint(integer), MAYBE), (2, Text, MOSTLY), (3, Varint(time), MAYBE), (4, Varint(time), MAYBE)];
const QUERY: Shape =
    &[(1, Varint(time), MOSTLY), (2, Varint(time), MOSTLY), (3, Message(MATCHER), SAMPLES), (4, Message(HINTS), MAYBE)];
pub const READ: Shape = &[(1, Message(QUERY), SAMPLES), (2, Varints(enumeration), MAYBE)];

/// Of any width.
pub fn integer(rng: &mut Rng) -> u64 {
    rng.u64(..).checked_shr(rng.u32(..=64)).unwrap_or(0)
}

/// Mostly in the present.
pub fn time(rng: &mut Rng) -> u64 {
    if rng.u8(..4) > 0 { rng.u64(1_600_000_000_000..2_600_000_000_000) } else { integer(rng) }
}

fn enumeration(rng: &mut Rng) -> u64 {
    if rng.u8(..30) > 0 { rng.u64(..4) } else { integer(rng) }
}

fn reference(rng: &mut Rng) -> u64 {
    match rng.u8(..60) {
        0 => rng.u64(125..145),
        1 => 1 << 32 | rng.u64(..12),
        _ => rng.u64(..12),
    }
}

/// Lengths straddle 128, where a length takes a second byte.
pub fn text(rng: &mut Rng) -> String {
    let len = match rng.u8(..20) {
        0 => return "series".to_owned(),
        1 => return "四🔥".to_owned(),
        2 => rng.usize(105..135),
        _ => rng.usize(..12),
    };
    (0..len).map(|_| rng.alphanumeric()).collect()
}

/// Writes messages either as senders do, or with every liberty that protobuf allows.
pub struct Writer<'r> {
    pub rng: &'r mut Rng,
    /// Out of 100, how often each liberty is taken.
    pub liberties: u8,
}

impl Writer<'_> {
    pub fn message(&mut self, shape: Shape) -> Vec<u8> {
        let mut fields = Vec::new();
        for &(number, kind, counts) in shape {
            let repeats = usize::from(self.takes_liberty());
            for _ in 0..counts[self.rng.usize(..counts.len())] + repeats {
                self.add_field(&mut fields, number, kind);
            }
        }
        if self.takes_liberty() {
            fields.insert(self.rng.usize(..=fields.len()), self.unknown_field(0));
        }
        if self.takes_liberty() {
            self.rng.shuffle(&mut fields);
        }
        fields.concat()
    }

    fn takes_liberty(&mut self) -> bool {
        self.rng.u8(..100) < self.liberties
    }

    fn add_field(&mut self, fields: &mut Vec<Vec<u8>>, number: u64, kind: Kind) {
        let field = match kind {
            Varint(_) | Double => {
                let (wire_type, value) = self.scalar(kind);
                [self.varint(number << 3 | wire_type), value].concat()
            }
            Varints(_) | Doubles => {
                let element = if let Varints(draw) = kind { Varint(draw) } else { Double };
                let len = 2 * self.rng.usize(..4) + usize::from(self.rng.u8(..12) == 0);
                if self.takes_liberty() {
                    return (0..len).for_each(|_| self.add_field(fields, number, element));
                }
                let packed: Vec<u8> = (0..len).flat_map(|_| self.scalar(element).1).collect();
                self.delimited(number, &packed)
            }
            Text => {
                let text = text(self.rng);
                self.delimited(number, text.as_bytes())
            }
            Message(shape) => {
                let message = self.message(shape);
                self.delimited(number, &message)
            }
        };
        fields.push(field);
    }

    /// The wire type and the bytes.
    fn scalar(&mut self, kind: Kind) -> (u64, Vec<u8>) {
        let Varint(draw) = kind else { return (1, self.rng.u64(..).to_le_bytes().to_vec()) };
        let value = draw(self.rng);
        (0, self.varint(value))
    }

    fn unknown_field(&mut self, depth: u8) -> Vec<u8> {
        let number = if self.rng.bool() { self.rng.u64(18..100) } else { self.rng.u64(100..1 << 29) };
        let mut fields = Vec::new();
        match self.rng.u8(..5) {
            0 => self.add_field(&mut fields, number, Varint(integer)),
            1 => self.add_field(&mut fields, number, Double),
            2 => fields = vec![self.varint(number << 3 | 5), vec![0xff; 4]],
            // What a group holds must not be taken for fields of the message around it.
            3 if depth < 3 => {
                let (start, end) = (self.varint(number << 3 | 3), self.varint(number << 3 | 4));
                fields = vec![start, self.message(LABEL), self.unknown_field(depth + 1), end];
            }
            _ => self.add_field(&mut fields, number, Text),
        }
        fields.concat()
    }

    fn delimited(&mut self, number: u64, contents: &[u8]) -> Vec<u8> {
        [&self.varint(number << 3 | 2), &self.varint(contents.len() as u64), contents].concat()
    }

    /// Sometimes longer than it needs to be.
    fn varint(&mut self, value: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        prost::encoding::encode_varint(value, &mut bytes);
        while bytes.len() < 10 && self.takes_liberty() && self.takes_liberty() {
            *bytes.last_mut().unwrap() |= 0x80;
            bytes.push(0);
        }
        bytes
    }
}

/// Damages a message in one or two places.
pub fn mutate(rng: &mut Rng, message: &mut Vec<u8>) {
    for _ in 0..rng.u8(1..=2) {
        let at = rng.usize(..=message.len());
        match (rng.u8(..8), message.get_mut(at)) {
            (0, _) => message.truncate(at),
            (1, _) | (_, None) => message.insert(at, rng.u8(..)),
            (2, _) => drop(message.remove(at)),
            (3, Some(byte)) => *byte = rng.u8(..),
            (_, Some(byte)) => *byte ^= 1 << rng.u8(..8),
        }
    }
}
