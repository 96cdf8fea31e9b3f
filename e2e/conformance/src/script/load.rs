//! The lines of a `load` command.

use super::series::{self, Reading};
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;
use tenantstore_promql::Labels;

pub(crate) struct LoadedSeries {
    pub labels: Labels,
    pub samples: Vec<LoadedSample>,
}

pub(crate) struct LoadedSample {
    pub time_ms: i64,
    /// It is 0 if there is none.
    pub start_ms: i64,
    pub reading: Reading,
}

/// Of several lines for one series, the last counts.
pub(super) fn parse(step_ms: i64, lines: &[&str]) -> Result<Vec<LoadedSeries>> {
    let (mut all, mut lines) = (BTreeMap::new(), lines.iter().copied());
    while let Some(line) = lines.next() {
        let series = next_series(step_ms, line, &mut lines).with_context(|| format!("in `{line}`"))?;
        all.insert(series.labels.clone(), series);
    }
    Ok(all.into_values().filter(|series| !series.samples.is_empty()).collect())
}

/// A line with `@st` gives the distance from each sample of the following line to its start timestamp.
fn next_series<'l>(step_ms: i64, line: &'l str, following: &mut impl Iterator<Item = &'l str>) -> Result<LoadedSeries> {
    let (labels, mut values) = series::split_labels(line)?;
    let offsets = values.strip_prefix("@st").map(series::offsets_ms).transpose()?;
    if offsets.is_some() {
        match following.next().map(series::split_labels).transpose()? {
            Some((same, rest)) if same == labels => values = rest,
            _ => bail!("the samples of this series must follow"),
        }
    }
    let readings = series::readings(values)?;
    let offsets = offsets.unwrap_or_else(|| vec![None; readings.len()]);
    ensure!(offsets.len() == readings.len(), "there are {} starts for {} samples", offsets.len(), readings.len());
    let samples = (0..).zip(readings).zip(offsets).filter_map(|((step, reading), offset_ms)| {
        let time_ms = step * step_ms;
        Some(LoadedSample {
            time_ms,
            start_ms: offset_ms.map_or(0, |offset_ms| time_ms + offset_ms),
            reading: reading?,
        })
    });
    Ok(LoadedSeries { labels, samples: samples.collect() })
}
