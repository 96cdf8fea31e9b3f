//! Reduces each group of a vector to one result, a series at a time.
//!
//! A thread works on one group, so memory follows the results and not the series. A large group is cut into parts,
//! which are reduced apart and merged in order.

use super::context::{Context, Worker};
use super::grouping::Members;
use super::memory::Held;
use super::parallel::{run_tasks, series_per_task};
use super::row::Row;
use super::vector::Vector;
use crate::error::Result;
use std::ops::Range;

/// A part of a group has at least this many series, so that merging it costs little beside adding them.
const MIN_PART: usize = 8;

/// How the series of a group become one result.
pub(crate) trait Fold<'q>: Sync {
    type State: Send;
    type Output: Send;

    /// What a new state takes for each step.
    const STEP_BYTES: usize;
    /// The most that one float adds to [`Self::grown_bytes`].
    const GROWTH_BYTES: usize = 0;

    fn start(&self, steps: usize) -> Self::State;

    /// It may take the row apart.
    fn add(&self, state: &mut Self::State, series: usize, row: &mut Row, worker: &mut Worker<'q>) -> Result<()>;

    /// Adds the state of series that come after those of `state`.
    fn merge(&self, state: &mut Self::State, later: Self::State) -> Result<()>;

    /// What a state has taken since it was new, and is not charged for otherwise.
    fn grown_bytes(&self, _: &Self::State) -> usize {
        0
    }

    /// `row` is empty, and free to be used.
    fn finish(&self, state: Self::State, group: usize, row: &mut Row, worker: &mut Worker<'q>) -> Result<Self::Output>;
}

enum Task {
    Whole { groups: Range<usize> },
    Part { group: usize, members: Range<usize> },
}

enum Done<S, O> {
    Whole { first_group: usize, outputs: Vec<O> },
    Part { group: usize, state: S, is_last: bool },
}

fn cut_into_tasks(members: &Members<'_>) -> Vec<Task> {
    let size = series_per_task(members.series_count().max(members.count()));
    let (part, mut tasks, mut room) = (size.max(MIN_PART), Vec::new(), 0usize);
    for group in 0..members.count() {
        let count = members.of(group).len();
        match tasks.last_mut() {
            _ if count > part => {
                let parts = (0..count).step_by(part).map(|start| start..count.min(start + part));
                tasks.extend(parts.map(|members| Task::Part { group, members }));
            }
            Some(Task::Whole { groups }) if room > 0 => groups.end += 1,
            _ => {
                tasks.push(Task::Whole { groups: group..group + 1 });
                room = size;
            }
        }
        room = room.saturating_sub(count.max(1));
    }
    tasks
}

/// Gives the result of each group to `consume`, in order.
pub(crate) fn fold_groups<'q, F: Fold<'q>>(
    context: &'q Context<'q>,
    input: &dyn Vector,
    steps: usize,
    members: &Members<'_>,
    fold: &F,
    mut consume: impl FnMut(usize, F::Output) -> Result<()> + Send,
) -> Result<()> {
    let bytes_of = |state: &F::State| steps * F::STEP_BYTES + fold.grown_bytes(state);
    let recharge = |state: &mut Held<'q, F::State>| state.charge.raise_to(bytes_of(&state.value));
    let reduce = |series: &[u32], worker: &mut Worker<'q>| {
        let mut state = context.charge(steps, F::STEP_BYTES).map(|charge| Held { value: fold.start(steps), charge })?;
        for series in series.iter().map(|&series| series as usize) {
            input.with_series(series, steps, worker, |row, worker| {
                // The sum or the text of a histogram takes a few times as much as it does.
                state.charge.raise_to(bytes_of(&state.value) + steps * F::GROWTH_BYTES + 4 * row.histogram_bytes())?;
                fold.add(&mut state, series, row, worker)
            })?;
        }
        recharge(&mut state).map(|()| state)
    };
    let finish = |state: Held<'q, F::State>, group, worker: &mut Worker<'q>| {
        worker.with_row(steps, |row, worker| fold.finish(state.value, group, row, worker))
    };
    let (tasks, mut open) = (cut_into_tasks(members), None::<Held<'q, F::State>>);
    let work = |task: usize, worker: &mut Worker<'q>| match &tasks[task] {
        Task::Whole { groups } => {
            let outputs = groups.clone().map(|group| finish(reduce(members.of(group), worker)?, group, worker));
            Ok(Done::Whole { first_group: groups.start, outputs: outputs.collect::<Result<_>>()? })
        }
        &Task::Part { group, members: ref part } => {
            let all = members.of(group);
            Ok(Done::Part { group, state: reduce(&all[part.clone()], worker)?, is_last: part.end == all.len() })
        }
    };
    run_tasks(context, tasks.len(), work, |done, worker| match done {
        Done::Whole { first_group, outputs } => {
            (first_group..).zip(outputs).try_for_each(|(group, output)| consume(group, output))
        }
        Done::Part { group, state, is_last } => {
            match &mut open {
                Some(earlier) => fold.merge(earlier, state.value).and_then(|()| recharge(earlier))?,
                None => open = Some(state),
            }
            open.take_if(|_| is_last).map_or(Ok(()), |state| consume(group, finish(state, group, worker)?))
        }
    })
}

/// For each group, the steps at which one of its series has a sample.
pub(crate) struct Presence<'q>(Held<'q, Vec<Option<Box<[bool]>>>>);

impl<'q> Presence<'q> {
    pub(crate) fn new(
        context: &'q Context<'q>,
        input: &dyn Vector,
        steps: usize,
        members: &Members<'_>,
    ) -> Result<Self> {
        let mut groups = context.list();
        fold_groups(context, input, steps, members, &Marking, |_, marks| {
            let bytes = marks.as_ref().map_or(0, |marks| marks.len());
            groups.push(marks, bytes)
        })?;
        Ok(Self(groups))
    }

    /// With all series as group 0.
    pub(crate) fn of_all(context: &'q Context<'q>, input: &dyn Vector, steps: usize) -> Result<Self> {
        Self::new(context, input, steps, &Members::all(context, input.count())?)
    }

    /// `None` for a group that is never present.
    pub(crate) fn of(&self, group: usize) -> Option<&[bool]> {
        self.0[group].as_deref()
    }

    pub(crate) fn has(&self, group: usize, step: usize) -> bool {
        self.of(group).is_some_and(|marks| marks[step])
    }
}

struct Marking;

impl Fold<'_> for Marking {
    type State = Vec<bool>;
    type Output = Option<Box<[bool]>>;

    const STEP_BYTES: usize = 1;

    fn start(&self, steps: usize) -> Vec<bool> {
        vec![false; steps]
    }

    fn add(&self, marks: &mut Vec<bool>, _: usize, row: &mut Row, _: &mut Worker<'_>) -> Result<()> {
        row.mark(marks);
        Ok(())
    }

    fn merge(&self, marks: &mut Vec<bool>, later: Vec<bool>) -> Result<()> {
        marks.iter_mut().zip(later).for_each(|(mark, other)| *mark |= other);
        Ok(())
    }

    fn finish(&self, marks: Vec<bool>, _: usize, _: &mut Row, _: &mut Worker<'_>) -> Result<Self::Output> {
        Ok(marks.contains(&true).then(|| marks.into()))
    }
}
