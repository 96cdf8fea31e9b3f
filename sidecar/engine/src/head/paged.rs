//! An array that grows a page at a time.

use std::ops::{Index, IndexMut};

const PAGE: usize = 1024;

/// Takes the place of a `Vec`, which would copy every series while commits wait, and hold both copies meanwhile.
#[derive(Debug)]
pub(crate) struct Paged<T> {
    pages: Vec<Box<[T; PAGE]>>,
    len: usize,
}

impl<T> Default for Paged<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), len: 0 }
    }
}

impl<T: Default> Paged<T> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Adds default values until there are `len` or more.
    pub(crate) fn grow_to(&mut self, len: usize) {
        while self.pages.len() * PAGE < len {
            let page: Box<[T]> = (0..PAGE).map(|_| T::default()).collect();
            self.pages.extend(page.try_into().ok());
        }
        self.len = self.len.max(len);
    }

    #[inline]
    pub(crate) fn get(&self, slot: usize) -> Option<&T> {
        self.pages.get(slot / PAGE).map(|page| &page[slot % PAGE])
    }
}

impl<T> Index<usize> for Paged<T> {
    type Output = T;

    #[inline]
    fn index(&self, slot: usize) -> &T {
        &self.pages[slot / PAGE][slot % PAGE]
    }
}

impl<T> IndexMut<usize> for Paged<T> {
    #[inline]
    fn index_mut(&mut self, slot: usize) -> &mut T {
        &mut self.pages[slot / PAGE][slot % PAGE]
    }
}
