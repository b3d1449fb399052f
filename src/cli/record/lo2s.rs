//! The options of lo2s that Vesper knows by another name, ignores, or does not support.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

const NO_POLLING: &str = "ring buffers are read as they fill";
const OWN_AGENT: &str = "Vesper sets up its agent by itself";

/// An option's name, its letter, whether it takes a value, and why it is not needed.
const IGNORED: [(&str, Option<char>, bool, &str); 11] = [
    ("perf-readout-interval", Some('I'), true, NO_POLLING),
    ("tracepoint-read-interval", None, true, NO_POLLING),
    ("block-io-read-interval", None, true, NO_POLLING),
    ("posix-io-read-interval", None, true, NO_POLLING),
    ("ringbuf-read-interval", None, true, OWN_AGENT),
    ("ringbuf-size", None, true, OWN_AGENT),
    ("socket", None, true, OWN_AGENT),
    ("ld-library-path", None, true, OWN_AGENT),
    ("disassemble", None, false, "samples are named by function and line"),
    ("no-disassemble", None, false, "samples are named by function and line"),
    ("no-ip", None, false, "a sample always has its function"),
];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Accelerator {
    Nvidia,
    Nec,
    #[value(hide = true)]
    Amd,
    Openmp,
}

#[derive(Args)]
#[command(next_help_heading = "As in lo2s")]
pub struct Lo2sArguments {
    /// The same as --cuda, --nec or --openmp; may be repeated
    #[arg(long, value_enum, value_name = "KIND", value_delimiter = ',')]
    accel: Vec<Accelerator>,
    #[arg(short = 'x', long, hide = true)]
    x86_adapt_knob: Vec<String>,
    #[arg(long, hide = true)]
    list_knobs: bool,
    #[command(flatten)]
    ignored: IgnoredOptions,
}

impl Lo2sArguments {
    /// The error is the text of a usage error.
    pub fn check(&self) -> Result<(), String> {
        let unsupported = [
            (self.accel.contains(&Accelerator::Amd), "AMD GPUs are", "drop `--accel amd`"),
            (
                self.list_knobs || !self.x86_adapt_knob.is_empty(),
                "x86_adapt is",
                "drop -x and --list-knobs",
            ),
        ];
        if let Some((_, what, remedy)) = unsupported.iter().find(|feature| feature.0) {
            return Err(format!("{what} not supported: {remedy}"));
        }
        Ok(())
    }

    pub fn notices(&self) -> impl Iterator<Item = String> {
        self.ignored.0.iter().map(|(name, reason)| format!("--{name} has no effect: {reason}"))
    }
}

/// Those of [`IGNORED`] that were given, with their reasons.
struct IgnoredOptions(Vec<(&'static str, &'static str)>);

impl Args for IgnoredOptions {
    fn augment_args(command: Command) -> Command {
        command.args(IGNORED.map(|(name, letter, takes_value, _)| {
            let action = if takes_value { ArgAction::Append } else { ArgAction::Count };
            Arg::new(name).long(name).short(letter).action(action).hide(true)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for IgnoredOptions {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_given =
            |name| matches.value_source(name) == Some(clap::parser::ValueSource::CommandLine);
        Ok(Self(
            IGNORED
                .iter()
                .filter(|option| is_given(option.0))
                .map(|option| (option.0, option.3))
                .collect(),
        ))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}
