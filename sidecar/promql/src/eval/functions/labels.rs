//! `label_replace` and `label_join`.

use crate::error::{Error, Result};
use crate::eval::context::Context;
use crate::eval::relabel::relabel;
use crate::eval::vector::BoxedVector;
use crate::labels::{Labels, METRIC_NAME};
use tenantstore_matcher::Rewrite;

/// How long these functions may make the labels of a series. Nested calls could otherwise double them again and again.
pub const MAX_LABELS_BYTES: usize = 256 << 10;
/// How large the compiled pattern of `label_replace` may be. Compiling it takes several times as much.
const MAX_PATTERN_BYTES: [usize; 2] = [32 << 10, 2 << 20];

fn check_name(name: &str, role: &str, function: &str) -> Result<()> {
    if name.is_empty() {
        Err(Error::execution(format_args!("invalid {role} label name in {function}(): ")))
    } else {
        Ok(())
    }
}

fn check_growth(labels: &Labels, value_bytes: usize, function: &str) -> Result<()> {
    if labels.bytes().saturating_add(value_bytes) > MAX_LABELS_BYTES {
        return Err(Error::execution(format_args!(
            "{function}() could make labels that are longer than {MAX_LABELS_BYTES} bytes"
        )));
    }
    Ok(())
}

/// A name that the expression has set itself is never dropped later.
fn assign(labels: &Labels, name: &str, value: &str) -> Labels {
    labels.with(name, value).dropping_name(labels.drops_name && name != METRIC_NAME)
}

pub(crate) fn replace<'q>(
    context: &'q Context<'q>,
    input: BoxedVector<'q>,
    [target, template, source, pattern]: [&'q str; 4],
) -> Result<BoxedVector<'q>> {
    let compile = |max_bytes| context.charge(6, max_bytes).map(|_working| Rewrite::new(max_bytes, pattern, template));
    let compiled = match compile(MAX_PATTERN_BYTES[0])? {
        Err(invalid) if invalid.is_too_large() => compile(MAX_PATTERN_BYTES[1])?,
        compiled => compiled,
    };
    let rewrite = compiled.map_err(|invalid| match invalid.is_too_large() {
        true => Error::execution(format_args!("label_replace(): {invalid}")),
        false => Error::execution(format_args!("invalid regular expression in label_replace(): {pattern}")),
    })?;
    check_name(target, "destination", "label_replace")?;
    let rewrite = context.hold(rewrite.heap_bytes(), rewrite)?;
    relabel(context, input, move |labels| {
        let (value, mut replaced) = (labels.get(source), String::new());
        check_growth(&labels, rewrite.max_output_bytes(value.len()), "label_replace")?;
        Ok(if rewrite.apply(value, &mut replaced) { assign(&labels, target, &replaced) } else { labels })
    })
}

pub(crate) fn join<'q>(
    context: &'q Context<'q>,
    input: BoxedVector<'q>,
    [target, separator]: [&'q str; 2],
    sources: Vec<&'q str>,
) -> Result<BoxedVector<'q>> {
    sources.iter().try_for_each(|source| check_name(source, "source", "label_join"))?;
    check_name(target, "destination", "label_join")?;
    relabel(context, input, move |labels| {
        let values = Vec::from_iter(sources.iter().map(|source| labels.get(source)));
        check_growth(&labels, values.iter().map(|value| value.len() + separator.len()).sum(), "label_join")?;
        Ok(assign(&labels, target, &values.join(separator)))
    })
}
