//! Version 1 of Score-P's interface for metric plugins, as `SCOREP_MetricPlugins.h` defines it.
//!
//! Any call may crash if the plugin is at fault. Only the plugin's own process makes them.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};
use std::sync::atomic::{AtomicI32, Ordering};

use anyhow::{Result, ensure};
use libloading::Library;
use nix::time::{ClockId, clock_gettime};

use crate::clock::{self, Time};
use crate::event::{Metric, MetricKind};
use crate::message::advice;

const PER_HOST: u32 = 2;
const ONCE: u32 = 3;
const STRICTLY_SYNCHRONOUS: u32 = 0;
const SYNCHRONOUS: u32 = 1;
const BEGIN: u32 = 0;
const END: u32 = 2;

static CLOCK: AtomicI32 = AtomicI32::new(libc::CLOCK_MONOTONIC_RAW);

#[repr(C)]
struct Properties {
    name: *const c_char,
    description: *const c_char,
    mode: u32,
    value_type: u32,
    base: u32,
    exponent: i64,
    unit: *const c_char,
}

#[repr(C)]
pub struct Plugin {
    version: u32,
    run_per: u32,
    sync: u32,
    /// The least time between two readings.
    pub delta_t: u64,
    initialize: Option<extern "C" fn() -> i32>,
    finalize: Option<extern "C" fn()>,
    get_event_info: Option<unsafe extern "C" fn(*mut c_char) -> *const Properties>,
    add_counter: Option<unsafe extern "C" fn(*mut c_char) -> i32>,
    get_current_value: Option<extern "C" fn(i32) -> u64>,
    get_optional_value: Option<extern "C" fn(i32, &mut u64) -> bool>,
    set_clock_function: Option<extern "C" fn(extern "C" fn() -> u64)>,
    get_all_values: Option<extern "C" fn(i32, &mut *mut [u64; 2]) -> u64>,
    synchronize: Option<extern "C" fn(bool, u32)>,
    /// The plugin fills its own idea of this, which differs between releases. So there is extra room.
    reserved: [u64; 256],
}

/// A metric that a plugin offers. Its values are written as `f64`, with its exponent applied.
pub struct Channel {
    pub metric: Metric,
    id: i32,
    value_type: u32,
    factor: f64,
}

impl Channel {
    fn bits(&self, raw: u64) -> u64 {
        let value = match self.value_type {
            0 => raw.cast_signed() as f64,
            1 => raw as f64,
            _ => f64::from_bits(raw),
        };
        (value * self.factor).to_bits()
    }
}

extern "C" fn now() -> u64 {
    let time = clock_gettime(ClockId::from_raw(CLOCK.load(Ordering::Relaxed)));
    time.map_or(0, |time| clock::nanoseconds(time.into()))
}

/// # Safety
/// `pointer` is null, or points to a C string.
unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: see above.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) });
    text.unwrap_or_default().to_string_lossy().into()
}

impl Plugin {
    /// Loads `libNAME.so`, which stays loaded, and initialises it.
    pub fn load(name: &str, clock: i32) -> Result<Self> {
        let not_found = |error| {
            let user = nix::unistd::geteuid();
            advice(
                error,
                format!("put lib{name}.so where user {user} can read it, on LD_LIBRARY_PATH"),
            )
        };
        // SAFETY: the user has asked for this library's code to run. The function's type is the
        // interface's.
        let plugin = unsafe {
            let library =
                Box::leak(Box::new(Library::new(format!("lib{name}.so")).map_err(not_found)?));
            let entry = format!("SCOREP_MetricPlugin_{name}_get_info");
            library.get::<extern "C" fn() -> Self>(entry.as_bytes())?()
        };
        let (version, remedy) = (plugin.version, "leave it out of LO2S_METRIC_PLUGINS");
        ensure!(
            version == 1,
            advice(format!("its interface has version {version}, not 1"), remedy)
        );
        let problem = "it measures each thread or process, and so must run inside the program";
        ensure!([PER_HOST, ONCE].contains(&plugin.run_per), advice(problem, remedy));
        CLOCK.store(clock, Ordering::Relaxed);
        plugin.set_clock_function.inspect(|set| set(now));
        let code = plugin.initialize.map_or(0, |initialize| initialize());
        ensure!(code == 0, "its initialisation has failed with code {code}");
        Ok(plugin)
    }

    /// The metrics that a name from the user stands for. Those that cannot be added are errors.
    pub fn add(&self, token: &str) -> Vec<Result<Channel, String>> {
        let (Some(describe), Some(add), Ok(own)) =
            (self.get_event_info, self.add_counter, CString::new(token))
        else {
            return vec![Err(token.into())];
        };
        let mut channels = Vec::new();
        // SAFETY: the plugin may keep or change the strings that it gets, so they are never freed.
        // It returns null, or an array that ends with a null name.
        unsafe {
            let mut next = describe(own.into_raw());
            while let Some(found) = next.as_ref().filter(|found| !found.name.is_null()) {
                let kind = match found.mode {
                    0 => MetricKind::Total,
                    5 => MetricKind::Mean,
                    _ => MetricKind::Point,
                };
                let [name, unit, meaning] =
                    [found.name, found.unit, found.description].map(|it| text(it));
                let factor = if found.base == 0 { 2f64 } else { 10f64 }.powf(found.exponent as f64);
                let (metric, value_type) =
                    (Metric::new(&name, &unit, &meaning, kind), found.value_type);
                let id = add(CString::from(CStr::from_ptr(found.name)).into_raw());
                channels.push(if id < 0 {
                    Err(name)
                } else {
                    Ok(Channel { metric, id, value_type, factor })
                });
                next = next.add(1);
            }
        }
        if channels.is_empty() { vec![Err(token.into())] } else { channels }
    }

    /// Whether it is asked for each value. Otherwise it collects them, and is asked at the end.
    pub fn is_polled(&self) -> bool {
        self.sync <= SYNCHRONOUS
    }

    pub fn set_measuring(&self, is_on: bool) {
        self.synchronize.inspect(|synchronize| synchronize(true, if is_on { BEGIN } else { END }));
    }

    /// The value of a plugin that is polled, if it has a new one.
    pub fn current(&self, channel: &Channel) -> Option<(Time, u64)> {
        let mut raw = 0;
        match self.sync {
            STRICTLY_SYNCHRONOUS => raw = self.get_current_value?(channel.id),
            _ => self.get_optional_value?(channel.id, &mut raw).then_some(())?,
        }
        Some((Time(now()), channel.bits(raw)))
    }

    /// All values of a plugin that collects them.
    pub fn collected(&self, channel: &Channel) -> Vec<(Time, u64)> {
        let mut pairs = std::ptr::null_mut();
        let len = self.get_all_values.map_or(0, |get| get(channel.id, &mut pairs));
        if pairs.is_null() {
            return Vec::new();
        }
        // SAFETY: the plugin has given that many pairs of a time and a value.
        let pairs = unsafe { std::slice::from_raw_parts(pairs, len as usize) };
        pairs.iter().map(|&[time, raw]| (Time(time), channel.bits(raw))).collect()
    }

    pub fn finish(self) {
        self.finalize.inspect(|finalize| finalize());
    }
}

/// Gives up the capabilities that Vesper's file may have brought.
pub fn drop_capabilities() -> nix::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let (mut header, sets) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: the pointers are to a header and to two triples of sets, as that version wants.
    let result = unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) };
    nix::errno::Errno::result(result).map(drop)
}
