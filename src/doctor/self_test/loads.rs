//! The loads of the self-test, and their known answers.

use serde_json::Value;

use crate::source::nec;

/// What a recording gave: the JSON of its report, and what the program printed.
pub struct Recorded {
    pub report: Value,
    pub output: String,
}

/// A name, the known answer, how far off a figure may be, and how to get the figure.
pub type Figure = (&'static str, f64, f64, fn(&Recorded) -> Option<f64>);

pub struct Load {
    pub name: &'static str,
    pub has_device: fn() -> bool,
    /// Its name and its text.
    pub source: (&'static str, &'static str),
    pub compiler: &'static str,
    /// The options of the recording and the command, and the options of the report.
    pub record: &'static str,
    pub report: &'static str,
    pub figures: &'static [Figure],
}

const SPLIT: (&str, &str) = ("split.c", include_str!("../../../examples/split.c"));
const KNOWN: (&str, &str) = ("known.cu", include_str!("known.cu"));
const LOST: Figure = ("lost records", 0.0, 0.0, |it| it.report["lost"]["records"].as_f64());

fn row<'a>(table: &'a Value, key: &str, value: &str) -> Option<&'a Value> {
    table.as_array()?.iter().find(|row| row[key] == value)
}

impl Recorded {
    fn profile(&self, class: &str) -> Option<&Value> {
        row(&self.report["profiles"], "class", class)
    }

    fn share(&self, class: &str, function: &str, which: &str) -> Option<f64> {
        row(&self.profile(class)?["functions"], "name", function)?[which]["share"].as_f64()
    }

    fn kernel(&self, name: &str) -> Option<&Value> {
        row(&self.report["kernels"], "name", name)
    }
}

fn has_gpu() -> bool {
    std::path::Path::new("/dev/nvidiactl").exists()
}

fn has_card() -> bool {
    !nec_sys::Card::all(&nec::root()).is_empty()
}

pub const ALL: [Load; 4] = [
    Load {
        name: "CPU",
        has_device: || true,
        source: SPLIT,
        compiler: "cc -g -O1 -pthread",
        record: "-g ./load 2",
        report: "",
        figures: &[
            ("share of three_quarters", 0.75, 0.05, |it| {
                it.share("CPU", "three_quarters", "total")
            }),
            ("share of main", 1.0, 0.05, |it| it.share("CPU", "main", "total")),
            ("seconds of CPU time", 2.0, 0.3, |it| Some(it.profile("CPU")?["ns"].as_f64()? / 1e9)),
            LOST,
        ],
    },
    Load {
        name: "Vector Engine",
        has_device: has_card,
        source: SPLIT,
        compiler: "ncc -g -O2 -fno-inline -pthread",
        record: "--nec ./load 10",
        report: "--process load",
        figures: &[
            ("share of three_quarters", 0.75, 0.07, |it| it.share("VE", "three_quarters", "self")),
            ("seconds of VE time", 10.0, 1.5, |it| Some(it.profile("VE")?["ns"].as_f64()? / 1e9)),
            LOST,
        ],
    },
    Load {
        name: "GPU",
        has_device: has_gpu,
        source: KNOWN,
        compiler: "nvcc -O2 -arch=native",
        record: "--cuda ./load",
        report: "",
        figures: &[
            ("milliseconds of a kernel", 300.0, 3.0, |it| {
                Some(it.kernel("spin")?["ns"].as_f64()? / 1e6)
            }),
            ("launches", 1000.0, 0.0, |it| it.kernel("tick")?["launches"].as_f64()),
            ("bytes copied", 8_388_608.0, 0.0, |it| {
                row(&it.report["copies"], "name", "memcpy HtoD")?["bytes"].as_f64()
            }),
            LOST,
        ],
    },
    Load {
        name: "GPU's SMs",
        has_device: has_gpu,
        source: KNOWN,
        compiler: "nvcc -O2 -arch=native",
        record: "--cuda-sm --cuda-sm-interval 0 ./load",
        report: "--sm",
        figures: &[
            ("SMs that ran five blocks", 5.0, 0.0, |it| {
                Some(it.kernel("spin")?["sms"].as_array()?.len() as f64)
            }),
            ("usable SMs, over the driver's", 1.0, 0.0, |it| {
                Some(
                    it.kernel("spin")?["usable_sms"].as_f64()?
                        / it.output.trim().parse::<f64>().ok()?,
                )
            }),
            ("milliseconds of a kernel", 300.0, 3.0, |it| {
                Some(it.kernel("spin")?["time_ns"].as_f64()? / 1e6)
            }),
            ("probed launches", 1000.0, 0.0, |it| it.kernel("tick")?["launches"].as_f64()),
        ],
    },
];
