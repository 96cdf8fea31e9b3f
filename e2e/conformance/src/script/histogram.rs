//! Native histograms as a script writes them. Their sums are not the evaluator's, since they are used to judge it.

use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;
use tenantstore_chunks::ResetHint;
use tenantstore_promql::FloatHistogram;

#[derive(Clone)]
pub(crate) struct WrittenHistogram {
    pub histogram: FloatHistogram,
    /// Only a hint that is written out is expected of a result.
    pub states_hint: bool,
}

impl WrittenHistogram {
    /// Reads what stands between the double braces: `schema:1 count:3 buckets:[1 2] offset:-1`.
    pub(super) fn parse(text: &str) -> Result<Self> {
        let mut fields = Fields::parse(text)?;
        let hint = match fields.0.remove("counter_reset_hint") {
            None => None,
            Some("unknown") => Some(ResetHint::Unknown),
            Some("reset") => Some(ResetHint::Reset),
            Some("not_reset") => Some(ResetHint::NoReset),
            Some("gauge") => Some(ResetHint::Gauge),
            Some(other) => bail!("`{other}` is no hint"),
        };
        let histogram = FloatHistogram {
            hint: hint.unwrap_or_default(),
            schema: fields.take("schema").parse()?,
            zero_threshold: fields.take("z_bucket_w").parse()?,
            zero_count: fields.take("z_bucket").parse()?,
            count: fields.take("count").parse()?,
            sum: fields.take("sum").parse()?,
            positive: (fields.take("offset").parse()?..).zip(fields.list("buckets")?).collect(),
            negative: (fields.take("n_offset").parse()?..).zip(fields.list("n_buckets")?).collect(),
            custom_bounds: fields.list("custom_values")?.into(),
        };
        ensure!(fields.0.is_empty(), "a histogram has no fields {:?}", fields.0.keys());
        Ok(Self { histogram, states_hint: hint.is_some() })
    }

    /// Adds `increment` times `sign`, at the resolution of `self`.
    pub(super) fn plus(&self, sign: f64, increment: &Self) -> Result<Self> {
        let (own, other) = (&self.histogram, &increment.histogram);
        let halvings = other.schema - own.schema;
        ensure!((0..=12).contains(&halvings), "an increment needs the same schema, or a finer one");
        ensure!(
            (own.zero_threshold, &own.custom_bounds) == (other.zero_threshold, &other.custom_bounds),
            "an increment needs the same zero bucket and custom bounds"
        );
        let side = |own: &[(i32, f64)], other: &[(i32, f64)]| {
            let mut sum = BTreeMap::from_iter(own.iter().copied());
            for (index, count) in other {
                *sum.entry(((index - 1) >> halvings) + 1).or_default() += sign * count;
            }
            Vec::from_iter(sum)
        };
        let hint = match (own.hint, other.hint) {
            (ResetHint::Gauge, _) | (_, ResetHint::Gauge) => ResetHint::Gauge,
            (own, other) if own == other => own,
            _ => ResetHint::Unknown,
        };
        let histogram = FloatHistogram {
            hint,
            zero_count: own.zero_count + sign * other.zero_count,
            count: own.count + sign * other.count,
            sum: own.sum + sign * other.sum,
            positive: side(&own.positive, &other.positive),
            negative: side(&own.negative, &other.negative),
            ..own.clone()
        };
        Ok(Self { histogram, states_hint: increment.states_hint })
    }
}

/// The text of each field that has not been read yet.
struct Fields<'t>(BTreeMap<&'t str, &'t str>);

impl<'t> Fields<'t> {
    fn parse(mut text: &'t str) -> Result<Self> {
        let mut fields = BTreeMap::new();
        while !text.trim().is_empty() {
            let (name, rest) = text.split_once(':').with_context(|| format!("`{text}` is no field"))?;
            let value;
            (value, text) = match rest.trim_start().strip_prefix('[') {
                Some(list) => list.split_once(']').context("a list has no end")?,
                None => super::first_word(rest.trim_start()),
            };
            ensure!(fields.insert(name.trim(), value).is_none(), "`{name}` is given twice");
        }
        Ok(Self(fields))
    }

    /// A number that is left out is 0.
    fn take(&mut self, name: &str) -> &'t str {
        self.0.remove(name).unwrap_or("0")
    }

    fn list(&mut self, name: &str) -> Result<Vec<f64>> {
        Ok(self.0.remove(name).unwrap_or("").split_whitespace().map(str::parse).collect::<Result<_, _>>()?)
    }
}
