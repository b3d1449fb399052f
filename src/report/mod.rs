//! `vesper report`: presents the results of [`analysis`] as text, as JSON or in the viewer.

mod breakdown;
mod call_tree;
mod diff;
mod findings;
mod function_counters;
mod layout;
mod lost;
mod scaling;
mod sm;
mod source_lines;
mod table;
mod tables;
mod usage;
mod view;
mod viewer;

use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexSet;
use serde::Serialize;

use self::viewer::page::{self, Comparison};
pub use crate::analysis::Sort;
pub use crate::analysis::breakdown::Grouping;
use crate::analysis::call_tree::Limits;
use crate::analysis::source_file::SourceRoot;
use crate::analysis::stack_costs::StackCosts;
pub use crate::analysis::usage::By;
use crate::index::cache;
use crate::message::{self, printable, quoted};
use crate::trace::read::{Filter, Selection, Trace};
use crate::{analysis, output};

/// The exit status when `--fail-if-slower` finds a regression.
const SLOWER: u8 = 1;
/// Without `--top`, the text of a tree leaves out the branches below this share.
const LEAST_BRANCH: f64 = 0.01;

pub struct Config {
    pub trace: PathBuf,
    pub view: View,
    pub filter: Filter,
    /// Rows in each table.
    pub top: Option<usize>,
    pub form: Form,
    /// Whether the text ends with the whole names of the kernels that it shows.
    pub has_full_names: bool,
}

pub enum View {
    Summary(Sort),
    /// `fail_if_slower` is a share.
    Diff {
        baseline: PathBuf,
        fail_if_slower: Option<f64>,
    },
    /// The traces besides the first.
    Scaling(Vec<PathBuf>),
    Sms,
    Usage(By),
    Breakdown(Grouping, Sort),
    Tree,
    Callers(String),
    Source {
        function: String,
        root: PathBuf,
    },
}

pub enum Form {
    Text,
    Json,
    /// The page holds source only if it is given a root.
    Html {
        file: PathBuf,
        source_root: Option<PathBuf>,
    },
    /// Port 0 stands for any that is free.
    Serve {
        port: u16,
        source_root: PathBuf,
    },
}

/// Returns the exit status.
pub fn run(config: &Config) -> Result<u8> {
    let (form, all) = (&config.form, config.top.unwrap_or(usize::MAX));
    let top = config.top.unwrap_or(match form {
        Form::Text => 10,
        Form::Json => usize::MAX,
        Form::Html { .. } | Form::Serve { .. } => viewer::TOP,
    });
    let is_brief = config.top.is_none() && matches!(form, Form::Text);
    let limits = Limits { children: all, least_share: if is_brief { LEAST_BRANCH } else { 0.0 } };
    if let Form::Html { file, .. } = form {
        output::protect_traces(file)?;
    }
    let trace = Trace::open(&config.trace)?;
    if let Form::Serve { port, source_root } = form {
        let root = SourceRoot::new(source_root)?;
        return viewer::server::run(trace, &config.filter, *port, root, top).map(|()| 0);
    }
    if let Some(index) = (config.filter.from > 0).then(|| cache::open(&trace)).flatten() {
        index.speed_up(&trace);
    }
    let selection = Selection::new(&trace, &config.filter)?;
    let costs = || StackCosts::read(&selection);
    match &config.view {
        View::Summary(sort) => summary(config, &selection, *sort, top),
        View::Diff { baseline, fail_if_slower } => {
            let baseline = Trace::open(baseline)?;
            let baseline = Selection::new(&baseline, &config.filter)?;
            return compare(form, [&baseline, &selection], *fail_if_slower, top);
        }
        View::Scaling(others) => {
            let mut runs = vec![analysis::scaling::Run::read(&costs()?)?];
            for path in others {
                let trace = Trace::open(path)?;
                let selection = Selection::new(&trace, &config.filter)?;
                runs.push(analysis::scaling::Run::read(&StackCosts::read(&selection)?)?);
            }
            let table = analysis::scaling::compare(runs, top);
            print(form, &table, || scaling::to_text(&table))
        }
        View::Sms => {
            let report = analysis::sm::analyse(&selection)?;
            let shown = report.kernels.iter().take(sm::KERNELS_SHOWN);
            let names = shown.map(|kernel| (&*kernel.short_name, &*kernel.name));
            print(form, &report, || sm::to_text(&report) + &full_names(config, names))
        }
        View::Usage(by) => {
            let used = analysis::usage::analyse(&selection, *by, all)?;
            print(form, &used, || usage::to_text(&used))
        }
        View::Breakdown(by, sort) => {
            let parts = analysis::breakdown::analyse(&costs()?, *by, *sort, top)?;
            print(form, &parts, || breakdown::to_text(&parts, *sort))
        }
        View::Tree => {
            let trees = analysis::call_tree::top_down(&costs()?, limits)?;
            print(form, &trees, || call_tree::to_text(&trees, false, limits))
        }
        View::Callers(function) => {
            let trees = analysis::call_tree::callers(&costs()?, function, limits)?;
            print(form, &trees, || call_tree::to_text(&trees, true, limits))
        }
        View::Source { function, root } => {
            let root = SourceRoot::new(root)?;
            let lines = analysis::source_lines::analyse(&costs()?, function, &root, all)?;
            print(form, &lines, || source_lines::to_text(&lines))
        }
    }
    .map(|()| 0)
}

