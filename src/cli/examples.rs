//! The examples with which each `--help` opens. The man pages show them too.

use clap::Command;

/// The commands that it is shown for (`*` for all), a term, and its explanation.
pub type Entry = (&'static str, &'static str, &'static str);

const HELP_TEMPLATE: &str =
    "{about-with-newline}\n{before-help}{usage-heading} {usage}\n\n{all-args}{after-help}";

#[rustfmt::skip]
pub const EXAMPLES: &[Entry] = &[
    ("vesper record", "vesper -g -o trace -- ./app", "Sample a program with its call stacks."),
    ("vesper record", "vesper --nec --cuda -- ./app", "Record Vector Engines and GPUs too."),
    ("record", "vesper --cuda-sm -- ./app", "Give each SM a timeline."),
    ("record", "vesper -p 1234 --duration 10s", "Sample a running process for ten seconds."),
    ("record", "sudo vesper -A --window 10s/10min", "Sample the whole machine for 10 s in every 10 min."),
    ("vesper report", "vesper report", "Show where the time went, in the newest trace here."),
    ("vesper report", "vesper report trace --html page.html", "Write a page with a timeline."),
    ("report", "vesper report trace --by rank --sort total", "Compare the ranks, function by function."),
    ("report", "vesper report trace --source solve", "Show the lines of a function with their shares."),
    ("report", "vesper report new --diff old", "Show what got slower or faster."),
    ("report", "vesper report trace --json --from 2s --device gpu", "Print JSON for the GPUs, from second 2 on."),
    ("export", "vesper export trace -o run.pftrace", "Convert for Perfetto."),
    ("export", "vesper export trace --format csv -o tables", "Write all tables for pandas."),
    ("vesper job", "srun vesper job --cuda -o trace -- ./app", "Record every rank into one trace."),
    ("job", "mpirun vesper job --ranks 0,4-7 -o trace -- ./app", "Record some ranks."),
    ("merge", "vesper merge trace", "Finish the trace of a job that was killed."),
    ("merge", "vesper merge node1 node2 -o both", "Put two traces on one time axis."),
    ("ctl start", "vesper ctl trace start", "Start a recording that has --start-paused."),
    ("ctl stop", "vesper ctl trace stop", "Pause it again."),
    ("ctl mark", "vesper ctl trace mark 'step 100'", "Put a named mark on the timeline."),
    ("ctl snapshot", "vesper ctl trace snapshot", "See where a job hangs, in trace/snapshot-1."),
    ("ctl live", "vesper ctl trace live", "Watch a recording or a job while it runs."),
    ("recover", "vesper recover trace", "Make the trace after SIGKILL, or after --no-convert."),
    ("topology", "vesper topology --json", "Print the CPUs, VEs and GPUs as JSON."),
    ("vesper doctor", "vesper doctor", "Check what you can record here."),
    ("doctor", "vesper doctor --self-test", "Check the figures against known answers."),
    ("doctor", "srun vesper doctor -g --cuda -- ./app", "Check one recording on a compute node."),
];

/// The terms and explanations of those `entries` that are shown for `command`.
pub fn entries_of(
    entries: &[Entry],
    command: &str,
) -> impl Iterator<Item = (&'static str, &'static str)> {
    let applies =
        move |entry: &&Entry| entry.0.split(' ').any(|name| name == command || name == "*");
    entries.iter().filter(applies).map(|entry| (entry.1, entry.2))
}

/// Puts the examples before the usage, in the help of `command` and of all its subcommands.
pub fn add_to_help(command: Command) -> Command {
    let heading = command.get_styles().get_header();
    let examples = entries_of(EXAMPLES, command.get_name())
        .map(|(line, purpose)| format!("\n  # {purpose}\n  {line}"));
    let text = format!("{heading}Examples:{heading:#}{}", String::from_iter(examples));
    command.before_help(text).help_template(HELP_TEMPLATE).mut_subcommands(add_to_help)
}
