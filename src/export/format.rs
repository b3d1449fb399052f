//! The formats of `vesper export`, and their file extensions.

use std::path::Path;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Protobuf for the Perfetto UI (.pftrace)
    Perfetto,
    /// JSON for the Firefox Profiler (.json)
    Firefox,
    /// For `go tool pprof` (.pprof)
    Pprof,
    /// Folded stacks for speedscope and flame graph scripts (.folded)
    Folded,
    /// OTF2 with plain Enter and Leave, for ViTE and Pipit (.otf2)
    Otf2Regions,
    /// Tables for pandas (.csv)
    Csv,
    /// For the Python module
    #[value(hide = true)]
    Columns,
}

impl Format {
    fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Perfetto => &[".pftrace", ".perfetto-trace", ".pftrace.gz"],
            Self::Firefox => &[".json", ".json.gz"],
            Self::Pprof => &[".pprof", ".pb.gz"],
            Self::Folded => &[".folded", ".collapsed", ".folded.gz"],
            Self::Otf2Regions => &[".otf2"],
            Self::Csv => &[".csv", ".csv.gz"],
            Self::Columns => &[],
        }
    }

    pub fn of_path(path: &Path) -> Option<Self> {
        let name = path.to_string_lossy();
        let mut formats = <Self as clap::ValueEnum>::value_variants().iter().copied();
        formats.find(|format| format.extensions().iter().any(|end| name.ends_with(end)))
    }
}