fn summary(config: &Config, selection: &Selection<'_>, sort: Sort, top: usize) -> Result<()> {
    let form = &config.form;
    if let Form::Html { file, source_root } = form {
        return write_page(file, selection, source_root.as_deref(), (sort, top), None);
    }
    let mut report = analysis::summarize(selection, top)?;
    report.profiles.iter_mut().for_each(|profile| sort.apply(&mut profile.functions));
    report.shorten(top);
    print(form, &report, || {
        let tables = tables::tables(&report, false);
        let page = layout::page(report.trace.title(), &tables::facts(&report), &tables);
        let names = report.kernels.iter().map(|kernel| (&*kernel.short_name, &*kernel.name));
        findings::after_title(page, &report.findings) + &full_names(config, names)
    })
}

/// A table would cut these names, so each gets a line of any length.
fn full_names<'a>(config: &Config, names: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let names = names.filter(|(short, whole)| config.has_full_names && short != whole);
    let lines =
        names.map(|(short, whole)| format!("  {}\n    {}\n", printable(short), printable(whole)));
    let lines = String::from_iter(IndexSet::<_>::from_iter(lines));
    if lines.is_empty() { lines } else { format!("\nWhole names of the kernels\n{lines}") }
}

fn compare(
    form: &Form,
    [baseline, selection]: [&Selection<'_>; 2],
    fail_if_slower: Option<f64>,
    top: usize,
) -> Result<u8> {
    let (before, after) =
        (analysis::summarize(baseline, top)?, analysis::summarize(selection, top)?);
    let diff = analysis::diff::between(&before, &after, top, fail_if_slower);
    if let Form::Html { file, source_root } = form {
        let comparison = Comparison { diff: &diff, after: &after, baseline };
        write_page(file, selection, source_root.as_deref(), (Sort::Own, top), Some(comparison))?;
    } else {
        print(form, &diff, || {
            layout::page(diff::TITLE, &diff::facts(&diff), &diff::tables(&diff))
        })?;
    }
    let failure = diff::verdict(&diff).filter(|_| !diff.regressions.is_empty());
    Ok(failure.inspect(|verdict| message::notice(verdict)).map_or(0, |_| SLOWER))
}

fn write_page(
    file: &Path,
    selection: &Selection<'_>,
    source_root: Option<&Path>,
    (sort, top): (Sort, usize),
    comparison: Option<Comparison<'_>>,
) -> Result<()> {
    let root = source_root.map(SourceRoot::new).transpose()?;
    let (options, mut is_whole) =
        (page::Options { top, sort, root: root.as_ref(), comparison }, true);
    output::write(file, |out| page::write(out, selection, &options).map(|all| is_whole = all))?;
    if !is_whole {
        message::notice("the trace is too large for a page to hold each event; --serve shows all");
    }
    if !output::is_standard(file) {
        message::notice(&format!("wrote {}; open it in a browser", quoted(file)));
    }
    Ok(())
}

fn print(form: &Form, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
    let text = match form {
        Form::Json => terminal_safe(&serde_json::to_string_pretty(value)?) + "\n",
        _ => text(),
    };
    output::write(Path::new("-"), |out| Ok(out.write_all(text.as_bytes())?))
}

/// Escapes the characters that JSON allows in a string, but that could drive a terminal.
fn terminal_safe(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if c < '\x7f' || message::printable(c.encode_utf8(&mut [0; 4])).starts_with(c) {
            safe.push(c);
        } else {
            safe += &format!("\\u{:04x}", u32::from(c));
        }
    }
    safe
}
