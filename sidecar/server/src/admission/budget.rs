//! A budget is a capacity, in bytes or in connections, that many requests share. A charge is the part that one holds.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// Waiting requests poll the budget, so releasing a charge costs one subtraction and wakes nobody. They poll less often
/// the longer they have waited, which lets a new request pass many stalled ones.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const WAIT_PER_PAUSE: u32 = 16;

/// The counters guard no other memory, so relaxed ordering is enough.
#[derive(Debug)]
pub(crate) struct Budget {
    capacity: AtomicUsize,
    used: AtomicUsize,
    waiting: AtomicUsize,
}

/// How much of a budget a charge may fill.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rank {
    Ordinary,
    /// For large requests. It must leave a quarter of the capacity free for ordinary charges, unless all other charges
    /// together hold at most a quarter.
    Bulky,
}

impl Rank {
    /// How long a charge waits for capacity. Stalled clients are disconnected within this time, which takes a second.
    fn max_wait(self) -> Duration {
        Duration::from_secs(if self == Self::Ordinary { 5 } else { 2 })
    }
}

/// Why a charge cannot grow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shortage {
    /// Other charges hold the capacity.
    Passing,
    /// The amount is more than the whole budget.
    Lasting,
}

impl Budget {
    pub(crate) fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity: capacity.into(), used: 0.into(), waiting: 0.into() })
    }

    pub(crate) fn set_capacity(&self, capacity: usize) {
        self.capacity.store(capacity, Relaxed);
    }

    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.capacity.load(Relaxed)
    }

    #[inline]
    pub(crate) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Whether a request is waiting for capacity, which a slow client may be holding.
    pub(crate) fn is_contended(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }
}

/// Holds a part of a budget until it is dropped. With `B = &Budget` it saves the atomic updates of an `Arc`.
#[derive(Debug)]
pub(crate) struct Charge<B: Deref<Target = Budget> = Arc<Budget>> {
    budget: B,
    amount: usize,
}

impl<B: Deref<Target = Budget>> Charge<B> {
    /// An empty charge.
    pub(crate) fn on(budget: B) -> Self {
        Self { budget, amount: 0 }
    }

    pub(crate) fn amount(&self) -> usize {
        self.amount
    }

    pub(crate) fn budget(&self) -> &B {
        &self.budget
    }

    /// Shrinking always succeeds. A failure changes nothing.
    #[inline]
    pub(crate) fn resize(&mut self, amount: usize, rank: Rank) -> Result<(), Shortage> {
        self.resize_if(amount, |others, capacity| {
            let leaves_a_quarter = rank == Rank::Bulky && others > capacity / 4;
            others + amount <= if leaves_a_quarter { capacity - capacity / 4 } else { capacity }
        })
    }

    /// `fits` is given the sum of all other charges, and the capacity.
    #[inline]
    fn resize_if(&mut self, amount: usize, fits: impl Fn(usize, usize) -> bool) -> Result<(), Shortage> {
        if amount <= self.amount {
            self.force(amount);
            return Ok(());
        }
        let (own, capacity) = (self.amount, self.budget.capacity());
        if amount > capacity {
            return Err(Shortage::Lasting);
        }
        let grow = |used: usize| fits(used - own, capacity).then(|| used - own + amount);
        self.budget.used.fetch_update(Relaxed, Relaxed, grow).map_err(|_| Shortage::Passing)?;
        self.amount = amount;
        Ok(())
    }

    /// As [`Self::resize`], but waits a few seconds for capacity.
    pub(crate) async fn resize_soon(&mut self, amount: usize, rank: Rank) -> Result<(), Shortage>
    where
        B: Clone,
    {
        match self.resize(amount, rank) {
            Err(Shortage::Passing) => {}
            outcome => return outcome,
        }
        self.budget.waiting.fetch_add(1, Relaxed);
        let _waiter = scopeguard::guard(self.budget.clone(), |budget| _ = budget.waiting.fetch_sub(1, Relaxed));
        let (since, before) = (Instant::now(), self.amount);
        while since.elapsed() < rank.max_wait() {
            // A charge that needs nearly the whole budget would never find it free while small requests keep coming. So
            // it overdraws the budget, which holds back new requests, and waits for the running ones to end.
            let _ = self.resize_if(amount, |others, capacity| others <= capacity / 4);
            sleep(FIRST_PAUSE + since.elapsed() / WAIT_PER_PAUSE).await;
            if self.resize(amount, rank).is_ok() && self.budget.used() <= self.budget.capacity() {
                return Ok(());
            }
        }
        self.force(before);
        Err(Shortage::Passing)
    }

    /// Charges memory that is already allocated, even beyond the capacity.
    #[inline]
    pub(crate) fn force(&mut self, amount: usize) {
        if amount != self.amount {
            // Wrapping makes the one addition serve both directions.
            self.budget.used.fetch_add(amount.wrapping_sub(self.amount), Relaxed);
            self.amount = amount;
        }
    }
}

impl<B: Deref<Target = Budget>> Drop for Charge<B> {
    #[inline]
    fn drop(&mut self) {
        self.force(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bulky_charges_leave_capacity_for_ordinary_ones() {
        let budget = Budget::new(100);
        let (mut first, mut second) = (Charge::on(&*budget), Charge::on(&*budget));
        assert_eq!(first.resize(101, Rank::Bulky), Err(Shortage::Lasting));
        assert_eq!(first.resize(100, Rank::Bulky), Ok(()));
        assert_eq!(first.resize(70, Rank::Bulky), Ok(()));
        assert_eq!(second.resize(6, Rank::Bulky), Err(Shortage::Passing));
        assert_eq!(second.resize(5, Rank::Bulky), Ok(()));
        assert_eq!(second.resize(31, Rank::Ordinary), Err(Shortage::Passing));
        assert_eq!(second.resize(30, Rank::Ordinary), Ok(()));

        budget.set_capacity(10);
        assert_eq!(second.resize(20, Rank::Ordinary), Ok(()));
        assert_eq!(budget.used(), 90);
        drop((first, second));
        assert_eq!(budget.used(), 0);
    }

    #[tokio::test]
    async fn a_charge_of_the_whole_budget_is_not_starved_by_small_ones_that_overlap() {
        let budget = Budget::new(100);
        let [mut whole, mut old, mut new] = [(); 3].map(|()| Charge::on(&*budget));
        old.force(1);
        assert_eq!(whole.resize(90, Rank::Bulky), Ok(()));
        let trickle = async {
            assert_eq!(new.resize(1, Rank::Ordinary), Err(Shortage::Passing));
            drop(old);
        };
        whole.force(0);
        assert_eq!(tokio::join!(biased; whole.resize_soon(100, Rank::Bulky), trickle).0, Ok(()));
        assert_eq!(budget.used(), 100);
    }

    #[tokio::test]
    async fn a_budget_is_contended_until_its_waiter_is_served() {
        let budget = Budget::new(1);
        let (mut holder, mut waiter) = (Charge::on(&*budget), Charge::on(&*budget));
        holder.force(1);
        let release = async {
            assert!(budget.is_contended());
            drop(holder);
        };
        assert_eq!(tokio::join!(biased; waiter.resize_soon(1, Rank::Ordinary), release).0, Ok(()));
        assert!(!budget.is_contended());
    }
}
