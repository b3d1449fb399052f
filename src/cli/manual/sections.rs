//! The sections of the man pages that do not come from the definition of the command line.

use crate::cli::examples::{EXAMPLES, Entry, entries_of};

#[rustfmt::skip]
const ENVIRONMENT: &[Entry] = &[
    ("vesper record job doctor", "VESPER_OUTPUT_TRACE", "The default of -o. LO2S_OUTPUT_TRACE is read too."),
    ("vesper record job", "VESPER_OUTPUT_LINK", "A symbolic link that is made to lead to the newest trace. LO2S_OUTPUT_LINK is read too."),
    ("vesper record job doctor", "VESPER_CUPTI, VESPER_SANITIZER", "The files of these NVIDIA libraries, where Vesper does not find them."),
    ("vesper record job doctor topology", "VESPER_NEC_ROOT", "The directory under which the host's /dev, /sys and /var are."),
    ("record job doctor", "CUDA_INJECTION64_PATH", "Vesper sets it for COMMAND, to load its agent. If it is set already, kernels are not recorded."),
    ("record job doctor", "DEBUGINFOD_URLS", "The servers that --dwarf full asks."),
    ("record job", "SLURM_JOB_END_TIME", "How far ahead the warning of a full disk looks."),
    ("record job", "TMPDIR", "A place for the CUDA agent, and for a recording whose directory has vanished."),
    ("job", "SLURM_PROCID, OMPI_COMM_WORLD_RANK, PMI_RANK, ...", "A launcher's variables tell the rank and the run; docs/jobs.md lists them."),
    ("export", "TMPDIR", "Where the firefox format keeps columns while it is written."),
    ("vesper report", "NO_COLOR", "If it is set, the report has no bold or dim text."),
    ("ctl recover merge", "None", "No variable changes what this command does."),
];

#[rustfmt::skip]
const STATUSES: &[Entry] = &[
    ("vesper record job", "COMMAND's", "Once COMMAND has started, even if recording fails later; 128 + N after signal N."),
    ("*", "0", "It succeeded."),
    ("vesper doctor", "1", "The doctor finds that the recording would be refused, or that nothing can be sampled."),
    ("vesper report", "1", "With --fail-if-slower, the run got slower."),
    ("*", "2", "The usage was wrong."),
    ("*", "125", "Vesper itself failed. The message names the cause and the remedy."),
    ("vesper record job", "126", "COMMAND could not be executed."),
    ("vesper record job", "127", "COMMAND was not found."),
];

pub fn of(command: &str) -> [(&'static str, Vec<(&'static str, &'static str)>); 3] {
    let sections =
        [("EXAMPLES", EXAMPLES), ("ENVIRONMENT", ENVIRONMENT), ("EXIT STATUS", STATUSES)];
    sections.map(|(title, all)| (title, entries_of(all, command).collect()))
}
