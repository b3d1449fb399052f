//! The CUDA source. An agent inside the command records its kernels and copies. NVML and CUPTI give
//! the state of each whole GPU.

mod agents;
mod counters;
mod diagnosis;
mod gpus;
mod health;
mod installation;
mod processes;
mod sensors;
mod topology;
mod untraced_processes;
pub mod work;

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use cuda_protocol::Settings;

use self::agents::Agents;
use self::counters::Reservation;
pub use self::counters::{CounterOptions, Counters, MetricSet, list_metrics};
pub use self::diagnosis::diagnose;
use self::gpus::{Gpu, Gpus};
use self::installation::{Installation, NVTX_INJECTION};
pub use self::topology::{GpuMap, survey};
use self::work::{SharedState, Target, Trigger};
use super::Setup;
use crate::clock;
use crate::message::advice;
use crate::schema::ArchiveProperty;

/// The variable by which the driver loads a tool's library.
pub const INJECTION: &str = "CUDA_INJECTION64_PATH";
pub const VISIBLE_DEVICES: &str = "CUDA_VISIBLE_DEVICES";
/// Variables that are meant for the command, and must not act on the recorder's own use of CUDA.
pub const COMMANDS_VARIABLES: [&str; 2] = [INJECTION, VISIBLE_DEVICES];

/// NVML's values change no faster, and a query takes milliseconds.
const NVML_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub struct Config {
    /// Whether to record the command's own work.
    pub with_agent: bool,
    /// Whether to record the metrics of whole GPUs. Only one recorder on a node needs to.
    pub with_devices: bool,
    /// Whether to leave out the GPUs that `visible_devices` hides.
    pub only_visible: bool,
    pub counter_options: CounterOptions,
    /// Another tool's library, which the command is to load.
    pub other_injection: Option<OsString>,
    /// The command's `CUDA_VISIBLE_DEVICES`.
    pub visible_devices: Option<String>,
    /// Whether the command is Apptainer or Singularity.
    pub is_container: bool,
    /// Who runs the command, if not the recorder's own user.
    pub user: Option<u32>,
    /// The NVTX range outside which the recording is paused.
    pub capture_range: Option<String>,
    pub settings: Settings,
}

pub fn prepare(config: &Config, setup: &mut Setup) -> Result<()> {
    let (gpus, reservation) = (Gpus::find(&mut setup.sink)?, Arc::<Reservation>::default());
    setup.sink.property(
        ArchiveProperty::CudaReadoutIntervalNs,
        clock::nanoseconds(config.counter_options.interval),
    );
    if config.with_agent {
        check_probes(config, &gpus, setup)?;
    }
    if config.with_devices {
        let is_wanted =
            |gpu: &&Gpu| !config.only_visible || topology::is_visible(config, &gpus, gpu);
        let gpus = Gpus { all: gpus.all.iter().filter(is_wanted).cloned().collect(), ..gpus };
        counters::prepare(config, &gpus, &reservation, setup)?;
        for gpu in &gpus.all {
            health::prepare(gpu, setup);
            let (gpu, interval) = (gpu.clone(), config.counter_options.interval.max(NVML_INTERVAL));
            setup.add_worker(format!("{} power", gpu.name), move |sink, stop| {
                sensors::run(&gpu, interval, sink, stop)
            });
        }
    }
    if config.with_agent { install_agent(config, gpus, reservation, setup) } else { Ok(()) }
}

/// Fails if an option needs something of the agent that it cannot do here.
fn check_probes(config: &Config, gpus: &Gpus, setup: &mut Setup) -> Result<()> {
    let Settings { sm, tpcs, pc_interval, with_calls, with_memory, with_profiler_api, .. } =
        &config.settings;
    if let Some(other) = &config.other_injection
        && (sm.is_some()
            || tpcs.is_some()
            || pc_interval.is_some()
            || *with_calls
            || *with_memory
            || *with_profiler_api
            || config.capture_range.is_some())
    {
        return Err(advice(
            format!("cannot load the CUDA agent: {INJECTION} names {} already", other.display()),
            "unset it",
        ));
    }
    if sm.is_some() || tpcs.is_some() {
        topology::prepare(config, gpus, &mut setup.sink)?;
    }
    if let Some(sm) = sm {
        setup
            .sink
            .property(ArchiveProperty::CudaSm, if sm.with_warps { "warps" } else { "blocks" });
        setup.sink.property(
            ArchiveProperty::CudaSmIntervalNs,
            sm.interval.map_or("auto".into(), |time| time.as_nanos().to_string()),
        );
        setup
            .sink
            .property(ArchiveProperty::CudaSmKernel, sm.kernels.as_deref().unwrap_or_default());
    }
    Ok(())
}

fn install_agent(
    config: &Config,
    gpus: Gpus,
    reservation: Arc<Reservation>,
    setup: &mut Setup,
) -> Result<()> {
    let Some(command) = setup.command else {
        setup.sink.notice("kernels and copies are recorded only for a COMMAND that Vesper starts");
        return Ok(());
    };
    if let Some(other) = &config.other_injection {
        setup.sink.incomplete(format_args!(
            "kernels and copies are not recorded: {INJECTION} names {} already; unset it to get them",
            other.display()
        ));
        return Ok(());
    }
    let settings = Settings {
        with_stacks: setup.stacks,
        with_python: setup.python,
        ..config.settings.clone()
    };
    let installation = Installation::new(&settings, config.user)?;
    let variables = installation.variables(config.is_container);
    if !variables.iter().any(|variable| variable.0 == NVTX_INJECTION) {
        let problem = format!("NVTX ranges are not recorded: {NVTX_INJECTION} is set already");
        if config.capture_range.is_some() {
            return Err(advice(problem, "unset it, or drop --capture-range"));
        }
        setup.sink.notice(problem);
    }
    let by_profiler_api = settings.with_profiler_api.then_some(Trigger::ProfilerApi);
    let capture = config.capture_range.clone().map(Trigger::Range).or(by_profiler_api);
    if capture.is_some() {
        setup.sink.schedule().await_source();
    }
    setup.environment.extend(variables);
    let resolver = setup.resolver.clone();
    let targets =
        gpus.all.iter().map(|gpu| Target { name: gpu.name.clone(), id: gpu.id, uuid: gpu.uuid });
    let targets = targets.collect();
    setup.add_worker("CUDA work", move |sink, stop| {
        Agents::new(installation, reservation, SharedState::new(targets, resolver, capture))
            .run(sink, stop);
        Ok(())
    });
    setup.add_worker("CUDA untraced processes", move |sink, stop| {
        untraced_processes::run(command, sink, stop);
        Ok(())
    });
    Ok(())
}
