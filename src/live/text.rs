//! How values are written on the screen, and how its cells reach the terminal.

use std::fmt::Write;
use std::time::Duration;

use indicatif::{DecimalBytes, HumanBytes, HumanCount};
use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier};
use ratatui::text::Span;

/// The height of a cell's bar stands for a share. The first is for none at all.
const LEVELS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

pub fn whole(number: f64) -> String {
    HumanCount(number.round() as u64).to_string()
}

pub fn bytes(count: f64) -> String {
    HumanBytes(count as u64).to_string()
}

pub fn rate(bytes_per_second: f64) -> String {
    format!("{}/s", DecimalBytes(bytes_per_second as u64))
}

pub fn clock(time: Duration) -> String {
    let seconds = time.as_secs();
    format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

pub fn level(share: f64) -> char {
    LEVELS[if share < 0.005 { 0 } else { ((8.0 * share).round() as usize).clamp(1, 8) }]
}

pub fn bar(share: f64, width: usize) -> String {
    let full = ((share * width as f64).round() as usize).min(width);
    "█".repeat(full) + &"·".repeat(width - full)
}

/// Draws all rows. The cells hold no control characters.
pub fn escape_sequences(buffer: &Buffer) -> String {
    let has_colours = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut out = String::new();
    for (row, cells) in (buffer.area.y + 1..).zip(buffer.content.chunks(buffer.area.width.into())) {
        let _ = write!(out, "\x1b[{row}H\x1b[0m");
        let is_blank =
            |cell: &&ratatui::buffer::Cell| cell.symbol() == " " && cell.modifier.is_empty();
        let len = cells.len() - cells.iter().rev().take_while(is_blank).count();
        let (mut style, mut covered) = ((Color::Reset, Modifier::empty()), 0);
        for cell in &cells[..len] {
            // A wide character covers the next cell too.
            if covered > 0 {
                covered -= 1;
                continue;
            }
            if style != (cell.fg, cell.modifier) {
                style = (cell.fg, cell.modifier);
                let colours = [Color::Red, Color::Green, Color::Yellow, Color::Blue];
                let colour = (31..).zip(colours).find(|it| has_colours && it.1 == cell.fg);
                let modes = [(1, Modifier::BOLD), (2, Modifier::DIM), (7, Modifier::REVERSED)];
                let modes = modes.into_iter().filter(|mode| cell.modifier.contains(mode.1));
                let codes = modes.map(|mode| mode.0).chain(colour.map(|colour| colour.0));
                let _ = write!(out, "\x1b[0{}m", String::from_iter(codes.map(|n| format!(";{n}"))));
            }
            out += cell.symbol();
            covered = Span::raw(cell.symbol()).width().saturating_sub(1);
        }
        out += "\x1b[0m\x1b[K";
    }
    out
}
