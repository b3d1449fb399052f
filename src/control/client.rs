//! The side of `vesper ctl`: writes a request, and waits until each recorder has removed it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;

use super::{DIRECTORY, REQUEST_EXTENSION, Request};
use crate::message::{advice, quoted};
use crate::{procfs, spool, trace};

/// How far below DIR the recordings of a job are looked for.
const DEPTH: usize = 3;
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const TIMEOUT: Duration = Duration::from_secs(60);
/// The timeout if the spool is not locked. Its recorder is then probably dead, but some file
/// systems do not show the locks of other nodes.
const UNLOCKED_TIMEOUT: Duration = Duration::from_secs(5);

/// Sends `request` to every recording in and below `directory`, and returns their directories.
pub fn send(directory: &Path, request: &Request) -> Result<Vec<PathBuf>> {
    let mut recordings = find_some(directory)?;
    let request_files = write_requests(&mut recordings, request)?;
    let start = Instant::now();
    let mut unanswered = Vec::new();
    for (recording, request_file) in recordings.iter().zip(request_files) {
        let timeout = if is_locked(recording) { TIMEOUT } else { UNLOCKED_TIMEOUT };
        // Opening the file bypasses the NFS client's cache. The request is done once it is gone.
        while File::open(&request_file).is_ok() && start.elapsed() < timeout {
            std::thread::sleep(POLL_INTERVAL);
        }
        unanswered.extend(fs::remove_file(request_file).is_ok().then_some(recording));
    }
    let Some(first) = unanswered.first().map(|first| quoted(first)) else { return Ok(recordings) };
    let others = match recordings.len() {
        1 => String::new(),
        all => format!("; {} of the {all} recorders answered", all - unanswered.len()),
    };
    Err(advice(
        format!("the recorder of {first} does not answer{others}"),
        format!(
            "if it was killed, run `vesper recover {first}` to get a trace of what was recorded"
        ),
    ))
}

/// The recordings in and below `directory`. Fails unless there are some, and they are the caller's
/// or the caller is root.
pub fn watchable(directory: &Path) -> Result<Vec<PathBuf>> {
    let recordings = find_some(directory)?;
    for recording in &recordings {
        match fs::read_dir(recording.join(DIRECTORY)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(refusal(recording, &error));
            }
            _ => {}
        }
    }
    Ok(recordings)
}

/// Sends [`Request::Sync`], unless one is waiting, and does not wait for the answer.
pub fn ask_to_sync(recording: &Path) {
    let path = recording.join(DIRECTORY).join("sync").with_extension(REQUEST_EXTENSION);
    // The recording may have ended. A request that is still empty is read again later.
    let _ = File::create_new(path).and_then(|mut file| {
        file.set_permissions(PermissionsExt::from_mode(0o644))?;
        file.write_all(Request::Sync.to_text().as_bytes())
    });
}

/// Whether nobody holds the lock of a spool, on a file system that has locks.
pub fn was_killed(recording: &Path) -> bool {
    File::open(recording.join(spool::FILE_NAME)).is_ok_and(|spool| spool.try_lock_shared().is_ok())
}

fn find_some(directory: &Path) -> Result<Vec<PathBuf>> {
    let recordings = find(directory, DEPTH);
    if recordings.is_empty() {
        return Err(match fs::read_dir(directory) {
            Err(error) => refusal(directory, &error),
            Ok(_) => advice(
                format!("nothing is being recorded into {}", quoted(directory)),
                "name the directory that a running recording was given with -o",
            ),
        });
    }
    Ok(recordings)
}

fn find(directory: &Path, depth: usize) -> Vec<PathBuf> {
    if directory.join(DIRECTORY).is_dir() {
        return vec![directory.into()];
    }
    if depth == 0 || directory.join(trace::directory::ANCHOR).exists() {
        return Vec::new();
    }
    let below = procfs::names_in(directory).into_iter().map(|name| directory.join(name));
    let below = below.filter(|path| path.symlink_metadata().is_ok_and(|found| found.is_dir()));
    below.flat_map(|path| find(&path, depth - 1)).collect()
}

/// Returns the request files. A recording that has just ended is removed from the list, so that the
/// others still get the request.
fn write_requests(recordings: &mut Vec<PathBuf>, request: &Request) -> Result<Vec<PathBuf>> {
    let (mut request_files, mut failures) = (Vec::new(), Vec::new());
    recordings.retain(|recording| {
        let note = |error: io::Error| failures.push((error.kind(), refusal(recording, &error)));
        write_request(recording, request)
            .map(|request_file| request_files.push(request_file))
            .map_err(note)
            .is_ok()
    });
    match failures
        .into_iter()
        .find(|(kind, _)| request_files.is_empty() || *kind != ErrorKind::NotFound)
    {
        Some((_, refusal)) => Err(refusal),
        None => Ok(request_files),
    }
}

/// Creates the request file atomically, under a name that sorts by time.
fn write_request(recording: &Path, request: &Request) -> io::Result<PathBuf> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let mut draft = tempfile::Builder::new()
        .prefix(&format!("{now}-"))
        .tempfile_in(recording.join(DIRECTORY))?;
    draft.write_all(request.to_text().as_bytes())?;
    // The directory keeps others out, and the recorder must be able to read what root sends.
    draft.as_file().set_permissions(PermissionsExt::from_mode(0o644))?;
    let draft = draft.into_temp_path();
    let path = draft.with_extension(REQUEST_EXTENSION);
    draft.persist(&path)?;
    Ok(path)
}

fn is_locked(recording: &Path) -> bool {
    File::open(recording.join(spool::FILE_NAME)).is_ok_and(|spool| spool.try_lock_shared().is_err())
}

fn refusal(directory: &Path, error: &io::Error) -> anyhow::Error {
    let problem = format!("cannot control the recording in {}", quoted(directory));
    match error.kind() {
        ErrorKind::PermissionDenied => {
            advice(format!("{problem}: only its owner may"), "run `vesper ctl` as that user")
        }
        kind => advice(
            format!("{problem}: {kind}"),
            "name the directory of a running recording, on a disk with free space",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recording_that_has_ended_is_passed_over_and_no_other_failure_is() {
        let root = tempfile::tempdir().unwrap();
        let [ended, running, broken] = ["ended", "running", "broken"].map(|n| root.path().join(n));
        fs::create_dir_all(running.join(DIRECTORY)).unwrap();
        fs::write(&broken, "").unwrap();
        let reached = |mut recordings: Vec<PathBuf>| {
            write_requests(&mut recordings, &Request::Stop).ok().map(|_| recordings)
        };
        assert_eq!(reached(vec![ended.clone(), running.clone()]), Some(vec![running.clone()]));
        assert_eq!(reached(vec![ended.clone()]), None);
        assert_eq!(reached(vec![ended, broken, running]), None);
    }
}
