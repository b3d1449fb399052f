//! The options of `ctl`.

use std::path::PathBuf;

use anyhow::Result;

use crate::control::{self, MAX_MARK_LEN, Request};
use crate::{job, live, snapshot};

#[derive(clap::Args)]
#[command(disable_help_subcommand = true, subcommand_value_name = "ACTION")]
#[command(subcommand_help_heading = "Actions")]
pub struct Arguments {
    /// The trace directory of a running recording or job
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start or resume the recording
    Start,
    /// Pause the recording. The program keeps running
    Stop,
    /// Put a named mark into the trace
    Mark {
        /// The name of the mark
        #[arg(default_value = "mark", value_parser = mark_name)]
        name: String,
    },
    /// Write a trace of everything so far, while the recording goes on
    Snapshot {
        /// The directory for the snapshot [default: DIR/snapshot-N]
        #[arg(short, long, value_name = "TRACE")]
        output: Option<PathBuf>,
    },
    /// Show CPUs, devices, hot functions, processes and findings, while the recording goes on
    Live,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let request = match self.action {
            Action::Start => Request::Start,
            Action::Stop => Request::Stop,
            Action::Mark { name } => Request::Mark(name),
            Action::Live => return live::watch(&self.directory),
            Action::Snapshot { output } => {
                return snapshot::write(&self.directory, output.as_deref());
            }
        };
        let parts = job::parts_of(&self.directory);
        if let (Some(parts), Request::Start | Request::Stop) = (&parts, &request) {
            job::save_start_or_stop(parts, request == Request::Start);
        }
        control::send(parts.as_ref().unwrap_or(&self.directory), &request).map(drop)
    }
}

fn mark_name(text: &str) -> Result<String, String> {
    let fits = (1..=MAX_MARK_LEN).contains(&text.len());
    fits.then(|| text.into()).ok_or(format!("give from 1 to {MAX_MARK_LEN} bytes"))
}
