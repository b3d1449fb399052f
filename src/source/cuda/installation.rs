//! Unpacks the agent, and names it in the command's environment.

use std::ffi::OsString;

use anyhow::Result;
use cuda_protocol::Settings;

use super::INJECTION;
use crate::schema::names::CUDA_AGENT;
use crate::source::agent::{AgentDirectory, write_library};

const AGENT: &[u8] = include_bytes!(env!("VESPER_AGENT"));

/// The variable by which NVTX loads a tool's library.
pub const NVTX_INJECTION: &str = "NVTX_INJECTION64_PATH";

/// Each variable, and those by which Apptainer and Singularity set it despite `--cleanenv`.
const CUDA_VARIABLES: [&str; 3] =
    [INJECTION, "APPTAINERENV_CUDA_INJECTION64_PATH", "SINGULARITYENV_CUDA_INJECTION64_PATH"];
const NVTX_VARIABLES: [&str; 3] =
    [NVTX_INJECTION, "APPTAINERENV_NVTX_INJECTION64_PATH", "SINGULARITYENV_NVTX_INJECTION64_PATH"];

pub struct Installation(pub AgentDirectory);

impl Installation {
    /// `user` is the command's, if that is not ours.
    pub fn new(settings: &Settings, user: Option<u32>) -> Result<Self> {
        let directory = AgentDirectory::new("the CUDA agent", user, |directory| {
            write_library(&directory.join(CUDA_AGENT), AGENT)?;
            agent_channel::settings::write(settings, directory)
        });
        directory.map(Self)
    }

    /// What the command needs in its environment. A variable that the user has set is left alone.
    pub fn variables(&self, is_container: bool) -> Vec<(&'static str, OsString)> {
        let given = |name: &&str| std::env::var_os(name).filter(|value| !value.is_empty());
        let library = self.0.path().join(CUDA_AGENT);
        let mut variables = vec![(INJECTION, library.clone().into())];
        for names in [&CUDA_VARIABLES[1..], &NVTX_VARIABLES] {
            if names.iter().find_map(given).is_none() {
                variables.extend(names.iter().map(|&name| (name, library.clone().into())));
            }
        }
        let prefix = cupti_sys::own_prefix();
        variables.extend(prefix.map(|prefix| (cupti_sys::PREFIX_VARIABLE, prefix.into())));
        if is_container {
            variables.extend(self.0.mount_variables(&[]));
        }
        variables
    }
}
