//! Compiles the test programs and the stand-ins, each once for its sources and flags.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};

use super::{path_from, python_environment};

/// The directory that `make` fills, unless it has for this key and these sources.
fn cached(key: impl Hash, sources: &[impl AsRef<Path>], make: impl FnOnce(&Path)) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (key, sources.iter().map(|source| fs::read(source).unwrap()).collect::<Vec<_>>())
        .hash(&mut hasher);
    let cache = path_from("VESPER_TEST_CACHE", "target/test-programs");
    let directory = cache.join(format!("{:016x}", hasher.finish()));
    if !directory.exists() {
        fs::create_dir_all(&cache).unwrap();
        let fresh = tempfile::tempdir_in(&cache).unwrap();
        make(fresh.path());
        // Another test may have been quicker.
        let _ = fs::rename(&fresh, &directory);
    }
    directory
}

/// Runs a compiler's command line, with `output` after `-o`.
fn compile(line: &str, output: &Path) {
    let words = shlex::split(line).unwrap();
    let result = Command::new(&words[0]).args(&words[1..]).arg("-o").arg(output).output().unwrap();
    assert!(result.status.success(), "{line}: {}", String::from_utf8_lossy(&result.stderr));
}

/// A program that is named after its source file.
pub fn program(source: &str, flags: &str) -> PathBuf {
    let (name, compiler) =
        match Path::new(source).file_name().unwrap().to_str().unwrap().split_once('.').unwrap() {
            (name, "c") => (name, "cc -g -O1 -pthread"),
            (name, "cpp") => (name, "c++ -g -O1"),
            (name, "cu") => (name, "nvcc -O2 -arch=sm_90 -lineinfo"),
            (name, _) => (name, "rustc -g -O"),
        };
    let line = format!("{compiler} {source} {flags}");
    cached(&line, &[source, "tests/programs/spin.h", "tests/programs/gpu.cuh"], |directory| {
        compile(&line, &directory.join(name))
    })
    .join(name)
}

pub fn split() -> PathBuf {
    program("examples/split.c", "-fno-omit-frame-pointer")
}

pub fn awkward() -> PathBuf {
    program("tests/programs/awkward.c", "-fno-inline-functions-called-once")
}

/// Where NVIDIA's wheels are.
pub fn wheels() -> PathBuf {
    let python = fs::read_dir(python_environment().join("lib")).unwrap().next().unwrap().unwrap();
    python.path().join("site-packages/nvidia")
}

fn files_in(directory: &str) -> Vec<String> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_file()).map(|path| path.display().to_string()).collect()
}

/// A driver and a Sanitizer with a simulated GPU behind them, and `placement` for it.
pub fn simulated_gpu() -> PathBuf {
    let mut files = files_in("tests/stand-ins/gpu");
    files.extend(["tests/stand-ins/driver.c", "agents/cuda/include/vesper.h"].map(String::from));
    cached("GPU", &files, |directory| {
        let (cc, gpu) =
            (format!("cc -O1 -fPIC -I {:?}/cu13/include", wheels()), "tests/stand-ins/gpu");
        let inputs = format!("{gpu}/../driver.c {gpu}/driver.cpp {gpu}/device.cpp");
        let driver = directory.join("libcuda.so.1");
        compile(&format!("{cc} -shared -Wl,-soname,libcuda.so.1 {inputs} -lstdc++"), &driver);
        compile(
            &format!("{cc} -shared {gpu}/sanitizer.cpp {driver:?} -lstdc++"),
            &directory.join("libsanitizer-public.so"),
        );
        compile(
            &format!("{cc} {gpu}/placement.cpp {driver:?} -lstdc++"),
            &directory.join("placement"),
        );
    })
}

/// The stand-in CUDA libraries and `cuda_program`, built against one release's CUPTI headers.
pub fn cuda_stand_ins(major: u32) -> PathBuf {
    let wheels = wheels();
    let cupti = wheels.join(if major == 12 { "cuda_cupti" } else { "cu13" });
    cached(major, &files_in("tests/stand-ins"), |directory| {
        let cc = format!(
            "cc -g -O1 -falign-functions=16 -fPIC -I {cupti:?}/include -I {wheels:?}/cu13/include"
        );
        let library = |name: &str, inputs: &str| {
            compile(&format!("{cc} -shared -Wl,-soname,{name} {inputs}"), &directory.join(name))
        };
        let driver = format!("{directory:?}/libcuda.so.1");
        library("libcuda.so.1", "tests/stand-ins/driver.c");
        library("libnvidia-ml.so.1", "tests/stand-ins/nvml.c");
        let inputs = format!(
            "tests/stand-ins/cupti_activity.c tests/stand-ins/cupti_pc.c tests/stand-ins/cupti_pm.cpp {driver} -lstdc++"
        );
        library(&format!("libcupti.so.{major}"), &inputs);
        let program = format!("tests/stand-ins/cuda_program.c {driver} -pthread -ldl");
        compile(&format!("{cc} {program}"), &directory.join("cuda_program"));
        library("libcuda_program.so", &program);
        if major > 12 {
            let program = format!("{cc} tests/stand-ins/host_program.c {driver} -ldl");
            compile(&program, &directory.join("host_program"));
        }
    })
}

/// An ELF file of VE code, with debug information.
pub struct VeFile {
    pub path: PathBuf,
    bytes: Vec<u8>,
}

impl VeFile {
    /// No free linker takes VE objects, so the object passes for an x86-64 one while it is linked.
    pub fn new(is_library: bool) -> Self {
        const SOURCE: &str = "tests/programs/vector.c";
        let (define, link) = match is_library {
            true => ("-DLIBRARY", "-shared"),
            false => ("", "-e hot -Ttext-segment=0x600000000000"),
        };
        let directory = cached(("VE", link), &[SOURCE], |directory| {
            let (object, linked) = (directory.join("ve.o"), directory.join("ve"));
            compile(&format!("clang --target=ve-linux -g -O1 -c {define} {SOURCE}"), &object);
            let mut bytes = fs::read(&object).unwrap();
            let file = object::File::parse(&*bytes).unwrap();
            let tables =
                file.sections().filter(|section| section.name().unwrap().starts_with(".rela"));
            let tables: Vec<_> = tables.map(|section| section.file_range().unwrap()).collect();
            for (start, len) in tables {
                for relocation in bytes[start as usize..][..len as usize].chunks_mut(24) {
                    // The VE's 32-bit and 64-bit addresses, as x86-64 numbers them.
                    relocation[8] =
                        [0, 10, 1].get(usize::from(relocation[8])).copied().unwrap_or(0);
                }
            }
            bytes[18] = 62;
            fs::write(&object, bytes).unwrap();
            compile(&format!("ld {link} {object:?}"), &linked);
            let mut bytes = fs::read(&linked).unwrap();
            bytes[18] = 251;
            fs::write(&linked, bytes).unwrap();
        });
        let path = directory.join("ve");
        Self { bytes: fs::read(&path).unwrap(), path }
    }

    /// A function's address in the file.
    pub fn address(&self, function: &str) -> u64 {
        object::File::parse(&*self.bytes).unwrap().symbol_by_name(function).unwrap().address()
    }

    /// The address and the file offset of the code.
    pub fn code(&self) -> (u64, u64) {
        let file = object::File::parse(&*self.bytes).unwrap();
        let text = file.section_by_name(".text").unwrap().address();
        let segment = file.segments().filter(|segment| segment.address() <= text).last().unwrap();
        (segment.address(), segment.file_range().0)
    }
}
