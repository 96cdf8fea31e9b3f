//! The memory of one read or look-up, from its matchers to the last byte of its answer.

use super::CancellationToken;
use crate::admission::{ReadSizes, RequestLimit};
use crate::service::{Error, Result};
use crate::syntax::Compiler;
use bytes::Bytes;
use std::cell::RefCell;
use tenantstore_engine::{Reservation, StorageError};

/// One read's part of the memory for reads, beside what the engine reserves for it.
pub(crate) struct Allowance {
    memory: Reservation,
    /// The part of it that lasts as long as the read.
    kept: usize,
    pub(in crate::service) sizes: ReadSizes,
}

impl Allowance {
    pub(in crate::service) fn new(memory: Reservation, sizes: ReadSizes) -> Self {
        Self { memory, kept: 0, sizes }
    }

    /// A second allowance, for a part of the read that has a life of its own.
    pub(crate) fn sibling(&self) -> Self {
        Self::new(self.memory.sibling(), self.sizes)
    }

    /// Whether over a quarter of the memory for reads is in use.
    pub(in crate::service) fn is_contended(&self) -> bool {
        let pool = self.memory.pool();
        pool.reserved_bytes() > pool.limit_bytes() / 4
    }

    /// Charges `bytes` on top of what is kept, until the next call replaces them.
    pub(crate) fn borrow(&mut self, bytes: usize) -> Result<()> {
        self.memory.resize_fairly(self.kept.saturating_add(bytes)).map_err(shortage)
    }

    /// Charges `bytes` more, until the read ends.
    pub(crate) fn keep(&mut self, bytes: usize) -> Result<()> {
        self.borrow(bytes).map(|()| self.kept += bytes)
    }

    /// As [`Self::keep`], for memory that a client can hold for long.
    pub(in crate::service) fn keep_for_client(&mut self, bytes: usize) -> Result<()> {
        self.memory.resize_bulky(self.kept.saturating_add(bytes)).map_err(shortage).map(|()| self.kept += bytes)
    }

    /// Runs `work` with a compiler that stops when the client leaves, and keeps the matchers' memory charged.
    pub(in crate::service) fn compile<T>(
        &mut self,
        cancellation: &CancellationToken,
        work: impl FnOnce(&Compiler<'_>) -> Result<T>,
    ) -> Result<T> {
        let ReadSizes { matchers, pattern, .. } = self.sizes;
        let (allowance, shortage) = (RefCell::new(self), RefCell::new(None));
        let reserve = |bytes| {
            Self::borrow(&mut allowance.borrow_mut(), bytes).map_err(|error| shortage.replace(Some(error))).is_ok()
        };
        let compiler = Compiler::new(|| cancellation.is_cancelled()).within(matchers, pattern, reserve);
        match work(&compiler) {
            Ok(compiled) => allowance.borrow_mut().keep(compiler.used_bytes()).map(|()| compiled),
            Err(error) if compiler.is_outgrown() => Err(error.because(RequestLimit::MatcherBytes)),
            Err(error) => Err(shortage.take().unwrap_or(error)),
        }
    }

    /// The whole answer, which is charged until the client has taken it. The read's other memory must be free by now.
    pub(crate) fn into_answer(mut self, mut answer: Vec<u8>) -> Result<Bytes> {
        answer.shrink_to_fit();
        self.kept = 0;
        self.borrow(answer.capacity())?;
        Ok(held_with(answer, self))
    }
}

fn shortage(error: StorageError) -> Error {
    let StorageError::ReadTooLarge { limit_bytes } = error else { return Error::reads_busy() };
    let message = format!(
        "the request needs more than the {limit_bytes} bytes that the store's memory limit leaves for reads; narrow it, \
         or in a remote read ask for streamed chunks"
    );
    Error::bad_input(message).because(RequestLimit::ReadBytes)
}

/// `bytes`, which keep `charge` alive until the last of them has been sent.
pub(crate) fn held_with(bytes: Vec<u8>, charge: impl Send + 'static) -> Bytes {
    struct Held<C> {
        bytes: Vec<u8>,
        _charge: C,
    }

    impl<C> AsRef<[u8]> for Held<C> {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }

    Bytes::from_owner(Held { bytes, _charge: charge })
}
