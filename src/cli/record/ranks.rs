//! The options that select a batch job's processes, and find their ranks.

use clap::Args;

use crate::source::Members;
use crate::source::cpu::Scope;

#[derive(Args)]
#[command(next_help_heading = "Jobs and ranks")]
pub struct RankArguments {
    /// Record only the processes of this batch job, on this node
    #[arg(long, value_name = "ID", conflicts_with = "pid")]
    pub job: Option<String>,
    /// The environment variable that holds a process's rank. Where it is unset, the launcher's
    /// variable is used [default: RANK]
    #[arg(long, value_name = "VAR")]
    pub rank_env: Option<String>,
}

impl RankArguments {
    pub fn members(&self) -> Option<Members> {
        self.job.clone().map(Members::job)
    }

    /// A whole node can run several jobs, and `RANK` may mean anything in them. So ranks are then
    /// recorded only with --rank-env.
    pub fn rank_variable(&self, scope: Scope) -> Option<String> {
        let is_one_job = scope != Scope::System || self.job.is_some();
        self.rank_env.clone().or(is_one_job.then(|| "RANK".into()))
    }
}
