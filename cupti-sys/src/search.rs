//! Where NVIDIA's tool libraries may be: in the process, a Python environment or a toolkit.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

pub struct Library {
    /// The variable that names the file, and ends the search.
    variable: &'static str,
    /// The file's name, without a version.
    name: &'static str,
    is_versioned: bool,
    /// Its directories within a toolkit.
    directories: &'static [&'static str],
}

pub const CUPTI: Library = Library {
    variable: "VESPER_CUPTI",
    name: "libcupti.so",
    is_versioned: true,
    directories: &["lib64", "lib", "extras/CUPTI/lib64"],
};

pub const SANITIZER: Library = Library {
    variable: "VESPER_SANITIZER",
    name: "libsanitizer-public.so",
    is_versioned: false,
    directories: &["compute-sanitizer", "lib64", "lib"],
};

/// What to try loading, best first. The driver runs CUDA up to release `newest`.
pub fn candidates(library: &'static Library, newest: i32) -> Box<dyn Iterator<Item = PathBuf>> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    // A second copy beside one that the program has loaded would get in its way.
    if let Some(path) =
        loaded(&maps, library.name).or(env::var_os(library.variable).map(PathBuf::from))
    {
        return Box::new([path].into_iter());
    }
    let names: Vec<_> = match library.is_versioned {
        true => (12..=newest).rev().map(|major| format!("{}.{major}", library.name)).collect(),
        false => vec![library.name.into()],
    };
    let beside_runtime =
        loaded(&maps, "libcudart.so").and_then(|path| Some(path.parent()?.parent()?.to_owned()));
    let toolkits =
        prefixes().flat_map(|prefix| wheels(&prefix)).chain(beside_runtime).chain(prefixes());
    let toolkits =
        toolkits.chain(entries(Path::new("/usr/local"), "cuda")).chain(["/opt/cuda".into()]);
    let directories =
        toolkits.flat_map(|root| library.directories.iter().map(move |below| root.join(below)));
    // A bare name is looked up by the loader, which honours LD_LIBRARY_PATH.
    let by_loader = names.clone().into_iter().map(PathBuf::from);
    let files = directories
        .flat_map(move |directory| names.clone().into_iter().map(move |name| directory.join(name)));
    Box::new(by_loader.chain(files.filter(|path| path.is_file())))
}

fn loaded(maps: &[u8], name: &str) -> Option<PathBuf> {
    let paths = maps
        .split(|&byte| byte == b'\n')
        .filter_map(|line| Some(&line[line.iter().position(|&byte| byte == b'/')?..]));
    let mut paths = paths.map(|path| Path::new(OsStr::from_bytes(path)));
    paths
        .find(|path| {
            path.file_name().is_some_and(|file| file.as_bytes().starts_with(name.as_bytes()))
        })
        .map(Into::into)
}

/// Tells the agent where Vesper is installed, since pip may have put NVIDIA's wheels there too.
pub const PREFIX_VARIABLE: &str = "VESPER_PREFIX";

/// The directory above that of the running program.
pub fn own_prefix() -> Option<PathBuf> {
    Some(env::current_exe().ok()?.parent()?.parent()?.into())
}

/// The installations that the environment points to.
fn prefixes() -> impl Iterator<Item = PathBuf> {
    let named = ["VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"]
        .into_iter()
        .filter_map(env::var_os);
    let path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let above_path = path.into_iter().filter_map(|bin| bin.parent().map(Path::to_owned));
    let own = env::var_os(PREFIX_VARIABLE).map(PathBuf::from).or_else(own_prefix);
    named.map(PathBuf::from).chain(above_path).chain(own).filter(|prefix| prefix.is_absolute())
}

/// NVIDIA's wheels, each of which is laid out like a toolkit.
fn wheels(prefix: &Path) -> Vec<PathBuf> {
    let pythons = entries(&prefix.join("lib"), "python3");
    pythons.iter().flat_map(|python| entries(&python.join("site-packages/nvidia"), "cu")).collect()
}

fn entries(directory: &Path, start: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let matching =
        entries.filter(|entry| entry.file_name().as_bytes().starts_with(start.as_bytes()));
    let mut paths: Vec<_> = matching.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
