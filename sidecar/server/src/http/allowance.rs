//! The memory of one read or look-up, from its matchers to the last byte of its answer.

use super::failure::Failure;
use super::work::Interest;
use crate::admission::{Admission, Charge, Limit, Rank, ReadSizes, Shortage};
use crate::syntax::Compiler;
use bytes::Bytes;
use std::cell::RefCell;

/// A read that holds more than this leaves room for those that hold less.
const BULKY_BYTES: usize = 512 << 10;

pub(super) struct Allowance {
    charge: Charge,
    /// The part of the charge that lasts as long as the read.
    kept: usize,
    pub(super) sizes: ReadSizes,
}

impl Allowance {
    pub(super) fn new(admission: &Admission) -> Self {
        Self { charge: Charge::on(admission.reads.clone()), kept: 0, sizes: admission.read_sizes() }
    }

    /// A second allowance, for a part of the read that has a life of its own.
    pub(super) fn sibling(&self) -> Self {
        Self { charge: Charge::on(self.charge.budget().clone()), kept: 0, sizes: self.sizes }
    }

    /// The size of the batches of a stream that begins now. In a crowd they are smaller, so that more streams fit:
    /// Prometheus opens one for every selector of a query before it consumes any.
    pub(super) fn batch_bytes(&self) -> usize {
        let budget = self.charge.budget();
        if budget.used() > budget.capacity() / 4 { self.sizes.batch / 4 } else { self.sizes.batch }
    }

    /// Makes room for `bytes` beside what is kept, until the next call.
    pub(super) fn borrow(&mut self, bytes: usize) -> Result<(), Failure> {
        let all = self.kept.saturating_add(bytes);
        self.resize(all, if all > BULKY_BYTES { Rank::Bulky } else { Rank::Ordinary })
    }

    /// Makes room for `bytes` more, for good.
    pub(super) fn keep(&mut self, bytes: usize) -> Result<(), Failure> {
        self.borrow(bytes).map(|()| self.kept += bytes)
    }

    /// As [`Self::keep`], for memory that a client can hold for long.
    pub(super) fn keep_for_client(&mut self, bytes: usize) -> Result<(), Failure> {
        self.resize(self.kept.saturating_add(bytes), Rank::Bulky).map(|()| self.kept += bytes)
    }

    fn resize(&mut self, bytes: usize, rank: Rank) -> Result<(), Failure> {
        self.charge.resize(bytes, rank).map_err(|shortage| match shortage {
            Shortage::Passing => Failure::reads_busy(),
            Shortage::Lasting => Failure::bad_request(format!(
                "the read needs more than the {} bytes that the store's memory limit leaves for reads; \
                 narrow the query, or ask for streamed chunks",
                self.charge.budget().capacity()
            ))
            .because(Limit::ReadBytes),
        })
    }

    /// Runs `work` with a compiler that stops when the client leaves, and keeps room for the matchers that it made.
    pub(super) fn compile<T>(
        &mut self,
        interest: &Interest,
        work: impl FnOnce(&Compiler<'_>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let ReadSizes { matchers, pattern, .. } = self.sizes;
        let (allowance, shortage) = (RefCell::new(self), RefCell::new(None));
        let reserve = |bytes| {
            Self::borrow(&mut allowance.borrow_mut(), bytes).map_err(|failure| shortage.replace(Some(failure))).is_ok()
        };
        let compiler = Compiler::new(|| interest.is_lost()).within(matchers, pattern, reserve);
        match work(&compiler) {
            Ok(compiled) => allowance.borrow_mut().keep(compiler.used_bytes()).map(|()| compiled),
            Err(failure) if compiler.is_outgrown() => Err(failure.because(Limit::MatcherBytes)),
            Err(failure) => Err(shortage.take().unwrap_or(failure)),
        }
    }

    /// The whole answer, which is charged until the client has taken it. The read's other memory must be free by now.
    pub(super) fn into_answer(mut self, mut answer: Vec<u8>) -> Result<Bytes, Failure> {
        answer.shrink_to_fit();
        self.kept = 0;
        self.borrow(answer.capacity())?;
        Ok(held_with(answer, self))
    }
}

/// `bytes`, which keep `charge` alive until the last of them has been sent.
pub(super) fn held_with(bytes: Vec<u8>, charge: impl Send + 'static) -> Bytes {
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
