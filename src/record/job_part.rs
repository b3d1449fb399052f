//! The settings of a recording that is one part of a job.

use std::path::PathBuf;

use crate::schema::ArchiveProperty;

/// The default value is for a recording that is not part of a job.
#[derive(Clone, Debug, Default)]
pub struct JobPart {
    /// Whether the command starts even if the recorder fails, or takes too long.
    pub runs_anyway: bool,
    /// Where the job's trace goes.
    pub job_directory: Option<PathBuf>,
    /// The recording ends once this exists.
    pub until_file: Option<PathBuf>,
    /// How many other recorders like this one write to its disk.
    pub other_recorders: u32,
    /// Whether the job will write a trace to the spool's disk.
    pub is_converted: bool,
    /// Properties of the OTF2 archive. A job sets at least one.
    pub properties: Vec<(ArchiveProperty, String)>,
}

impl JobPart {
    pub(super) fn is_in_job(&self) -> bool {
        !self.properties.is_empty()
    }

    /// Whether it records only what the ranks of a node share.
    pub(super) fn is_node_wide(&self) -> bool {
        self.properties.iter().any(|(name, _)| *name == ArchiveProperty::Part)
    }
}
