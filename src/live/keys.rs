//! What the keys have chosen.

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Sort {
    #[default]
    Load,
    Name,
    User,
    Job,
}

impl Sort {
    pub fn word(self) -> &'static str {
        ["load", "name", "user", "job"][self as usize]
    }
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Snapshot,
    Quit,
}

#[derive(Default)]
pub struct Choices {
    pub sort: Sort,
    pub filter: String,
    pub is_typing: bool,
    pub is_frozen: bool,
    /// Which pane has the whole screen, from 1. It is taken modulo the number of choices.
    pub focus: usize,
    /// The rows of that pane that are scrolled away.
    pub scroll: usize,
}

const ESCAPE: char = '\x1b';
const PAGE: usize = 10;

impl Choices {
    /// Takes what one read of the terminal gave.
    pub fn press(&mut self, bytes: &[u8]) -> Option<Action> {
        let (text, mut action) = (String::from_utf8_lossy(bytes), None);
        let mut keys = text.chars().peekable();
        while let Some(key) = keys.next() {
            if key == ESCAPE && keys.next_if(|next| matches!(next, '[' | 'O')).is_some() {
                let number = keys.next_if(char::is_ascii_digit);
                match (number, keys.find(|c| ('@'..='~').contains(c))) {
                    (None, Some('A')) => self.scroll = self.scroll.saturating_sub(1),
                    (None, Some('B')) => self.scroll += 1,
                    (Some('5'), Some('~')) => self.scroll = self.scroll.saturating_sub(PAGE),
                    (Some('6'), Some('~')) => self.scroll += PAGE,
                    _ => {}
                }
            } else if self.is_typing {
                self.edit_filter(key);
            } else {
                action = action.or(self.command(key));
            }
        }
        action
    }

    fn edit_filter(&mut self, key: char) {
        match key {
            '\n' | '\r' => self.is_typing = false,
            ESCAPE => (self.is_typing, self.filter) = (false, String::new()),
            '\x7f' | '\x08' => _ = self.filter.pop(),
            _ if key.is_control() => {}
            _ => self.filter.push(key),
        }
    }

    fn command(&mut self, key: char) -> Option<Action> {
        match key {
            's' => self.sort = [Sort::Name, Sort::User, Sort::Job, Sort::Load][self.sort as usize],
            '/' => (self.is_typing, self.filter) = (true, String::new()),
            'p' | ' ' => self.is_frozen = !self.is_frozen,
            '\t' => (self.focus, self.scroll) = (self.focus + 1, 0),
            ESCAPE => (self.filter, self.focus) = (String::new(), 0),
            'w' => return Some(Action::Snapshot),
            'q' => return Some(Action::Quit),
            _ => {}
        }
        None
    }

    /// Whether the filter is part of any of these texts, whatever their case.
    pub fn admits<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> bool {
        let filter = self.filter.to_lowercase();
        filter.is_empty() || texts.into_iter().any(|text| text.to_lowercase().contains(&filter))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn typed_text_and_arrows_are_no_commands() {
        let mut choices = Choices::default();
        assert_eq!(choices.press(b"/sqw\x1b[B\x1b[6~\x1b[1;5Ax\x7f\n"), None);
        assert_eq!(
            (choices.filter.as_str(), choices.scroll, choices.sort.word()),
            ("sqw", 11, "load")
        );
        assert_eq!((choices.press(b"s\x1bq"), choices.filter.len()), (Some(Action::Quit), 0));
        for bytes in mutations(b"/a\x1b[5~\xc2\xb5\n\ts") {
            choices.press(&bytes);
            assert!(!choices.filter.contains(char::is_control));
        }
    }
}
