//! Steps through text.

pub struct Cursor<'a> {
    pub rest: &'a str,
}

impl<'a> Cursor<'a> {
    pub fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub fn next(&mut self) -> Option<char> {
        self.peek().inspect(|letter| self.rest = &self.rest[letter.len_utf8()..])
    }

    /// Steps over `expected`, if that comes next.
    pub fn eat(&mut self, expected: &str) -> bool {
        self.rest.strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }

    /// Steps over the next character, if it is one of `choices`.
    pub fn eat_any(&mut self, choices: &str) -> bool {
        self.peek().is_some_and(|letter| choices.contains(letter)) && self.next().is_some()
    }

    pub fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(|letter| !keep(letter)).unwrap_or(self.rest.len()));
        taken
    }
}

pub fn is_space(letter: char) -> bool {
    matches!(letter, ' ' | '\t' | '\n' | '\r')
}

pub fn is_name_char(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}
