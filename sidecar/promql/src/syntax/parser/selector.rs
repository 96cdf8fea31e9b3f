//! Series selectors, such as `up{job=~"node|api"}` and `{"http.requests", "region.name"="north"}`.

use super::{Kind, Parser, Result};
use crate::syntax::{METRIC_NAME, Selector, Shift, Span};
use tenantstore_matcher::{MatchKind, Matcher};

impl Parser<'_> {
    /// Reads the braces after a metric name, which may leave them out, or the braces that stand alone.
    pub(super) fn selector(&mut self, name: Option<Span>) -> Result<Selector> {
        let mut matchers = Vec::new();
        if name.is_none() || self.is_at('{') {
            self.expect('{')?;
            while !self.eat('}') {
                matchers.push(self.matcher()?);
                if !self.is_at('}') {
                    self.expect_in(r#" in label matching, expected "," or "}""#, ',')?;
                }
            }
        }
        if let Some(name) = name {
            matchers.push(self.compile(name, MatchKind::Equal, METRIC_NAME, self.source(name))?);
        }
        let name = name.map(|name| self.source(name).to_owned());
        Ok(Selector { name, matchers, range: None, shift: Shift::default(), extension: None })
    }

    fn matcher(&mut self) -> Result<Matcher> {
        let (start, is_quoted) = (self.token.span, self.token.kind == Kind::String);
        let name = if is_quoted {
            self.string()?
        } else if self.eat_kind(Kind::Identifier) {
            self.source(start).to_owned()
        } else {
            return Err(self.unexpected_in(r#" in label matching, expected identifier or "}""#));
        };
        let kind = match self.token.kind {
            Kind::Match(kind) => kind,
            _ if is_quoted => return self.compile(start, MatchKind::Equal, METRIC_NAME, &name),
            _ => return Err(self.unexpected_in(" in label matching, expected label matching operator")),
        };
        self.advance();
        if self.token.kind != Kind::String {
            return Err(self.unexpected_in(" in label matching, expected string"));
        }
        let value = self.string()?;
        self.compile(start.to(self.previous), kind, &name, &value)
    }

    fn compile(&self, span: Span, kind: MatchKind, name: &str, value: &str) -> Result<Matcher> {
        (self.compile)(kind, name, value).map_err(|problem| self.error(span, problem))
    }
}
