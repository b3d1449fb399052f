//! Shares the screen out among the panes, and draws them.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Row, Table, Widget};

use super::keys::Choices;
use crate::message::printable;

/// A column of text is no wider than this, unless it is the last.
const WIDEST_COLUMN: usize = 24;

pub struct Pane {
    pub title: String,
    pub body: Body,
}

pub enum Body {
    /// Each is wrapped to the screen's width.
    Lines(Vec<(Color, String)>),
    /// A heading that starts with `>` is that of a column of numbers.
    Table(Vec<&'static str>, Vec<Vec<String>>),
}

impl Pane {
    fn wrapped(self, width: usize) -> Self {
        let Body::Lines(lines) = self.body else { return self };
        let wrap = |(colour, text): (Color, String)| {
            wrap(&printable(&text), width).into_iter().map(move |line| (colour, line))
        };
        Self { body: Body::Lines(lines.into_iter().flat_map(wrap).collect()), ..self }
    }

    /// The rows above its own, and its own.
    fn rows(&self) -> (usize, usize) {
        match &self.body {
            Body::Lines(lines) => (1, lines.len()),
            Body::Table(_, rows) => (if rows.is_empty() { 1 } else { 2 }, rows.len()),
        }
    }

    fn draw(self, area: Rect, scroll: usize, buffer: &mut Buffer) {
        let (above, all) = self.rows();
        let room = usize::from(area.height).saturating_sub(above);
        let hidden = match all.saturating_sub(room) {
            0 => String::new(),
            hidden => format!("({hidden} more) "),
        };
        let rule = "─".repeat(area.width.into());
        let title = format!("─ {} ", printable(&self.title)).bold();
        Line::from_iter([title, hidden.into(), rule.dim()]).render(area, buffer);
        let area = Rect { y: area.y + 1, height: area.height - 1, ..area };
        match self.body {
            Body::Lines(lines) => {
                for ((colour, text), row) in lines.into_iter().skip(scroll).zip(area.rows()) {
                    text.fg(colour).render(row, buffer);
                }
            }
            Body::Table(headings, rows) => {
                let rows = Vec::from_iter(rows.into_iter().skip(scroll).take(room));
                table(&headings, &rows).render(area, buffer)
            }
        }
    }
}

fn table(headings: &[&'static str], rows: &[Vec<String>]) -> Table<'static> {
    // A column in which no row has anything takes no room.
    let used = (0..headings.len()).filter(|&at| rows.iter().any(|row| !row[at].is_empty()));
    let used = Vec::from_iter(used);
    let row = |texts: &dyn Fn(usize) -> String| {
        let cell = |&at: &usize| match headings[at].starts_with('>') {
            true => Line::from(texts(at)).right_aligned(),
            false => Line::from(texts(at)),
        };
        Row::new(used.iter().map(cell))
    };
    let heading = |at: usize| headings[at].trim_start_matches('>').to_owned();
    let width = |&at: &usize| {
        let widths = rows.iter().map(|row| Line::raw(printable(&row[at])).width());
        let width = widths.fold(heading(at).len(), usize::max).min(WIDEST_COLUMN);
        if at + 1 == headings.len() {
            Constraint::Fill(1)
        } else {
            Constraint::Length(width as u16)
        }
    };
    Table::new(rows.iter().map(|cells| row(&|at| printable(&cells[at]))), used.iter().map(width))
        .header(row(&heading).style(Style::new().dim()))
        .column_spacing(2)
}

/// Breaks a text between words, where it has any. The later lines are indented.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let (mut lines, mut rest) = (Vec::new(), text.to_owned());
    while let Some((end, _)) = rest.char_indices().nth(width.max(8)) {
        let is_late = |&at: &usize| at > end / 2;
        let at = rest[..end].rfind("  ").filter(is_late).or(rest[..end].rfind(' ').filter(is_late));
        let later = rest.split_off(at.unwrap_or(end));
        lines.push(std::mem::replace(&mut rest, format!("  {}", later.trim_start())));
    }
    lines.push(rest);
    lines
}

/// Each pane gets its heading and a row first. Then they take turns.
fn heights(panes: &[Pane], mut room: usize) -> Vec<usize> {
    let least = |(above, rows): (usize, usize)| {
        let least = above + rows.min(1);
        room.checked_sub(least).map_or(0, |left| std::mem::replace(&mut room, left) - left)
    };
    let mut heights = Vec::from_iter(panes.iter().map(Pane::rows).map(least));
    let most_turns = room;
    for _ in 0..most_turns {
        for (height, (above, rows)) in heights.iter_mut().zip(panes.iter().map(Pane::rows)) {
            if room > 0 && (1..above + rows).contains(height) {
                (*height, room) = (*height + 1, room - 1);
            }
        }
    }
    heights
}

/// The first of `frame` is the top row, and the second the bottom row.
pub fn draw(buffer: &mut Buffer, frame: (String, String), panes: Vec<Pane>, choices: &mut Choices) {
    let (area, width) = (buffer.area, usize::from(buffer.area.width));
    let mut panes = Vec::from_iter(panes.into_iter().map(|pane| pane.wrapped(width)));
    let room = usize::from(area.height.saturating_sub(2));
    choices.focus %= panes.len() + 1;
    choices.scroll = match choices.focus.checked_sub(1) {
        Some(focus) => {
            panes = vec![panes.swap_remove(focus)];
            let (above, rows) = panes[0].rows();
            choices.scroll.min((above + rows).saturating_sub(room))
        }
        None => 0,
    };
    let mut y = area.y + 1;
    for (height, pane) in heights(&panes, room).into_iter().zip(panes).filter(|it| it.0 > 0) {
        pane.draw(Rect { y, height: height as u16, ..area }, choices.scroll, buffer);
        y += height as u16;
    }
    for (text, y) in [(frame.1, area.bottom() - 1), (frame.0, area.y)] {
        Line::from(printable(&text)).reversed().render(Rect { y, height: 1, ..area }, buffer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::live::text::escape_sequences;

    #[test]
    fn any_size_and_any_name_can_be_drawn() {
        let mut rng = fastrand::Rng::with_seed(22);
        for _ in 0..300 {
            let (area, focus) = (Rect::new(0, 3, rng.u16(1..90), rng.u16(1..30)), rng.usize(..9));
            let mut name = || {
                let pieces = ["\x1b[2J", " ", "名", "\u{301}", "\n", "abc", "\u{9b}"];
                String::from_iter((0..rng.usize(..40)).map(|_| pieces[rng.usize(..pieces.len())]))
            };
            let table = Body::Table(vec![">a", "b"], vec![vec![name(), name()]; 9]);
            let bodies = [Body::Lines(vec![(Color::Red, name()); 5]), table];
            let panes = bodies.map(|body| Pane { title: name(), body }).into();
            let (mut buffer, mut choices) = (Buffer::empty(area), Choices::default());
            (choices.focus, choices.scroll) = (focus, 100);
            draw(&mut buffer, (name(), name()), panes, &mut choices);
            let written = escape_sequences(&buffer);
            assert!(!written.contains("\x1b[2J") && !written.contains(['\n', '\u{9b}']));
            assert_eq!(written.matches("\x1b[K").count(), usize::from(area.height));
        }
    }
}
