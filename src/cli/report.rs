//! The options of `report`, and the filters that it shares with `export`.

use std::path::PathBuf;

use anyhow::Result;

use super::{newest_trace, time, usage_error};
use crate::clock::nanoseconds;
use crate::message::{self, quoted};
use crate::report::{self, Config, Form, Grouping, Sort, View};
use crate::trace::read::Filter;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("view"))]
pub struct Arguments {
    /// A trace directory, or its .otf2 file [default: the newest trace in the current directory]
    trace: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write a self-contained HTML page with a timeline, a flame graph and tables
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["json", "tree", "callers", "source", "by", "scaling", "sm"])]
    html: Option<PathBuf>,
    /// Serve that page on this host's loopback address, with every event of a trace of any size
    #[arg(long, value_name = "PORT", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "0", conflicts_with_all = ["json", "html", "view", "sort"])]
    serve: Option<u16>,
    /// Rank functions by their own cost, or by that with all that they call [default: self]
    #[arg(long, value_enum, value_name = "COST")]
    #[arg(conflicts_with_all = ["tree", "callers", "source", "diff", "scaling", "sm"])]
    sort: Option<Sort>,
    /// Show the call tree; needs a trace recorded with -g
    #[arg(long, group = "view")]
    tree: bool,
    /// Show from where FUNCTION was called; needs a trace recorded with -g
    #[arg(long, value_name = "FUNCTION", group = "view")]
    callers: Option<String>,
    /// Show the source lines of FUNCTION with their shares
    #[arg(long, value_name = "FUNCTION", group = "view")]
    source: Option<String>,
    /// Read source files only from under DIR. With --html, put them into the page [default: the
    /// current directory; none with --html]
    #[arg(long, value_name = "DIR")]
    source_root: Option<PathBuf>,
    /// Split the time by rank, thread, process, host or library, or by user or batch job
    #[arg(long, value_enum, value_name = "WHAT", group = "view")]
    by: Option<By>,
    /// Show what got slower or faster since the trace OTHER
    #[arg(long, value_name = "OTHER", group = "view")]
    diff: Option<PathBuf>,
    /// With --diff, exit with 1 if the run got slower by more than PERCENT, beyond the noise
    #[arg(long, value_name = "PERCENT", value_parser = super::percentage::percentage)]
    fail_if_slower: Option<f64>,
    /// Show speed-up and efficiency over traces of one problem on different numbers of workers
    #[arg(long, value_name = "TRACE", num_args = 1.., group = "view")]
    scaling: Vec<PathBuf>,
    /// Show how each kernel used the SMs; needs a trace recorded with --cuda-sm
    #[arg(long, group = "view", conflicts_with = "top")]
    sm: bool,
    /// List the whole names of the kernels, with their template arguments and parameters
    #[arg(long, conflicts_with_all = ["json", "html", "serve", "tree", "callers", "source", "by", "diff", "scaling"])]
    full_names: bool,
    /// Rows in each table [default: 10; 500 with --html and --serve; all with --json]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    #[command(flatten)]
    filter: Filters,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    Rank,
    Thread,
    Process,
    Host,
    Library,
    User,
    Job,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Only from this time on, counted from the trace's start
    #[arg(long, value_name = "TIME", value_parser = instant)]
    from: Option<u64>,
    /// Only up to this time, counted from the trace's start
    #[arg(long, value_name = "TIME", value_parser = instant)]
    to: Option<u64>,
    /// Only these hosts
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    host: Vec<String>,
    /// Only this process, by id or name; may be repeated
    #[arg(long, value_name = "PID|NAME")]
    process: Vec<String>,
    /// Only these MPI ranks
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    rank: Vec<u32>,
    /// Only these devices: cpu, gpu, ve, or names like GPU0 and VE1
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    device: Vec<String>,
}

impl Arguments {
    /// Returns the exit status.
    pub fn run(mut self) -> Result<u8> {
        if !self.scaling.is_empty() && self.trace.is_none() {
            self.trace = Some(self.scaling.remove(0));
            if self.scaling.is_empty() {
                return Err(usage_error("report", "--scaling needs at least two traces").into());
            }
        }
        let view = self.view().map_err(|problem| usage_error("report", problem))?;
        let source_root = self.source_root;
        let form = match (self.html, self.serve) {
            (Some(file), _) => Form::Html { file, source_root },
            (_, Some(port)) => Form::Serve { port, source_root: source_root.unwrap_or(".".into()) },
            _ if self.json => Form::Json,
            _ => Form::Text,
        };
        report::run(&Config {
            trace: self.trace.map_or_else(default_trace, Ok)?,
            view,
            filter: self.filter.into_filter("report")?,
            top: self.top.map(|top| top as usize),
            form,
            has_full_names: self.full_names,
        })
    }

    fn view(&self) -> Result<View, &'static str> {
        let sort = self.sort.unwrap_or_default();
        Ok(match self {
            Self { fail_if_slower: Some(_), diff: None, .. } => {
                return Err("--fail-if-slower needs --diff OTHER");
            }
            Self { source_root: Some(_), source: None, html: None, serve: None, .. } => {
                return Err("--source-root needs --source FUNCTION, --html or --serve");
            }
            Self { sort: Some(_), by: Some(By::User | By::Job), .. } => {
                return Err("--sort ranks functions, which --by user and --by job do not show");
            }
            Self { tree: true, .. } => View::Tree,
            Self { sm: true, .. } => View::Sms,
            Self { callers: Some(function), .. } => View::Callers(function.clone()),
            Self { source: Some(function), source_root, .. } => View::Source {
                function: function.clone(),
                root: source_root.clone().unwrap_or(".".into()),
            },
            Self { diff: Some(baseline), .. } => {
                View::Diff { baseline: baseline.clone(), fail_if_slower: self.fail_if_slower }
            }
            Self { by: Some(by), .. } => match by {
                By::Rank => View::Breakdown(Grouping::Rank, sort),
                By::Thread => View::Breakdown(Grouping::Thread, sort),
                By::Process => View::Breakdown(Grouping::Process, sort),
                By::Host => View::Breakdown(Grouping::Host, sort),
                By::Library => View::Breakdown(Grouping::Library, sort),
                By::User => View::Usage(report::By::User),
                By::Job => View::Usage(report::By::Job),
            },
            Self { scaling, .. } if !scaling.is_empty() => View::Scaling(scaling.clone()),
            _ => View::Summary(sort),
        })
    }
}

impl Filters {
    pub fn into_filter(self, subcommand: &str) -> Result<Filter, clap::Error> {
        let (from, to) = (self.from.unwrap_or(0), self.to);
        if to.is_some_and(|to| to <= from) {
            return Err(usage_error(subcommand, "--to must be later than --from"));
        }
        let Self { host: hosts, process: processes, rank: ranks, device: devices, .. } = self;
        Ok(Filter { from, to, hosts, processes, ranks, devices })
    }
}

fn default_trace() -> Result<PathBuf, clap::Error> {
    let problem = "the current directory has no trace: name one, as in `vesper report DIR`";
    let trace = newest_trace::find().ok_or_else(|| usage_error("report", problem))?;
    message::notice(&format!("reading {}, the newest trace here", quoted(&trace)));
    Ok(trace)
}

fn instant(text: &str) -> Result<u64, String> {
    time::duration_or_zero(text).map(nanoseconds)
}
