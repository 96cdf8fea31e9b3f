//! The labels of a series: owned in a [`LabelSet`], or borrowed as [`Labels`].

mod list;
mod set;

pub(crate) use list::PairList;
pub use set::LabelSet;

/// The name of the label that holds a series' metric name.
pub(crate) const METRIC_NAME: &str = "__name__";

/// A name and its value.
pub type Label<'a> = (&'a str, &'a str);

/// The labels of one series in rising order of name, borrowed from where the store keeps their text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Labels<'a>(pub(crate) &'a [Label<'a>]);

impl<'a> Labels<'a> {
    /// Names and values.
    pub fn iter(self) -> impl ExactSizeIterator<Item = Label<'a>> + Clone {
        self.0.iter().copied()
    }

    /// The value of the label `name`.
    pub fn get(self, name: &str) -> Option<&'a str> {
        self.0.binary_search_by_key(&name, |label| label.0).ok().map(|position| self.0[position].1)
    }
}
