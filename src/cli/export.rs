//! The options of `export`.

use std::path::PathBuf;

use anyhow::Result;

use super::report::Filters;
use super::usage_error;
use crate::export::{self, Config, Format, Table};
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// A trace directory, or its .otf2 file
    trace: PathBuf,
    /// Where to write: a file, - for standard output, or a directory for otf2-regions and csv
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The format to write [default: chosen by the output's extension]
    #[arg(short, long)]
    format: Option<Format>,
    /// Write only this CSV table [default: all tables for a directory; samples for a .csv file or
    /// -]
    #[arg(long)]
    table: Option<Table>,
    #[command(flatten)]
    filter: Filters,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let Self { trace, output, format, table, filter } = self;
        let wrong = |problem| Err(usage_error("export", problem).into());
        let format = match format.or(Format::of_path(&output)).or(table.map(|_| Format::Csv)) {
            None => {
                return wrong(
                    "cannot tell the format from the output's name: give --format, or end the name \
                     with .pftrace, .json, .pprof, .folded, .otf2 or .csv",
                );
            }
            Some(Format::Otf2Regions) if output::is_standard(&output) => {
                return wrong("an OTF2 archive is several files: give -o a directory");
            }
            Some(format) if !matches!(format, Format::Csv | Format::Columns) && table.is_some() => {
                return wrong("--table is only for --format csv");
            }
            Some(format) => format,
        };
        export::run(&Config { trace, output, format, table, filter: filter.into_filter("export")? })
    }
}
