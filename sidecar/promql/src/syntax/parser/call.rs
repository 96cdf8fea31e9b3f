//! Calls of functions, aggregations, and lists of labels.

use super::{Feature, Keyword, Kind, Parser, Result, Tree};
use crate::syntax::{Aggregate, Aggregator, Expr, ExprKind, Function, ParseError, Quoted, Span};

/// Whether it is `without` rather than `by`, and the labels.
type Grouping = (bool, Vec<String>);

impl Parser<'_> {
    /// Reads what follows a function's name.
    #[inline(never)]
    pub(super) fn call(&mut self, name: Span) -> Result<Tree<Expr>> {
        self.advance();
        self.arguments().and_then(|arguments| self.finish_call(name, arguments))
    }

    #[inline(never)]
    fn finish_call(&self, name: Span, arguments: Tree<Vec<Expr>>) -> Result<Tree<Expr>> {
        let quoted = Quoted(self.source(name));
        let unknown = || self.error(name, format_args!("unknown function with name {quoted}"));
        let function = Function::from_name(quoted.0).ok_or_else(unknown)?;
        if function.signature().is_experimental {
            self.require(Feature::Functions, name, format_args!("function {quoted} is not enabled"))?;
        }
        self.node(name, ExprKind::Call(function, arguments.root), arguments.height)
    }

    /// Reads what follows an opening parenthesis.
    fn arguments(&mut self) -> Result<Tree<Vec<Expr>>> {
        let mut list = Tree { root: Vec::new(), height: 0 };
        let mut has_more = !self.eat(')');
        while has_more {
            let argument = self.expression(0)?;
            list.height = list.height.max(argument.height);
            list.root.push(argument.root);
            has_more = self.has_more_arguments()?;
        }
        Ok(list)
    }

    #[inline(never)]
    fn has_more_arguments(&mut self) -> Result<bool> {
        if !self.eat(',') {
            return self.expect(')').map(|()| false);
        }
        if self.is_at_operand() || self.token.kind == Kind::Invalid {
            return Ok(true);
        }
        Err(self.error(self.previous, "trailing commas not allowed in function call args"))
    }

    /// Reads what follows an aggregator's name.
    #[inline(never)]
    pub(super) fn aggregate(&mut self, op: Aggregator, start: Span) -> Result<Tree<Expr>> {
        self.within(" in aggregation", |parser| {
            let grouping = parser.open_aggregate(op)?;
            parser.arguments().and_then(|arguments| parser.finish_aggregate(op, start, grouping, arguments))
        })
    }

    #[inline(never)]
    fn open_aggregate(&mut self, op: Aggregator) -> Result<Option<Grouping>> {
        let grouping = self.grouping()?;
        self.expect('(')?;
        let label = &self.lexer.string;
        if op == Aggregator::CountValues && self.token.kind == Kind::String && str::from_utf8(label).is_err() {
            return Err(ParseError::bare(self.token.span, format!("invalid label name {}", Quoted(label))));
        }
        Ok(grouping)
    }

    #[inline(never)]
    fn finish_aggregate(
        &mut self,
        op: Aggregator,
        start: Span,
        grouping: Option<Grouping>,
        Tree { root: mut arguments, height }: Tree<Vec<Expr>>,
    ) -> Result<Tree<Expr>> {
        let (is_without, labels) = if grouping.is_some() { grouping } else { self.grouping()? }.unwrap_or_default();
        let span = start.to(self.previous);
        let (given, wanted) = (arguments.len(), 1 + usize::from(op.parameter().is_some()));
        let input =
            arguments.pop().ok_or_else(|| self.error(span, "no arguments for aggregate expression provided"))?;
        if op.is_experimental() {
            self.require(
                Feature::Functions,
                span,
                format_args!("{}() is experimental and must be enabled", op.name()),
            )?;
        }
        if given != wanted {
            let problem = "wrong number of arguments for aggregate expression provided";
            return Err(self.error(span, format_args!("{problem}, expected {wanted}, got {given}")));
        }
        let aggregate = Aggregate { op, parameter: arguments.pop(), input, is_without, labels };
        self.node(start, ExprKind::Aggregate(Box::new(aggregate)), height)
    }

    fn grouping(&mut self) -> Result<Option<Grouping>> {
        let is_without = self.eat_keyword(Keyword::Without);
        if is_without || self.eat_keyword(Keyword::By) { Ok(Some((is_without, self.labels()?))) } else { Ok(None) }
    }

    /// Reads label names in parentheses.
    pub(super) fn labels(&mut self) -> Result<Vec<String>> {
        self.expect_in(r#" in grouping opts, expected "(""#, '(')?;
        let mut labels = Vec::new();
        while !self.eat(')') {
            labels.push(self.label()?);
            if !self.is_at(')') {
                self.expect_in(r#" in grouping opts, expected "," or ")""#, ',')?;
            }
        }
        Ok(labels)
    }

    fn label(&mut self) -> Result<String> {
        let span = self.token.span;
        match self.token.kind {
            Kind::String => match self.string()? {
                name if name.is_empty() => Err(self.error(span, r#"invalid label name for grouping: """#)),
                name => Ok(name),
            },
            kind if kind.can_name_label() => {
                self.advance();
                Ok(self.source(span).to_owned())
            }
            _ => Err(self.unexpected_in(" in grouping opts, expected label")),
        }
    }
}
