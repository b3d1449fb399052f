//! Resolves run-time addresses to functions, files and lines, while the program still runs.
//!
//! A source keeps an [`AddressSpace`] for each process, and turns addresses into ids with
//! [`Stacks`]. Each new id goes to the [`Resolver`], whose thread reads the files, so that
//! large debug information never holds up a source.

mod address_space;
mod binary_info;
mod bytes;
mod debug_file;
mod demangle;
mod descriptors;
mod dwarf;
mod elf;
mod file_version;
mod find_file;
mod function_table;
mod go;
mod image;
mod jit;
mod kernel;
mod mapped_files;
mod maps_check;
mod memory_copy;
mod module;
mod module_cache;
mod moved_code;
mod plt;
mod python;
mod rebuilt_elf;
mod resolver;
mod sections;
mod split_dwarf;
mod stacks;
mod symbol_table;
mod unwind;

pub use address_space::{AddressSpace, ModuleRange, Program};
pub use binary_info::BinaryInfo;
pub use debug_file::DebugInfo;
pub use demangle::demangle;
pub use jit::JitCode;
#[cfg(any(test, feature = "harness"))]
pub use jit::perf_map_bounds;
pub use mapped_files::Files;
pub use maps_check::MapsCheck;
pub use python::{PythonFrame, PythonNames, PythonRuntime, PythonStack, is_python_file};
pub use resolver::Resolver;
pub use stacks::Stacks;
pub use unwind::{
    CAN_UNWIND, Callers, KnownCode, LiveMemory, Origin, Truncation, UNWIND_REGISTERS, Unwinder,
};
