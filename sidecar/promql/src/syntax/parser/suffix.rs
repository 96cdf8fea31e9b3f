//! What may follow an operand: a range, a subquery, `offset`, `@`, `anchored` and `smoothed`.

use super::{Feature, Keyword, Kind, Parser, Result, Tree};
use crate::syntax::lexer::Builtin;
use crate::syntax::{At, Duration, Expr, ExprKind, Extension, Float, Shift, Subquery};

const IN_RANGE: &str = " in subquery or range selector, expected number, duration, step(), or range()";
const IN_STEP: &str = r#" in subquery selector, expected number, duration, step(), range(), or "]""#;
const IN_OFFSET: &str = " in offset, expected number, duration, step(), or range()";

impl Parser<'_> {
    #[inline(never)]
    pub(super) fn suffixes(&mut self, mut tree: Tree<Expr>) -> Result<Tree<Expr>> {
        loop {
            if self.is_at('[') {
                tree = self.brackets(tree)?;
            } else if self.eat('@') {
                self.at(&mut tree.root)?;
            } else if self.eat_keyword(Keyword::Offset) {
                self.offset(&mut tree)?;
            } else if let Kind::Keyword(Keyword::Extension(extension)) = self.token.kind {
                self.advance();
                self.extend(&mut tree.root, extension)?;
            } else {
                return Ok(tree);
            }
        }
    }

    fn brackets(&mut self, mut tree: Tree<Expr>) -> Result<Tree<Expr>> {
        let open = self.advance().span;
        let range = self.within(IN_RANGE, Self::positive_duration)?;
        if self.eat(':') {
            return self.subquery(tree, range);
        }
        self.expect_in(r#" in subquery or range, expected ":" or "]""#, ']')?;
        let refuse = |problem| Err(self.error(open.to(self.previous), problem));
        let selector = match &mut tree.root.kind {
            ExprKind::Selector(selector) if selector.range.is_none() => selector,
            _ => return refuse("ranges only allowed for vector selectors"),
        };
        if selector.shift.offset.is_some() {
            return refuse("no offset modifiers allowed before range");
        }
        if selector.shift.at.is_some() {
            return refuse("no @ modifiers allowed before range");
        }
        selector.range = Some(range.root);
        self.node(tree.root.span, tree.root.kind, range.height)
    }

    /// Reads what follows the colon.
    fn subquery(&mut self, input: Tree<Expr>, range: Tree<Duration>) -> Result<Tree<Expr>> {
        let step = if self.is_at(']') { None } else { Some(self.within(IN_STEP, Self::positive_duration)?) };
        self.expect_in(r#" in subquery selector, expected "]""#, ']')?;
        let height = input.height.max(range.height).max(step.as_ref().map_or(0, |step| step.height));
        let (start, step) = (input.root.span, step.map(|step| step.root));
        let subquery = Subquery { input: input.root, range: range.root, step, shift: Shift::default() };
        self.node(start, ExprKind::Subquery(Box::new(subquery)), height)
    }

    /// The modifiers of what `modifier` follows, whose span then takes it in.
    fn shift<'e>(&self, expr: &'e mut Expr, modifier: &str) -> Result<&'e mut Shift> {
        let shift = match &mut expr.kind {
            ExprKind::Selector(selector) => &mut selector.shift,
            ExprKind::Subquery(subquery) => &mut subquery.shift,
            _ => {
                let wanted = "an instant vector selector or range vector selector or a subquery";
                return Err(self.error(expr.span, format_args!("{modifier} modifier must be preceded by {wanted}")));
            }
        };
        expr.span.end = self.previous.end;
        Ok(shift)
    }

    fn offset(&mut self, tree: &mut Tree<Expr>) -> Result<()> {
        let (span, offset) = (tree.root.span, self.within(IN_OFFSET, Self::offset_duration)?);
        let shift = self.shift(&mut tree.root, "offset")?;
        if shift.offset.is_some() {
            return Err(self.error(span, "offset may not be set multiple times"));
        }
        // An offset of nothing is as if there were none, so a range or another offset may follow it.
        let is_nothing = offset.root.literal().is_some_and(|number| (number.value * 1e9).round() == 0.0);
        shift.offset = (!is_nothing).then_some(offset.root);
        tree.height = tree.height.max(self.above(offset.height)?);
        Ok(())
    }

    fn at(&mut self, expr: &mut Expr) -> Result<()> {
        let span = expr.span;
        let at = self.within(" in @, expected timestamp", |parser| {
            if let Kind::Builtin(bound @ (Builtin::Start | Builtin::End)) = parser.token.kind {
                parser.empty_call()?;
                return Ok(if bound == Builtin::Start { At::Start } else { At::End });
            }
            match parser.signed_number()? {
                seconds if seconds.abs() < i64::MAX as f64 => Ok(At::Time((seconds * 1000.0).round() as i64)),
                seconds => {
                    let decimals =
                        if seconds.is_finite() { format!("{seconds:.6}") } else { Float::json(seconds).to_string() };
                    Err(parser.error(span, format_args!("timestamp out of bounds for @ modifier: {decimals}")))
                }
            }
        })?;
        match self.shift(expr, "@")?.at.replace(at) {
            Some(_) => Err(self.error(span, "@ <timestamp> may not be set multiple times")),
            None => Ok(()),
        }
    }

    /// The span stays as it is, as in Prometheus.
    fn extend(&self, expr: &mut Expr, extension: Extension) -> Result<()> {
        let (span, name) = (expr.span, extension.name());
        self.require(Feature::ExtendedRanges, span, format_args!("{name} modifier is experimental and not enabled"))?;
        let problem = match &mut expr.kind {
            ExprKind::Selector(selector) if selector.extension.is_none_or(|earlier| earlier == extension) => {
                selector.extension = Some(extension);
                return Ok(());
            }
            ExprKind::Selector(_) => "anchored and smoothed modifiers cannot be used together".to_owned(),
            ExprKind::Subquery(_) => format!("{name} modifier is not supported for subqueries"),
            _ => format!("{name} modifier not implemented"),
        };
        Err(self.error(span, problem))
    }
}
