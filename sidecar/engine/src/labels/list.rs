//! Labels that are reached by position, in buffers that can be reused.

use std::ops::Range;
use tenantstore_chunks::append_short;

/// Names with values, in any order, in two buffers.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct PairList {
    text: String,
    /// Where each name and value end in `text`.
    ends: Vec<(usize, usize)>,
}

impl PairList {
    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, name: &str, value: &str) {
        // SAFETY: only whole texts are appended, so it stays UTF-8.
        let text = unsafe { self.text.as_mut_vec() };
        append_short(text, [name.as_bytes(), value.as_bytes()]);
        self.ends.push((text.len() - value.len(), text.len()));
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn text_bytes(&self) -> usize {
        self.text.len()
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.text.len() + size_of_val(&self.ends[..])
    }

    fn start_of(&self, position: usize) -> usize {
        position.checked_sub(1).map_or(0, |previous| self.ends[previous].1)
    }

    pub(crate) fn get(&self, position: usize) -> (&str, &str) {
        let (name_end, end) = self.ends[position];
        (&self.text[self.start_of(position)..name_end], &self.text[name_end..end])
    }

    #[inline]
    pub(crate) fn slice(&self, positions: Range<usize>) -> impl ExactSizeIterator<Item = (&str, &str)> + Clone {
        let mut start = self.start_of(positions.start);
        self.ends[positions].iter().map(move |&(name_end, end)| {
            // SAFETY: `push` records only the ends of whole texts that it has appended, in rising order, and nothing
            // shortens `text` without clearing `ends`.
            let pair = unsafe { (self.text.get_unchecked(start..name_end), self.text.get_unchecked(name_end..end)) };
            start = end;
            pair
        })
    }
}
