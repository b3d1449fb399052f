//! `vesper export`: a trace in the formats of other viewers.
//!
//! Every format streams: memory grows with the trace's definitions and stacks, not with its events.

mod columns;
mod csv;
mod firefox;
mod folded;
mod format;
mod perfetto;
mod pprof;
mod regions;

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::message::{self, advice, quoted};
use crate::output;
use crate::schema::ArchiveProperty;
use crate::trace::read::{Filter, Selection, Trace};
pub use csv::Table;
pub use format::Format;

pub struct Config {
    pub trace: PathBuf,
    pub output: PathBuf,
    pub format: Format,
    pub table: Option<Table>,
    pub filter: Filter,
}

pub fn run(config: &Config) -> Result<()> {
    let (path, is_standard) = (&config.output, output::is_standard(&config.output));
    let is_binary = matches!(config.format, Format::Perfetto | Format::Pprof);
    ensure!(
        !(is_binary && is_standard && std::io::stdout().is_terminal()),
        advice("this format is not text", "give -o a file, or redirect standard output")
    );
    // An archive is refused where any of its files exists already.
    if config.format != Format::Otf2Regions || !path.is_file() {
        output::protect_traces(path)?;
    }
    let trace = Trace::open(&config.trace)?;
    let selection = &Selection::new(&trace, &config.filter)?;
    match config.format {
        Format::Perfetto => output::write(path, |out| perfetto::write(out, selection)),
        Format::Firefox => output::write(path, |out| firefox::write(out, selection)),
        Format::Pprof => output::write_compressed(path, |out| pprof::write(out, selection)),
        Format::Folded => output::write(path, |out| folded::write(out, selection)),
        Format::Otf2Regions => regions::write(path, selection),
        Format::Csv => csv::write(path, config.table, selection),
        Format::Columns => columns::write(path, config.table, selection),
    }?;
    if let Some(lost) = trace.property(ArchiveProperty::LostRecords).filter(|&lost| lost != "0") {
        message::notice(&format!("the recording lost {lost} records"));
    }
    if trace.excludes_kernel() {
        message::notice("time in the kernel was not sampled");
    }
    for reason in &selection.incomplete {
        message::notice(&format!("the trace is incomplete: {reason}"));
    }
    if !is_standard && config.format != Format::Columns {
        message::notice(&format!("wrote {}", quoted(path)));
    }
    Ok(())
}
