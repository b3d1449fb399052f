//! `vesper record`. It runs as two processes: the supervisor, which starts the command and waits
//! for it, and the recorder, which runs the sources and writes the trace.

mod background;
mod command;
mod disk_space;
mod dry_run;
mod event_loop;
mod finish;
mod inherited_state;
mod job_control;
mod job_part;
mod local_spool;
mod moved_spool;
mod output_dir;
mod overview;
mod pauses;
mod process;
mod query;
mod recorder;
mod requests;
mod screen_link;
mod signal_forwarder;
mod signal_probe;
mod snapshot_triggers;
mod start_pipe;
mod summary;
mod supervisor;
mod timing;
mod user;

use std::ffi::OsString;

pub use background::BackgroundRecorder;
pub use command::{NOT_FOUND, execute, locate, report_if_not_runnable, why_not_runnable};
pub use dry_run::{dry_run, preconditions};
pub use finish::{keep_private, recover, write_trace};
pub use inherited_state::InheritedState;
pub use job_part::JobPart;
pub use local_spool::move_spool_to_trace_dir;
pub use output_dir::OutputDir;
pub use process::{exit_status, fork, run_in_child};
pub use query::Query;
pub use recorder::{raise_limits, unset_command_variables};
pub use screen_link::ScreenLink;
pub use snapshot_triggers::Trigger;
pub use summary::text as summary;
pub use supervisor::supervise;
pub use timing::{Start, Timing, Window};
pub use user::User;

use crate::clock::Clock;
use crate::event::Pid;
use crate::source;
use crate::spool::flight::Keep;
use crate::symbols::DebugInfo;

/// The options of a recording. `--dump-config` prints this as JSON.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Config {
    pub output: OutputDir,
    /// The program and its arguments. Empty if there is no command.
    #[serde(serialize_with = "query::as_words")]
    pub command: Vec<OsString>,
    /// The process to attach to. The recording ends when it does.
    pub pid: Option<Pid>,
    #[serde(rename = "when")]
    pub timing: Timing,
    /// Whether the spool is made into a trace at the end.
    pub convert: bool,
    /// The size of the trace at which the recording ends.
    pub max_size: Option<u64>,
    /// What a flight recorder keeps.
    pub keep_last: Option<Keep>,
    pub snapshot_on: Vec<Trigger>,
    pub live: bool,
    /// Set once the process of `--live` runs.
    #[serde(skip)]
    pub screen: Option<ScreenLink>,
    pub clock: Clock,
    pub debug_info: DebugInfo,
    /// The user who runs the command and owns the trace, if that is not the caller.
    pub user: Option<User>,
    pub quiet: bool,
    /// Whether notices go only into the trace, because another rank prints the same ones.
    #[serde(skip)]
    pub is_muted: bool,
    pub verbose: bool,
    /// Something to print instead of recording.
    #[serde(skip)]
    pub query: Option<Query>,
    pub sources: source::Config,
    #[serde(skip)]
    pub part: JobPart,
}

impl Config {
    /// False for `--live` without `-o`.
    pub fn keeps_trace(&self) -> bool {
        !self.live || !self.output.is_default
    }

    /// Runs `work` with the file permissions of the user who will own the trace.
    pub fn as_user<T>(&self, work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
        self.user.iter().try_for_each(User::check)?;
        user::with_fs_ids(self.user.as_ref(), work)
    }
}
