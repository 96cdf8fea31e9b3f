//! The experimental parts of the language.

/// Which experimental syntax is accepted. By default none is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Features {
    /// `promql-experimental-functions`: `limitk`, `limit_ratio`, and the functions whose signature says so.
    pub experimental_functions: bool,
    /// `promql-extended-range-selectors`: `anchored` and `smoothed`.
    pub extended_range_selectors: bool,
    /// `promql-binop-fill-modifiers`: `fill`, `fill_left` and `fill_right`.
    pub fill_modifiers: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Feature {
    Functions,
    ExtendedRanges,
    Fill,
}

impl Features {
    /// The whole language.
    pub const ALL: Self = Self { experimental_functions: true, extended_range_selectors: true, fill_modifiers: true };

    /// The name by which a feature is turned on, if it is off.
    pub(super) fn missing(self, feature: Feature) -> Option<&'static str> {
        let (is_on, name) = match feature {
            Feature::Functions => (self.experimental_functions, "promql-experimental-functions"),
            Feature::ExtendedRanges => (self.extended_range_selectors, "promql-extended-range-selectors"),
            Feature::Fill => (self.fill_modifiers, "promql-binop-fill-modifiers"),
        };
        (!is_on).then_some(name)
    }
}
