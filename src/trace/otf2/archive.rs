//! An archive that is being written.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

use anyhow::Result;
use otf2_sys::*;

use super::callbacks::{self, check, handle};
use super::definitions::DefinitionWriter;
use super::events::EventWriter;
use super::local::LocalDefinitions;
use super::values::c_string;

/// Part of the trace format: merging can link event files only if their chunk sizes are equal.
pub const EVENT_CHUNK_LEN: u64 = 256 << 10;
const MAX_CHUNK_LEN: u64 = 16 << 20;

/// Writes the local definitions of the location with this id.
pub type WriteLocal<'a> = dyn Fn(u64, &LocalDefinitions) -> Result<()> + 'a;

/// An archive that fails is left open, since libotf2 cannot be trusted after a failed write.
pub struct Archive(*mut OTF2_Archive);

// SAFETY: the archive has locking callbacks, and each location's writer stays on one thread.
unsafe impl Sync for Archive {}

impl Archive {
    /// Creates `directory/traces.otf2`, for groups of up to `largest_group` members.
    pub fn create(directory: &Path, machine: &str, largest_group: usize) -> Result<Self> {
        callbacks::catch_errors();
        let path = CString::new(directory.as_os_str().as_bytes())?;
        let creator = c_string(concat!("Vesper ", env!("CARGO_PKG_VERSION")));
        // A member takes at most 9 bytes, and small chunks are much faster.
        let definition_chunk = (largest_group as u64 * 9 + 1024).next_power_of_two();
        // SAFETY: libotf2 copies the strings, and the callbacks are static.
        unsafe {
            let archive = handle(OTF2_Archive_Open(
                path.as_ptr(),
                c"traces".as_ptr(),
                OTF2_FILEMODE_WRITE as u8,
                EVENT_CHUNK_LEN,
                definition_chunk.clamp(EVENT_CHUNK_LEN, MAX_CHUNK_LEN),
                OTF2_SUBSTRATE_POSIX as u8,
                OTF2_COMPRESSION_NONE as u8,
            ))?;
            check(OTF2_Archive_SetFlushCallbacks(archive, &callbacks::FLUSH, ptr::null_mut()))?;
            check(OTF2_Archive_SetMemoryCallbacks(archive, &callbacks::MEMORY, ptr::null_mut()))?;
            check(OTF2_Archive_SetLockingCallbacks(archive, &callbacks::LOCKING, ptr::null_mut()))?;
            check(OTF2_Archive_SetSerialCollectiveCallbacks(archive))?;
            check(OTF2_Archive_SetCreator(archive, creator.as_ptr()))?;
            check(OTF2_Archive_SetMachineName(archive, c_string(machine).as_ptr()))?;
            check(OTF2_Archive_OpenEvtFiles(archive))?;
            check(OTF2_Archive_OpenDefFiles(archive))?;
            Ok(Self(archive))
        }
    }

    pub fn set_property(&mut self, name: &str, value: &str) -> Result<()> {
        // To libotf2, an empty value asks for removal.
        if value.is_empty() {
            return Ok(());
        }
        let (name, value) = (c_string(name), c_string(value));
        // SAFETY: the archive is open, and copies the strings.
        check(unsafe { OTF2_Archive_SetProperty(self.0, name.as_ptr(), value.as_ptr(), true) })
    }

    /// Starts the files of one location. Each location can be opened once.
    pub fn open_location(&self, location: u64) -> Result<OpenLocation<'_>> {
        // SAFETY: the archive is open while it is borrowed, and only `close` closes the writer.
        unsafe {
            let writer = handle(OTF2_Archive_GetEvtWriter(self.0, location))?;
            Ok(OpenLocation { events: EventWriter::new(writer)?, archive: self, writer, location })
        }
    }

    /// Writes the global definitions and the anchor file.
    pub fn finish(self, define: impl FnOnce(&mut DefinitionWriter) -> Result<()>) -> Result<()> {
        self.finish_joined(|writer, _| define(writer))
    }

    /// Like [`Self::finish`], for event files from other archives, which need local definitions.
    pub fn finish_joined(
        self,
        define: impl FnOnce(&mut DefinitionWriter, &WriteLocal<'_>) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the archive is open, and each writer is used only until it is closed here.
        unsafe {
            let write_local = |location, definitions: &LocalDefinitions| {
                let writer = handle(OTF2_Archive_GetDefWriter(self.0, location))?;
                definitions.write(writer)?;
                check(OTF2_Archive_CloseDefWriter(self.0, writer))
            };
            check(OTF2_Archive_CloseEvtFiles(self.0))?;
            let writer = handle(OTF2_Archive_GetGlobalDefWriter(self.0))?;
            define(&mut DefinitionWriter::new(writer), &write_local)?;
            check(OTF2_Archive_CloseDefFiles(self.0))?;
            check(OTF2_Archive_Close(self.0))
        }
    }
}

/// A location whose events are being written.
pub struct OpenLocation<'a> {
    events: EventWriter,
    archive: &'a Archive,
    writer: *mut OTF2_EvtWriter,
    location: u64,
}

impl OpenLocation<'_> {
    #[inline]
    pub fn events(&mut self) -> &mut EventWriter {
        &mut self.events
    }

    pub fn close(self) -> Result<()> {
        let archive = self.archive.0;
        // SAFETY: the archive is open, and neither writer is used after it is closed here.
        unsafe {
            check(OTF2_Archive_CloseEvtWriter(archive, self.writer))?;
            let definitions = handle(OTF2_Archive_GetDefWriter(archive, self.location))?;
            check(OTF2_Archive_CloseDefWriter(archive, definitions))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::Time;
    use crate::trace::otf2::Def;

    /// Left to itself, libotf2 would write nothing before it holds 128 MiB.
    #[test]
    fn events_and_definitions_reach_the_disk_while_they_are_written() {
        let directory = tempfile::tempdir().unwrap();
        let len = |name| directory.path().join(name).metadata().unwrap().len();
        let archive = Archive::create(directory.path(), "host", 1).unwrap();
        let mut location = archive.open_location(0).unwrap();
        (0..500_000).for_each(|time| location.events().sample(Time(time), 1 << 30, 1, 0).unwrap());
        assert!(len("traces/0.evt") >= 4 << 20);
        location.close().unwrap();
        let name = &"x".repeat(50_000);
        let definitions = |writer: &mut DefinitionWriter| {
            (0..200).try_for_each(|id| writer.write(Def::ThreadRegion { id, name }))?;
            assert!(len("traces.def") >= 8 << 20);
            Ok(())
        };
        archive.finish(definitions).unwrap();
    }
}
